//go:build kafka

package kafka_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// The two stories share a cluster, and the broker that dies in the first is the
// replica that is missing in the second.
func TestLostLeaderAndMissingReplicasDelayEventsAndLoseNone(t *testing.T) {
	if testing.Short() {
		t.Skip("starts three brokers")
	}
	// Frozen followers must stay in sync for long enough to inherit the partition.
	cluster, server := testenv.ApacheKafka(t, servers.KafkaConfig{Brokers: 3, Properties: map[string]string{
		"broker.session.timeout.ms": "10000", "replica.lag.time.max.ms": "30000",
	}})
	require.NoError(t, newBroker(t, cluster).CreateTopics(t.Context(), broker.Topic{Name: "declared"}))
	declared := describe(t, cluster, "declared")
	require.Equal(t, 3, declared.Replicas)
	require.Equal(t, "2", declared.Config["min.insync.replicas"])

	topic, strict := cluster.Topic(t, 1), cluster.Topic(t, 1, "min.insync.replicas=3")
	s := newService(t, config.Kafka{Brokers: cluster.Addrs, Timeout: 2 * time.Second, MetadataRefresh: time.Hour})
	// A follower's pending fetch takes one batch with it, even when it is frozen.
	s.cfg.Forwarder.BatchSize = 10
	s.run()
	arrived := func(topic string, last int) {
		t.Helper()
		s.await(topic, "PUBLISHED", last)
		admin := kadm.NewClient(cluster.Client(t))
		testenv.Eventually(t, "a leader that knows its offsets", func() bool {
			ends, err := admin.ListEndOffsets(t.Context(), topic)
			return err == nil && ends.Error() == nil
		})
		var firsts []string
		for _, record := range cluster.ReadAll(t, topic) {
			if !slices.Contains(firsts, string(record.Value)) {
				firsts = append(firsts, string(record.Value))
			}
		}
		want := make([]string, last)
		for i := range want {
			want[i] = strconv.Itoa(i + 1)
		}
		require.Equal(t, want, firsts)
	}
	pausedFor := func(topic, reason string) bool {
		return testenv.Value[bool](t, s.db, `SELECT report::text LIKE '%' || $1 || '%' || $2 || '%' FROM tailrace.lease`, topic, reason)
	}

	s.publish(topic, "k", 1, 10)
	arrived(topic, 10)
	testenv.Eventually(t, "the topic to flow", func() bool { return !pausedFor(topic, "") })
	described, err := kadm.NewClient(cluster.Client(t)).ListTopics(t.Context(), topic)
	require.NoError(t, err)
	leader := server.Node(int(described[topic].Partitions[0].Leader))
	followers := slices.DeleteFunc(server.Nodes(), func(n *servers.KafkaNode) bool { return n == leader })

	// The leader takes records that nobody copies, and dies with them.
	for _, follower := range followers {
		follower.Freeze()
	}
	s.publish(topic, "k", 11, 50)
	testenv.Eventually(t, "the leader's answer", func() bool { return pausedFor(topic, "") || s.count(topic, "INIT") == 0 })
	leader.Kill()
	for _, follower := range followers {
		follower.Thaw()
	}
	s.publish(topic, "k", 51, 60)
	arrived(topic, 60)

	// Two replicas are enough for one topic, and too few for the other.
	s.publish(strict, "k", 1, 30)
	testenv.Eventually(t, "the reason for the delay", func() bool { return pausedFor(strict, "min.insync.replicas") })
	s.publish(topic, "k", 61, 70)
	arrived(topic, 70)
	require.Equal(t, 30, s.count(strict, "INIT"))

	require.NoError(t, leader.Start(t.Context()))
	arrived(strict, 30)
}
