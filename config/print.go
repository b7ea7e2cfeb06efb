package config

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
)

// Each struct that has a secret prints a copy of itself without it. The copy's
// type has no methods, or it would print itself for ever. The fields stay strings,
// so that a program can pass them to a driver.
//
// fmt and templates call Format, encoding/json calls MarshalJSON, and slog and the
// encoders of XML, YAML and TOML call MarshalText.

// hide still tells a secret that is set from one that is not.
func hide(secret string) string {
	if secret == "" {
		return ""
	}
	return "[hidden]"
}

func format[T any](f fmt.State, verb rune, safe T) { fmt.Fprintf(f, fmt.FormatString(f, verb), safe) }

func asText[T any](safe T) ([]byte, error) { return fmt.Appendf(nil, "%+v", safe), nil }

type safeConfig Config

func (c Config) safe() safeConfig {
	c.DatabaseURL = hide(c.DatabaseURL)
	return safeConfig(c)
}

// Format implements [fmt.Formatter], and hides the secrets.
func (c Config) Format(f fmt.State, verb rune) { format(f, verb, c.safe()) }

// MarshalJSON hides the secrets.
func (c Config) MarshalJSON() ([]byte, error) { return json.Marshal(c.safe()) }

// MarshalText hides the secrets.
func (c Config) MarshalText() ([]byte, error) { return asText(c.safe()) }

type safeCDC CDC

func (c CDC) safe() safeCDC {
	c.DatabaseURL = hide(c.DatabaseURL)
	return safeCDC(c)
}

// Format implements [fmt.Formatter], and hides the secrets.
func (c CDC) Format(f fmt.State, verb rune) { format(f, verb, c.safe()) }

// MarshalJSON hides the secrets.
func (c CDC) MarshalJSON() ([]byte, error) { return json.Marshal(c.safe()) }

// MarshalText hides the secrets.
func (c CDC) MarshalText() ([]byte, error) { return asText(c.safe()) }

type safeRabbitMQ RabbitMQ

func (r RabbitMQ) safe() safeRabbitMQ {
	r.URL = hide(r.URL)
	return safeRabbitMQ(r)
}

// Format implements [fmt.Formatter], and hides the secrets.
func (r RabbitMQ) Format(f fmt.State, verb rune) { format(f, verb, r.safe()) }

// MarshalJSON hides the secrets.
func (r RabbitMQ) MarshalJSON() ([]byte, error) { return json.Marshal(r.safe()) }

// MarshalText hides the secrets.
func (r RabbitMQ) MarshalText() ([]byte, error) { return asText(r.safe()) }

type safeAdmin Admin

func (a Admin) safe() safeAdmin {
	a.Token, a.Peers = hide(a.Token), hide(a.Peers)
	return safeAdmin(a)
}

// Format implements [fmt.Formatter], and hides the secrets.
func (a Admin) Format(f fmt.State, verb rune) { format(f, verb, a.safe()) }

// MarshalJSON hides the secrets.
func (a Admin) MarshalJSON() ([]byte, error) { return json.Marshal(a.safe()) }

// MarshalText hides the secrets.
func (a Admin) MarshalText() ([]byte, error) { return asText(a.safe()) }

// Format implements [fmt.Formatter], and hides the secrets.
func (k Kafka) Format(f fmt.State, verb rune) {
	// Left to itself, fmt calls no method below a pointer that does not fit the verb.
	type fields Kafka
	format(f, verb, fields(k))
}

type safeKafkaSASL KafkaSASL

func (s KafkaSASL) safe() safeKafkaSASL {
	s.Password, s.ClientSecret = hide(s.Password), hide(s.ClientSecret)
	return safeKafkaSASL(s)
}

// Format implements [fmt.Formatter], and hides the secrets.
func (s KafkaSASL) Format(f fmt.State, verb rune) { format(f, verb, s.safe()) }

// MarshalJSON hides the secrets.
func (s KafkaSASL) MarshalJSON() ([]byte, error) { return json.Marshal(s.safe()) }

// MarshalText hides the secrets.
func (s KafkaSASL) MarshalText() ([]byte, error) { return asText(s.safe()) }

type safeKafkaTLS KafkaTLS

func (t KafkaTLS) safe() safeKafkaTLS {
	if t.Base != nil {
		t.Base = new(tls.Config) // it can hold private keys
	}
	return safeKafkaTLS(t)
}

// Format implements [fmt.Formatter], and hides the secrets.
func (t KafkaTLS) Format(f fmt.State, verb rune) { format(f, verb, t.safe()) }

// MarshalJSON hides the secrets.
func (t KafkaTLS) MarshalJSON() ([]byte, error) { return json.Marshal(t.safe()) }

// MarshalText hides the secrets.
func (t KafkaTLS) MarshalText() ([]byte, error) { return asText(t.safe()) }

type safeKafkaToken KafkaToken

func (t KafkaToken) safe() safeKafkaToken {
	t.Value, t.Extensions = hide(t.Value), nil
	return safeKafkaToken(t)
}

// Format implements [fmt.Formatter], and hides the secrets.
func (t KafkaToken) Format(f fmt.State, verb rune) { format(f, verb, t.safe()) }

// MarshalJSON hides the secrets.
func (t KafkaToken) MarshalJSON() ([]byte, error) { return json.Marshal(t.safe()) }

// MarshalText hides the secrets.
func (t KafkaToken) MarshalText() ([]byte, error) { return asText(t.safe()) }
