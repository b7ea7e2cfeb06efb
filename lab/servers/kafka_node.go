package servers

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	plainListener      = "PLAINTEXT"
	controllerListener = "CONTROLLER"

	// kafkaClusterID is any 16 bytes in base64; these read "tailrace-cluster".
	kafkaClusterID = "dGFpbHJhY2UtY2x1c3Rlcg"
)

// KafkaNode is one process of a [Kafka] cluster. The methods that start, kill or
// freeze one node must not be called concurrently.
type KafkaNode struct {
	cluster   *Kafka
	id        int
	listeners map[string]string // name to the address it binds
	proxy     *Proxy
	process   *Process
}

// Addr returns the broker's advertised plaintext address.
func (n *KafkaNode) Addr() string { return n.advertised(plainListener) }

// Proxy returns the proxy in front of the broker, or nil if the cluster is not Proxied.
func (n *KafkaNode) Proxy() *Proxy { return n.proxy }

// Kill ends the broker with SIGKILL and keeps its data.
func (n *KafkaNode) Kill() {
	if n.process != nil {
		n.process.Kill()
	}
}

// Freeze suspends the broker. Its connections stay open and silent.
func (n *KafkaNode) Freeze() { n.process.Freeze() }

// Thaw undoes Freeze.
func (n *KafkaNode) Thaw() { n.process.Thaw() }

// LogTail returns the end of the broker's log.
func (n *KafkaNode) LogTail() string { return n.process.LogTail() }

// Start starts the broker again after Kill, on the same ports and data. It
// returns once the broker serves clients; its replicas may still be catching up.
func (n *KafkaNode) Start(ctx context.Context) error {
	if n.process.Running() {
		return fmt.Errorf("broker %d is already running", n.id)
	}
	return n.start(ctx, 1)
}

// DataDir returns the directory of the node's logs.
func (n *KafkaNode) DataDir() string { return filepath.Join(n.dir(), "data") }

func (n *KafkaNode) isBroker() bool     { return n.id < n.cluster.cfg.Brokers }
func (n *KafkaNode) isController() bool { return n.id == n.cluster.controllerID() }
func (n *KafkaNode) dir() string        { return filepath.Join(n.cluster.dir, strconv.Itoa(n.id)) }
func (n *KafkaNode) configFile() string { return filepath.Join(n.dir(), "server.properties") }

func (n *KafkaNode) advertised(listener string) string {
	if listener == plainListener && n.proxy != nil {
		return n.proxy.Addr()
	}
	return n.listeners[listener]
}

func (n *KafkaNode) reserveAddrs() (err error) {
	n.listeners = make(map[string]string)
	if n.isController() {
		n.listeners[controllerListener] = hostPort(n.cluster.quorumPort)
	}
	if !n.isBroker() {
		return nil
	}
	for _, name := range append(slices.Collect(maps.Keys(n.cluster.cfg.Listeners)), plainListener) {
		port, err := FreePort()
		if err != nil {
			return err
		}
		n.listeners[name] = hostPort(port)
	}
	if n.cluster.cfg.Proxied {
		n.proxy, err = StartProxy(n.listeners[plainListener])
	}
	return err
}

// format writes the node's configuration and prepares its empty storage.
func (n *KafkaNode) format(ctx context.Context) error {
	if err := os.Mkdir(n.dir(), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(n.configFile(), encodeProperties(n.properties()), 0o600); err != nil {
		return err
	}
	tool, err := Java(n.cluster.jars, n.dir(), "kafka.tools.StorageTool",
		"format", "--cluster-id", kafkaClusterID, "--config", n.configFile())
	if err != nil {
		return err
	}
	return run(ctx, tool)
}

// start runs the node and waits until it knows of that many live brokers.
func (n *KafkaNode) start(ctx context.Context, brokers int) error {
	server, err := Java(n.cluster.jars, n.dir(), "kafka.Kafka", n.configFile())
	if err != nil {
		return err
	}
	process, err := StartProcess(server)
	if err != nil {
		return err
	}
	n.process = process
	return process.WaitReady(ctx, func(ctx context.Context) error {
		if !n.isBroker() {
			return probeTCP(ctx, n.listeners[controllerListener])
		}
		return n.probe(ctx, brokers)
	})
}

// probe uses a new client each time, because only its first request is sure to
// go to this node, and around its proxy.
func (n *KafkaNode) probe(ctx context.Context, brokers int) error {
	if err := probeTCP(ctx, n.listeners[plainListener]); err != nil {
		return err // sooner than the client's back-off would tell
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(n.listeners[plainListener]), kgo.DisableClientMetrics())
	if err != nil {
		return err
	}
	defer client.Close()
	metadata, err := kadm.NewClient(client).BrokerMetadata(ctx)
	if err != nil {
		return err
	}
	if live := metadata.Brokers.NodeIDs(); len(live) < brokers || !slices.Contains(live, int32(n.id)) {
		return fmt.Errorf("broker %d knows only of brokers %v", n.id, live)
	}
	return nil
}
