package testenv

import (
	"context"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tailrace-go/tailrace/lab/servers"
)

var sharedKafka = sync.OnceValues(func() (*servers.Kafka, error) {
	kafka, err := servers.StartKafka(context.Background(), servers.KafkaConfig{})
	if err == nil {
		StopAfterTests(kafka.Stop)
	}
	return kafka, err
})

// Kafka returns a private in-process cluster or, when TAILRACE_TEST_KAFKA is
// "apache", the Apache Kafka that the test binary's tests share. A test that is
// to pass on both takes its topic and group names from the Broker.
func Kafka(t testing.TB) *Broker {
	t.Helper()
	kind := os.Getenv("TAILRACE_TEST_KAFKA")
	if kind == "" {
		return FakeKafka(t)
	}
	require.Equal(t, "apache", kind, "TAILRACE_TEST_KAFKA must be apache or unset")
	requireMain(t)
	kafka, err := sharedKafka()
	require.NoError(t, err, "start the shared Apache Kafka")
	return &Broker{Addrs: kafka.Addrs()}
}

// ApacheKafka starts a private Apache Kafka and stops it when the test ends. It
// needs Java and Maven, so its callers belong behind the build tag "kafka". The
// Broker's own methods go around any proxies.
func ApacheKafka(t testing.TB, cfg servers.KafkaConfig) (*Broker, *servers.Kafka) {
	t.Helper()
	kafka, err := servers.StartKafka(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(kafka.Stop)
	broker := &Broker{Addrs: kafka.Addrs()}
	if cfg.Proxied {
		for _, node := range kafka.Nodes() {
			broker.proxies = append(broker.proxies, node.Proxy())
		}
	}
	return broker, kafka
}

// FakeKafka returns a private in-process cluster, of three brokers unless an
// option says otherwise. Its Fake field has the fault hooks.
func FakeKafka(t testing.TB, opts ...kfake.Opt) *Broker {
	t.Helper()
	fake, err := servers.StartFakeKafka(opts...)
	require.NoError(t, err)
	t.Cleanup(fake.Close)
	return &Broker{Addrs: fake.ListenAddrs(), Fake: fake}
}

// ProxiedKafka returns one in-process broker that clients reach only through the
// proxy. The Broker's own methods go around it, so they work while it is down.
func ProxiedKafka(t testing.TB, opts ...kfake.Opt) (*Broker, *servers.Proxy) {
	t.Helper()
	fake, proxy, err := servers.StartProxiedFakeKafka(opts...)
	require.NoError(t, err)
	t.Cleanup(fake.Close)
	t.Cleanup(proxy.Close)
	return &Broker{Addrs: fake.ListenAddrs(), Fake: fake, proxies: []*servers.Proxy{proxy}}, proxy
}
