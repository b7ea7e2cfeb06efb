package servers

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sync/errgroup"
)

// KafkaVersion is the release of Apache Kafka that [StartKafka] runs.
const KafkaVersion = "4.4.0"

// KafkaConfig configures a private Apache Kafka. The zero value is one broker
// that creates no topic unasked.
type KafkaConfig struct {
	// Brokers is how many to start. With three or more, topics have three
	// replicas and min.insync.replicas is 2.
	Brokers int
	// Properties override those of every node, the controller included. With an
	// authorizer, super.users must list User:ANONYMOUS, which is what the nodes
	// and the readiness probe connect as.
	Properties map[string]string
	// Listeners adds listeners to each broker, by name and security protocol,
	// such as {"SECURE": "SASL_SSL"}. Properties configure them, and
	// [Kafka.ListenerAddrs] finds them. They are never proxied.
	Listeners map[string]string
	// Proxied puts a proxy in front of each broker, which advertises it to
	// clients and to its peers. Its link to the controller stays direct.
	Proxied bool
}

// Kafka is a private Apache Kafka cluster in KRaft mode. A lone broker is its
// own controller. Several share a separate one, so that leaders are still
// elected however many brokers are down.
type Kafka struct {
	cfg        KafkaConfig
	jars       string
	dir        string
	nodes      []*KafkaNode // the brokers by id, then any separate controller
	quorumPort int
}

// StartKafka starts a cluster and returns once every broker knows all the
// others. The first call in a clone fetches Kafka with Maven.
func StartKafka(ctx context.Context, cfg KafkaConfig) (*Kafka, error) {
	cfg.Brokers = cmp.Or(cfg.Brokers, 1)
	if cfg.Brokers < 0 {
		return nil, fmt.Errorf("KafkaConfig.Brokers is %d: it must be positive", cfg.Brokers)
	}
	jars, err := Jars(ctx, "kafka",
		"org.apache.kafka:kafka_2.13:"+KafkaVersion,
		"org.apache.kafka:kafka-tools:"+KafkaVersion)
	if err != nil {
		return nil, err
	}
	k := &Kafka{cfg: cfg, jars: jars}
	if k.quorumPort, err = FreePort(); err != nil {
		return nil, err
	}
	if k.dir, err = TempDir("kafka"); err != nil {
		return nil, err
	}
	if err := k.start(ctx); err != nil {
		k.Stop()
		return nil, fmt.Errorf("start Apache Kafka: %w", err)
	}
	return k, nil
}

func (k *Kafka) start(ctx context.Context) error {
	for id := range max(k.cfg.Brokers, k.controllerID()+1) {
		node := &KafkaNode{cluster: k, id: id}
		k.nodes = append(k.nodes, node)
		if err := node.reserveAddrs(); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	for _, node := range k.nodes {
		group.Go(func() error {
			if err := node.format(ctx); err != nil {
				return err
			}
			return node.start(ctx, k.cfg.Brokers)
		})
	}
	return group.Wait()
}

func (k *Kafka) controllerID() int {
	if k.cfg.Brokers == 1 {
		return 0
	}
	return k.cfg.Brokers
}

// Nodes returns the brokers, in the order of their ids, which start at 0.
func (k *Kafka) Nodes() []*KafkaNode { return slices.Clone(k.nodes[:k.cfg.Brokers]) }

// Node returns the broker whose id is i.
func (k *Kafka) Node(i int) *KafkaNode { return k.Nodes()[i] }

// Addrs returns the brokers' advertised plaintext addresses.
func (k *Kafka) Addrs() []string { return k.ListenerAddrs(plainListener) }

// ListenerAddrs returns the brokers' addresses for one of [KafkaConfig.Listeners].
func (k *Kafka) ListenerAddrs(name string) []string {
	var addrs []string
	for _, node := range k.Nodes() {
		addrs = append(addrs, node.advertised(name))
	}
	return addrs
}

// Stop kills the cluster and deletes its data. It may be called more than once.
func (k *Kafka) Stop() {
	for _, node := range k.nodes {
		node.Kill()
		if node.proxy != nil {
			node.proxy.Close()
		}
	}
	_ = os.RemoveAll(k.dir)
}
