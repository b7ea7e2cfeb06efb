package kafkaclient

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/config"
)

// The requests that open a connection, by their keys in Kafka's protocol.
const (
	keySASLHandshake    = 17
	keyAPIVersions      = 18
	keySASLAuthenticate = 36
)

// opening is a connection that explains a failure of its first exchanges.
//
// A broker that expects other security mostly just hangs up, and sarama's client
// drops the few reasons that are given. What was asked last tells the cause, and
// an error from the socket is one that reaches every caller's log.
type opening struct {
	net.Conn
	cfg  *config.Kafka
	over atomic.Bool // an ordinary request has been answered

	mu        sync.Mutex
	asked     uint16 // the key of the latest request
	answering bool   // some of its answer has come
}

// Write relies on sarama writing each request whole: its length, then its key.
func (o *opening) Write(request []byte) (int, error) {
	if o.over.Load() || len(request) < 6 {
		return o.Conn.Write(request)
	}
	o.mu.Lock()
	o.asked, o.answering = binary.BigEndian.Uint16(request[4:]), false
	o.mu.Unlock()
	n, err := o.Conn.Write(request)
	return n, o.explain(err)
}

func (o *opening) Read(p []byte) (int, error) {
	n, err := o.Conn.Read(p)
	if o.over.Load() {
		return n, err
	}
	if n == 0 {
		return 0, o.explain(err)
	}
	if refusal := o.inspect(p[:n]); refusal != nil {
		// As a network error, it makes sarama give the connection up.
		return 0, &net.OpError{Op: "open", Net: "tcp", Addr: o.RemoteAddr(), Err: refusal}
	}
	return n, err
}

// inspect looks at the start of an answer: its length, its request's number and,
// for a SASL handshake, its error code.
func (o *opening) inspect(answer []byte) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.answering {
		return nil
	}
	o.answering = true
	switch o.asked {
	case keyAPIVersions:
		if tlsAlert := []byte{21, 3}; bytes.HasPrefix(answer, tlsAlert) {
			return errors.New("the broker answers in TLS: set TAILRACE_KAFKA_TLS to true")
		}
	case keySASLHandshake:
		if len(answer) >= 10 {
			return o.handshakeRefusal(sarama.KError(binary.BigEndian.Uint16(answer[8:])))
		}
	case keySASLAuthenticate: // sarama passes on the broker's reason
	default:
		o.over.Store(true)
	}
	return nil
}

func (o *opening) handshakeRefusal(code sarama.KError) error {
	switch code {
	case sarama.ErrUnsupportedSASLMechanism:
		return fmt.Errorf("the broker does not offer %s: set TAILRACE_KAFKA_SASL_MECHANISM to one of its sasl.enabled.mechanisms",
			o.cfg.SASL.Mechanism)
	case sarama.ErrIllegalSASLState:
		return errors.New("this listener has no SASL: use the port of one that has, or unset TAILRACE_KAFKA_SASL_*")
	}
	return nil
}

// explain adds the likely cause to a hang-up. A broker that is stopping hangs up
// too, so it says "if".
func (o *opening) explain(err error) error {
	if !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) && !errors.Is(err, syscall.EPIPE) && !isAlert(err) {
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case o.asked == keyAPIVersions && usesTLS(o.cfg.TLS):
		// In TLS 1.3 a client's certificate is judged after its handshake has ended.
		return fmt.Errorf("the broker hung up after the TLS handshake: %w: if it wants mutual TLS, %s", err, fixClientCertificate)
	case o.asked == keyAPIVersions:
		return fmt.Errorf("the broker hung up without a word: %w: if it is up and wants TLS, set TAILRACE_KAFKA_TLS to true", err)
	case o.asked == keySASLAuthenticate:
		return fmt.Errorf("the broker hung up during SASL authentication: %w: check the username and password, or the token", err)
	case o.cfg.SASL.Mechanism == config.SASLNone:
		return fmt.Errorf("the broker hung up at the first request: %w: if it wants SASL, set TAILRACE_KAFKA_SASL_MECHANISM", err)
	}
	return err
}
