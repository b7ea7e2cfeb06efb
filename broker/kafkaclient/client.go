// Package kafkaclient connects to Kafka with Tailrace's settings, and asks it what the
// operations need to know. Package broker/kafka sends and receives on top of it.
//
// It is not part of the public API.
package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/IBM/sarama"
	"github.com/rcrowley/go-metrics"

	"github.com/tailrace-go/tailrace/config"
)

// Version is that of the protocol that Tailrace speaks.
var Version = sarama.V2_8_0_0

// Client is the way to one cluster. It keeps no connection, so it needs no closing.
type Client struct {
	cfg config.Kafka
	// sarama keeps histograms for each topic in it. With a registry for each
	// connection, a hundred topics would take hundreds of megabytes.
	metrics metrics.Registry
	// emptySpans has, by place, the Span that is known to hold nothing for its group.
	emptySpans sync.Map
}

// New checks cfg, which has been resolved, and the files that it names. It does
// not connect.
func New(cfg config.Kafka) (*Client, error) {
	if len(cfg.Brokers) == 0 {
		return nil, errors.New("TAILRACE_KAFKA_BROKERS (Config.Kafka.Brokers) is not set: give it host:port of one or more brokers")
	}
	_, err := loadTLS(cfg.TLS)
	if err := errors.Join(err, checkSASL(cfg.SASL)); err != nil {
		return nil, err
	}
	cfg.SASL.Token = tokenSource(cfg.SASL)
	c := &Client{cfg: cfg, metrics: metrics.NewRegistry()}
	if err := c.Config(context.Background()).Validate(); err != nil {
		return nil, fmt.Errorf("the Kafka settings do not fit together: %w", err)
	}
	return c, nil
}

// Config returns settings for a client whose sockets all close when life ends.
// Nothing else interrupts sarama while it waits for a silent broker.
func (c *Client) Config(life context.Context) *sarama.Config {
	s, d := sarama.NewConfig(), dialer{life, &c.cfg}
	s.ClientID = "tailrace"
	s.MetricRegistry = c.metrics
	s.Version = Version
	s.Net.DialTimeout, s.Net.ReadTimeout, s.Net.WriteTimeout = c.cfg.Timeout, c.cfg.Timeout, c.cfg.Timeout
	s.Net.Proxy.Enable, s.Net.Proxy.Dialer = true, d
	s.Admin.Timeout = c.cfg.Timeout * 4 / 5
	s.Consumer.Return.Errors = true
	s.Metadata.AllowAutoTopicCreation = false
	s.Metadata.Full = false
	s.Metadata.RefreshFrequency = c.cfg.MetadataRefresh
	s.Metadata.Retry.Max, s.Metadata.Retry.Backoff = 1, 100*time.Millisecond
	applySASL(s, d)
	return s
}

// WithAdmin runs fn with a client of its own, which ends with the call or with ctx.
func (c *Client) WithAdmin(ctx context.Context, fn func(sarama.Client, sarama.ClusterAdmin) error) error {
	client, err := sarama.NewClient(c.cfg.Brokers, c.Config(ctx))
	if err != nil {
		return err
	}
	defer client.Close()
	admin, err := sarama.NewClusterAdminFromClient(client)
	if err != nil {
		return err
	}
	return fn(client, admin)
}

type dialer struct {
	life context.Context
	cfg  *config.Kafka
}

func (d dialer) Dial(network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(d.life, d.cfg.Timeout)
	defer cancel()
	raw, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	s := socket{Conn: raw, raw: raw, unwatch: context.AfterFunc(d.life, func() { _ = raw.Close() })}
	if usesTLS(d.cfg.TLS) {
		if s.Conn, err = startTLS(ctx, raw, address, d.cfg.TLS); err != nil {
			_ = s.Close()
			return nil, err
		}
	}
	return &opening{Conn: s, cfg: d.cfg}, nil
}

// socket closes without TLS's farewell, which can wait five seconds for a silent
// peer. Kafka's messages carry their lengths, so a cut one never passes for whole.
type socket struct {
	net.Conn
	raw     net.Conn
	unwatch func() bool
}

func (s socket) Close() error {
	s.unwatch()
	return s.raw.Close()
}

var fixes = map[sarama.KError]string{
	sarama.ErrUnknownTopicOrPartition:      "create the topic, or declare it with App.CreateTopics",
	sarama.ErrTopicAuthorizationFailed:     "grant this client access to the topic",
	sarama.ErrNotEnoughReplicas:            "bring replicas back until min.insync.replicas is met",
	sarama.ErrNotEnoughReplicasAfterAppend: "bring replicas back until min.insync.replicas is met",
	sarama.ErrInvalidTimestamp:             "set this machine's clock, or widen the topic's message.timestamp limits",
	sarama.ErrMessageSizeTooLarge:          "raise the topic's max.message.bytes and replay the event, or discard it",
	sarama.ErrMessageSetSizeTooLarge:       "raise the topic's segment.bytes and replay the event, or discard it",
	sarama.ErrInvalidRecord:                "a compacted topic, for one, takes no record without a key",
}

// Explain adds the fix to a broker's error code, where there is one.
func Explain(code sarama.KError) error {
	if fix, ok := fixes[code]; ok {
		return fmt.Errorf("%w: %s", code, fix)
	}
	return code
}
