package testenv

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Produce writes records in order and fills in their partitions and offsets. A
// record with a key and a zero Partition is placed by murmur2, as Java places
// it. Any other goes to its Partition.
func (b *Broker) Produce(t testing.TB, records ...*kgo.Record) {
	t.Helper()
	ctx, cancel := patiently()
	defer cancel()
	client := b.connect(t,
		kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(byKeyOrPartition)),
		kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer client.Close()
	require.NoError(t, client.ProduceSync(ctx, records...).FirstErr(), "produce")
}

func byKeyOrPartition(topic string) func(*kgo.Record, int) int {
	byKey := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	return func(record *kgo.Record, partitions int) int {
		if record.Key != nil && record.Partition == 0 {
			return byKey.Partition(record, partitions)
		}
		return int(record.Partition)
	}
}

// Read reads a topic from its start until at least n records have arrived, and
// fails the test after a minute. Each partition's records are in order.
func (b *Broker) Read(t testing.TB, topic string, n int) []*kgo.Record {
	t.Helper()
	return b.readUntil(t, topic, func(records []*kgo.Record) bool { return len(records) >= n })
}

// ReadAll returns the records that a topic holds now, aborted ones included.
func (b *Broker) ReadAll(t testing.TB, topic string) []*kgo.Record {
	t.Helper()
	unread := b.endOffsets(t, topic)
	seen := 0
	// The last offset of a partition may be a transaction's marker.
	records := b.readUntil(t, topic, func(records []*kgo.Record) bool {
		for _, record := range records[seen:] {
			if record.Offset+1 >= unread[record.Partition] {
				delete(unread, record.Partition)
			}
		}
		seen = len(records)
		return len(unread) == 0
	}, kgo.KeepControlRecords())
	return slices.DeleteFunc(records, func(record *kgo.Record) bool { return record.Attrs.IsControl() })
}

// endOffsets returns the end offset of each partition that is not empty.
func (b *Broker) endOffsets(t testing.TB, topic string) map[int32]int64 {
	t.Helper()
	ctx, cancel := patiently()
	defer cancel()
	client := b.connect(t)
	defer client.Close()
	admin := kadm.NewClient(client)

	starts, err := admin.ListStartOffsets(ctx, topic)
	require.NoError(t, err)
	require.NoError(t, starts.Error(), "list the offsets of topic %s", topic)
	ends, err := admin.ListEndOffsets(ctx, topic)
	require.NoError(t, err)
	require.NoError(t, ends.Error(), "list the offsets of topic %s", topic)

	offsets := make(map[int32]int64)
	for partition, end := range ends[topic] {
		if end.Offset > starts[topic][partition].Offset {
			offsets[partition] = end.Offset
		}
	}
	return offsets
}

func (b *Broker) readUntil(t testing.TB, topic string, enough func([]*kgo.Record) bool, opts ...kgo.Opt) []*kgo.Record {
	t.Helper()
	ctx, cancel := patiently()
	defer cancel()
	client := b.connect(t, append(opts, kgo.ConsumeTopics(topic))...)
	defer client.Close()

	var records []*kgo.Record
	var lastErr error
	for !enough(records) {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			t.Fatalf("gave up after %s with only %d records from topic %s (last fetch error: %v)", waitTimeout, len(records), topic, lastErr)
		}
		// Tests break brokers on purpose, so an error matters only if it lasts.
		if err := fetches.Err(); err != nil {
			lastErr = err
		}
		records = append(records, fetches.Records()...)
	}
	return records
}
