// Package kafka is Tailrace's [broker.Broker] for Apache Kafka and whatever
// speaks its protocol.
//
// It sends as an idempotent producer, with acks from all in-sync replicas, and places
// keys as Java clients do. It reads only committed records, in watermill-kafka's format.
//
// Package app makes one from the settings. Call [New] to run a forwarder or a
// Watermill router of your own.
package kafka

import (
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/config"
)

// Broker is a Kafka cluster.
type Broker struct {
	cfg    config.Kafka
	log    *slog.Logger
	client *kafkaclient.Client
	polls  sharedPolls

	mu     sync.Mutex
	idle   map[string][]*conn // by address
	known  []string           // addresses to ask for metadata, the likeliest first
	routes map[string]*route  // by topic
	trim   *time.Timer        // nil unless trimIdle is due
	closed bool
}

// Format prints only a name: the fields hold secrets.
func (*Broker) Format(f fmt.State, _ rune) { fmt.Fprint(f, "kafka.Broker") }

var _ broker.Broker = (*Broker)(nil)

// New returns the cluster that cfg.Kafka names. It does not connect.
func New(cfg config.Config) (*Broker, error) {
	cfg, err := cfg.Resolve()
	if err != nil {
		return nil, err
	}
	client, err := kafkaclient.New(cfg.Kafka)
	if err != nil {
		return nil, err
	}
	return &Broker{
		cfg: cfg.Kafka, log: cfg.Logger, client: client, polls: sharedPolls{byAddress: map[string]*sharedPoll{}},
		known: cfg.Kafka.Brokers, idle: map[string][]*conn{}, routes: map[string]*route{},
	}, nil
}
