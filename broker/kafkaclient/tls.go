package kafkaclient

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/certs"
)

const (
	fixClientCertificate = "set TAILRACE_KAFKA_TLS_CERT_FILE and TAILRACE_KAFKA_TLS_KEY_FILE to a current certificate that the broker trusts"
	fixUnwantedTLS       = "if this listener has no TLS, use the port of one that has, or unset TAILRACE_KAFKA_TLS and TAILRACE_KAFKA_TLS_*"
)

func usesTLS(cfg config.KafkaTLS) bool { return cfg != config.KafkaTLS{} }

// loadTLS reads the files that cfg names.
func loadTLS(cfg config.KafkaTLS) (*tls.Config, error) {
	c := cmp.Or(cfg.Base, &tls.Config{}).Clone()
	c.ServerName = cmp.Or(cfg.ServerName, c.ServerName)
	files := certs.Files{CA: cfg.CAFile, Cert: cfg.CertFile, Key: cfg.KeyFile, Variable: "KAFKA_TLS", Field: "Kafka.TLS"}
	return c, files.Load(c)
}

// startTLS shakes hands at once. sarama would leave that to the first request,
// and with the files as they were when its client was made.
func startTLS(ctx context.Context, socket net.Conn, address string, cfg config.KafkaTLS) (net.Conn, error) {
	c, err := loadTLS(cfg)
	if err != nil {
		return nil, err
	}
	host, _, _ := net.SplitHostPort(address) // it has just been dialled
	c.ServerName = cmp.Or(c.ServerName, host)
	secured := tls.Client(socket, c)
	if err := secured.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("the TLS handshake failed: %w: %s", err, handshakeFix(err))
	}
	return secured, nil
}

func handshakeFix(err error) string {
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "connect by a name in the broker's certificate, or set TAILRACE_KAFKA_TLS_SERVER_NAME to one"
	}
	if _, ok := errors.AsType[x509.CertificateInvalidError](err); ok {
		return "renew the broker's certificate, or check this machine's clock"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "set TAILRACE_KAFKA_TLS_CA_FILE to the authority that signed the broker's certificate"
	}
	if isAlert(err) {
		return "if the broker wants mutual TLS, " + fixClientCertificate
	}
	return fixUnwantedTLS
}

// isAlert reports whether err is the peer's refusal, which crypto/tls gives no type.
func isAlert(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == "remote error"
}
