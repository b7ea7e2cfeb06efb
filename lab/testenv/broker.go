package testenv

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/lab/servers"
)

var nameCount atomic.Int64

// Broker is a Kafka cluster as a test sees it. Its methods use franz-go, so what
// they observe does not depend on the client under test.
type Broker struct {
	// Addrs are the addresses to give to the code under test.
	Addrs []string
	// Fake is the in-process cluster, or nil for Apache Kafka. Its fault hooks
	// also see the requests of the methods here, whose client id is "testenv".
	Fake *kfake.Cluster
	// ClientOptions are added to every client made here, for TLS or SASL.
	ClientOptions []kgo.Opt

	proxies   []*servers.Proxy
	behindTap string // the broker's own address, if the proxy leads to a tap
}

// Client returns a franz-go client that is closed when the test ends.
func (b *Broker) Client(t testing.TB, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	client := b.connect(t, opts...)
	t.Cleanup(client.Close)
	return client
}

// connect makes a client for one call, so that none acts on stale metadata.
func (b *Broker) connect(t testing.TB, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	defaults := []kgo.Opt{
		kgo.SeedBrokers(b.Addrs...),
		kgo.ClientID("testenv"),
		kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(20 * time.Millisecond),
		kgo.FetchMaxWait(100 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }),
	}
	if len(b.proxies) > 0 {
		defaults = append(defaults, kgo.Dialer(b.dialAroundProxy))
	}
	client, err := kgo.NewClient(slices.Concat(defaults, b.ClientOptions, opts)...)
	require.NoError(t, err)
	return client
}

func (b *Broker) dialAroundProxy(ctx context.Context, network, addr string) (net.Conn, error) {
	for _, proxy := range b.proxies {
		if proxy.Addr() == addr {
			addr = cmp.Or(b.behindTap, proxy.Target())
			break
		}
	}
	return new(net.Dialer).DialContext(ctx, network, addr)
}

// Name returns a name for a topic or group that no other test uses.
func (b *Broker) Name(_ testing.TB, prefix string) string {
	return fmt.Sprintf("%s-%d", prefix, nameCount.Add(1))
}

// Topic creates a topic with a name of its own and returns the name. Each config
// has the form "name=value".
func (b *Broker) Topic(t testing.TB, partitions int, configs ...string) string {
	t.Helper()
	name := b.Name(t, "topic")
	b.CreateTopic(t, name, partitions, configs...)
	return name
}

// CreateTopic creates a topic and waits until it can be written to. Each config
// has the form "name=value".
func (b *Broker) CreateTopic(t testing.TB, name string, partitions int, configs ...string) {
	t.Helper()
	settings := make(map[string]*string, len(configs))
	for _, config := range configs {
		key, value, ok := strings.Cut(config, "=")
		require.True(t, ok, "topic config %q is not name=value", config)
		settings[key] = &value
	}
	ctx, cancel := patiently()
	defer cancel()
	client := b.connect(t)
	defer client.Close()

	const defaultReplication = -1
	_, err := kadm.NewClient(client).CreateTopic(ctx, int32(partitions), defaultReplication, settings, name)
	require.NoError(t, err, "create topic %s", name)
	b.awaitLeaders(t, name, partitions)
}

// AddPartitions grows a topic to total partitions and waits until they can be written to.
func (b *Broker) AddPartitions(t testing.TB, topic string, total int) {
	t.Helper()
	ctx, cancel := patiently()
	defer cancel()
	client := b.connect(t)
	defer client.Close()

	results, err := kadm.NewClient(client).UpdatePartitions(ctx, total, topic)
	require.NoError(t, err)
	require.NoError(t, results.Error(), "grow topic %s", topic)
	b.awaitLeaders(t, topic, total)
}

// awaitLeaders lists offsets because only a partition's leader answers that:
// metadata names a leader before the leader has heard of it.
func (b *Broker) awaitLeaders(t testing.TB, topic string, partitions int) {
	t.Helper()
	if b.Fake != nil {
		return // its changes are complete when it answers
	}
	ctx, cancel := patiently()
	defer cancel()
	client := b.connect(t)
	defer client.Close()

	Eventually(t, "leaders for topic "+topic, func() bool {
		ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
		return err == nil && ends.Error() == nil && len(ends[topic]) == partitions
	})
}
