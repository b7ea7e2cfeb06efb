package config

import "github.com/tailrace-go/tailrace/internal/peer"

func peers(name, field string, p *string, help string) Setting {
	return secretURL(name, field, p, help, func(s string) (string, error) {
		_, err := peer.Parse(s)
		return s, err
	})
}
