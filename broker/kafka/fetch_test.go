package kafka_test

import (
	"encoding/binary"
	"hash/crc32"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestPartitionWithNoLeaderStopsNoOther(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]*broker.Start{"from the oldest": nil, "from a moment": {At: time.Now().Add(-time.Hour)}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := testenv.FakeKafka(t)
			topic := cluster.Topic(t, 2)
			cluster.Produce(t, &kgo.Record{Topic: topic, Partition: 0}, &kgo.Record{Topic: topic, Partition: 1})
			outage := cluster.Fake.Fault(kfake.Fault{
				Keys: []kmsg.Key{kmsg.ListOffsets, kmsg.Fetch}, Topic: topic, Partitions: []int32{0}, Err: kerr.NotLeaderForPartition, Count: -1,
			}, kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: topic, Partitions: []int32{0}, Err: kerr.LeaderNotAvailable, Count: -1})
			subscriber, err := newBroker(t, cluster).Subscriber(broker.Subscription{Group: "g", Start: start})
			require.NoError(t, err)
			defer subscriber.Close()
			messages, err := subscriber.Subscribe(t.Context(), topic)
			require.NoError(t, err)
			require.EqualValues(t, 1, broker.OriginOf(next(t, messages)).Partition)
			outage.Remove()
			require.EqualValues(t, 0, broker.OriginOf(next(t, messages)).Partition)
		})
	}
}

func TestPartitionLeftOutOfAFullAnswerIsNotInTrouble(t *testing.T) {
	t.Parallel()
	const partitions = 12
	cluster := testenv.FakeKafka(t)
	topic, log := cluster.Topic(t, partitions), &journal{}
	for partition := range int32(partitions) {
		cluster.Produce(t, &kgo.Record{Topic: topic, Partition: partition, Value: make([]byte, 600<<10)})
	}
	b, err := kafka.New(config.Config{Kafka: config.Kafka{Brokers: cluster.Addrs, Timeout: waitTimeout}, Logger: slog.New(slog.NewTextHandler(log, nil))})
	require.NoError(t, err)
	defer b.Close()
	subscriber, err := b.Subscriber(broker.Subscription{Group: "g"})
	require.NoError(t, err)
	defer subscriber.Close()
	messages, err := subscriber.Subscribe(t.Context(), topic)
	require.NoError(t, err)
	for range partitions {
		next(t, messages).Ack()
	}
	require.NotContains(t, log.String(), consumerTrouble)
}

func TestBatchThatCompactionHasEmptiedIsPassed(t *testing.T) {
	t.Parallel()
	cluster := testenv.FakeKafka(t)
	topic := cluster.Topic(t, 1)
	produce(t, cluster, topic, 4)
	empty := (&kmsg.RecordBatch{Length: 49, Magic: 2, LastOffsetDelta: 2}).AppendTo(nil)
	binary.BigEndian.PutUint32(empty[17:], crc32.Checksum(empty[21:], crc32.MakeTable(crc32.Castagnoli)))
	cluster.Fake.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{Topic: topic, Partitions: []kmsg.FetchResponseTopicPartition{
			{HighWatermark: 4, LastStableOffset: 4, PreferredReadReplica: -1, RecordBatches: empty},
		}}}
		return response, nil, true
	})
	require.EqualValues(t, 3, firstOffset(t, newBroker(t, cluster), topic, broker.Subscription{Group: "g"}))
}
