package kafka_test

import (
	"encoding/binary"
	"hash/crc32"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-go/tailrace/broker"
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
