// Package certs reads the PEM files of a TLS client.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
)

// Files are the settings that name them.
type Files struct {
	CA, Cert, Key string
	// Variable and Field are what the names of the three settings have in common, for errors.
	Variable, Field string
}

// Load puts the files that are set into c.
func (f Files) Load(c *tls.Config) error {
	if f.CA != "" {
		setting := f.setting("CA_FILE", "CAFile")
		authorities, err := readPEM(setting, f.CA)
		if err != nil {
			return err
		}
		if c.RootCAs = x509.NewCertPool(); !c.RootCAs.AppendCertsFromPEM(authorities) {
			return errors.New(setting + " has no PEM certificate: export a JKS or PKCS #12 trust store as PEM")
		}
	}
	if f.Cert == "" && f.Key == "" {
		return nil
	}
	chain, chainErr := readPEM(f.setting("CERT_FILE", "CertFile"), f.Cert)
	key, keyErr := readPEM(f.setting("KEY_FILE", "KeyFile"), f.Key)
	if err := errors.Join(chainErr, keyErr); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return fmt.Errorf("TAILRACE_%[1]s_CERT_FILE and TAILRACE_%[1]s_KEY_FILE are not a pair: %[2]w: "+
			"give a PEM certificate and its unencrypted PEM key", f.Variable, err)
	}
	c.Certificates = []tls.Certificate{pair}
	return nil
}

func (f Files) setting(variable, field string) string {
	return fmt.Sprintf("TAILRACE_%s_%s (Config.%s.%s)", f.Variable, variable, f.Field, field)
}

// readPEM keeps path out of its errors, since people paste the key in its place.
func readPEM(setting, path string) ([]byte, error) {
	if path == "" {
		return nil, errors.New(setting + " is not set: mutual TLS needs both a certificate and its key")
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w: give the path of a PEM file", setting, errors.Unwrap(err))
	}
	return content, nil
}
