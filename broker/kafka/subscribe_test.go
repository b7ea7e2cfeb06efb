package kafka_test

import (
	"context"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func produce(t *testing.T, cluster *testenv.Broker, topic string, count int) {
	t.Helper()
	records := make([]*kgo.Record, count)
	for i := range records {
		records[i] = &kgo.Record{Topic: topic, Key: []byte("k")}
	}
	cluster.Produce(t, records...)
}

// firstOffset starts an instance, and stops it at its first message without an ack.
func firstOffset(t *testing.T, b *kafka.Broker, topic string, s broker.Subscription) int64 {
	t.Helper()
	subscriber, err := b.Subscriber(s)
	require.NoError(t, err)
	defer subscriber.Close()
	messages, err := subscriber.Subscribe(t.Context(), topic)
	require.NoError(t, err)
	return broker.OriginOf(next(t, messages)).Offset
}

// commit gives a new group an offset in the topic's first partition.
func commit(t *testing.T, cluster *testenv.Broker, topic string, offset int64) (group string) {
	t.Helper()
	group, offsets, admin := cluster.Name(t, "group"), kadm.Offsets{}, kadm.NewClient(cluster.Client(t))
	offsets.AddOffset(topic, 0, offset, -1)
	testenv.Eventually(t, "the group's coordinator", func() bool { return admin.CommitAllOffsets(t.Context(), group, offsets) == nil })
	return group
}

// A log is shorter than a group's offset after an unclean election or a restore.
func TestOffsetPastTheEndOfTheLogSkipsNothingOnceTheLogHasGrown(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]broker.Subscription{"one at a time": {}, "concurrent": {Concurrency: 2}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := testenv.Kafka(t)
			topic := cluster.Topic(t, 1)
			s.Group = commit(t, cluster, topic, 5)
			produce(t, cluster, topic, 2)
			require.Zero(t, firstOffset(t, newBroker(t, cluster), topic, s))
			produce(t, cluster, topic, 5)
			require.Zero(t, firstOffset(t, newBroker(t, cluster), topic, s))
		})
	}
}

func TestStartFixedOnALogThatWasReplacedSkipsNothingOfTheNewOne(t *testing.T) {
	t.Parallel()
	cluster := testenv.Kafka(t)
	topic := cluster.Topic(t, 1)
	produce(t, cluster, topic, 7)
	require.Zero(t, firstOffset(t, newBroker(t, cluster), topic, broker.Subscription{Group: cluster.Name(t, "group"), Start: &broker.Start{
		At:  time.Now().Add(-time.Hour),
		Fix: func(context.Context, map[int32]int64) (map[int32]int64, error) { return map[int32]int64{0: 5}, nil },
	}}))
}

func TestHandlerThatSkipsThePastStillDoesWithAnOffsetPastTheEnd(t *testing.T) {
	t.Parallel()
	cluster := testenv.Kafka(t)
	topic, at := cluster.Topic(t, 1), time.Now().Add(-time.Minute)
	cluster.Produce(t, &kgo.Record{Topic: topic, Timestamp: at.Add(-time.Minute)})
	produce(t, cluster, topic, 1)
	require.EqualValues(t, 1, firstOffset(t, newBroker(t, cluster), topic, broker.Subscription{Group: commit(t, cluster, topic, 5), Start: &broker.Start{At: at}}))
}

func TestStartThatHasExpiredBeginsAtTheOldestRecord(t *testing.T) {
	t.Parallel()
	cluster := testenv.FakeKafka(t)
	topic := cluster.Topic(t, 1)
	produce(t, cluster, topic, 5)
	require.NoError(t, cluster.Fake.DeleteRecords(topic, 0, 3))
	require.EqualValues(t, 3, firstOffset(t, newBroker(t, cluster), topic, broker.Subscription{Group: "g", Start: &broker.Start{
		At:  time.Now(),
		Fix: func(context.Context, map[int32]int64) (map[int32]int64, error) { return map[int32]int64{0: 1}, nil },
	}}))
}

func TestRecordsThatExpiredUnreadAreCountedInOneWarning(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]*broker.Start{"from the oldest": nil, "from a moment": {At: time.Now().Add(-time.Hour)}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster, log := testenv.FakeKafka(t), &journal{}
			topic := cluster.Topic(t, 1)
			produce(t, cluster, topic, 9)
			require.NoError(t, cluster.Fake.DeleteRecords(topic, 0, 7))
			b, err := kafka.New(config.Config{Kafka: config.Kafka{Brokers: cluster.Addrs}, Logger: slog.New(slog.NewTextHandler(log, nil))})
			require.NoError(t, err)
			defer b.Close()

			behind := commit(t, cluster, topic, 2)
			for _, group := range []string{behind, "new", commit(t, cluster, topic, 7), commit(t, cluster, topic, 50)} {
				for range 2 {
					require.EqualValues(t, 7, firstOffset(t, b, topic, broker.Subscription{Group: group, Start: start}))
				}
			}
			require.Equal(t, 1, strings.Count(log.String(), "Kafka deleted records"), log.String())
			require.Contains(t, log.String(), "group="+behind+" topic="+topic+" partition=0 count=5")
		})
	}
}

func TestMissingTopicIsLoggedOnceHoweverOftenItIsTried(t *testing.T) {
	t.Parallel()
	cluster, log := testenv.FakeKafka(t), &journal{}
	asked := cluster.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: "missing", Err: kerr.UnknownTopicOrPartition, Count: -1})
	b, err := kafka.New(config.Config{Kafka: config.Kafka{Brokers: cluster.Addrs}, Logger: slog.New(slog.NewTextHandler(log, nil))})
	require.NoError(t, err)
	defer b.Close()
	subscriber, err := b.Subscriber(broker.Subscription{Group: "g"})
	require.NoError(t, err)
	defer subscriber.Close()
	_, err = subscriber.Subscribe(t.Context(), "missing")
	require.NoError(t, err)

	testenv.Eventually(t, "several attempts", func() bool { return asked.Hits() >= 8 })
	require.Equal(t, 1, strings.Count(log.String(), "\n"), log.String())
	require.Contains(t, log.String(), "group=g topic=missing")
}
