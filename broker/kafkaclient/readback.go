package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// ReadBack looks at some offsets of a partition, without a consumer group. It
// returns the event id of each one that has a record ("" for a foreign record),
// and the partition's span as it was afterwards.
func (c *Client) ReadBack(ctx context.Context, topic string, partition int32, offsets []int64) (ids map[int64]string, span Span, err error) {
	const attempts = 5 // enough for a leader to move, or a segment to expire meanwhile
	for n := 1; ; n++ {
		if ids, span, err = c.readBack(ctx, topic, partition, slices.Sorted(slices.Values(offsets))); err == nil {
			return ids, span, nil
		}
		if n == attempts || !wait.Sleep(ctx, wait.Backoff(100*time.Millisecond, time.Second, n)) {
			return nil, Span{}, fmt.Errorf("read partition %d of topic %s: %w", partition, topic, err)
		}
	}
}

func (c *Client) readBack(ctx context.Context, topic string, partition int32, offsets []int64) (ids map[int64]string, span Span, err error) {
	ids = map[int64]string{}
	err = c.WithAdmin(ctx, func(client sarama.Client, _ sarama.ClusterAdmin) error {
		leader, err := client.Leader(topic, partition)
		if err != nil {
			return err
		}
		// A closed socket does not end sarama's wait for a quota.
		defer context.AfterFunc(ctx, func() { _ = leader.Close() })()
		if span, err = spanAt(leader, topic, partition); err != nil {
			return err
		}
		next := span.First
		for _, offset := range offsets {
			if offset < next || offset >= span.End {
				continue
			}
			if next, err = fetch(leader, topic, partition, offset, func(at int64, record *sarama.Record) {
				if _, wanted := slices.BinarySearch(offsets, at); wanted {
					ids[at] = idOf(record)
				}
			}); err != nil {
				return err
			}
		}
		span, err = spanAt(leader, topic, partition)
		return err
	})
	return ids, span, err
}

func spanAt(leader *sarama.Broker, topic string, partition int32) (span Span, err error) {
	for edge, into := range map[int64]*int64{sarama.OffsetOldest: &span.First, sarama.OffsetNewest: &span.End} {
		request := sarama.NewOffsetRequest(Version)
		request.AddBlock(topic, partition, edge, 1)
		response, err := leader.GetAvailableOffsets(request)
		if err != nil {
			return span, err
		}
		block := response.GetBlock(topic, partition)
		if block == nil {
			return span, sarama.ErrIncompleteResponse
		}
		if block.Err != sarama.ErrNoError {
			return span, Explain(block.Err)
		}
		*into = block.Offset
	}
	return span, nil
}

// fetch reads some batches from an offset on, and returns the offset after them.
func fetch(leader *sarama.Broker, topic string, partition int32, from int64,
	each func(offset int64, record *sarama.Record),
) (next int64, err error) {
	const version, fetchBytes, anyEpoch = 11, 1 << 20, -1 // a larger first batch comes whole
	request := &sarama.FetchRequest{Version: version, MaxBytes: fetchBytes, SessionEpoch: -1}
	request.AddBlock(topic, partition, from, fetchBytes, anyEpoch)
	var block *sarama.FetchResponseBlock
	for block == nil {
		response, err := leader.Fetch(request)
		if err != nil {
			return 0, err
		}
		// A client over its quota gets an empty answer, and sarama delays its next request.
		if block = response.GetBlock(topic, partition); block == nil && response.ThrottleTime == 0 {
			return 0, sarama.ErrIncompleteResponse
		}
	}
	if block.Err != sarama.ErrNoError {
		return 0, Explain(block.Err)
	}
	next = from + 1
	for _, set := range block.RecordsSet {
		batch := set.RecordBatch
		if batch == nil {
			return 0, errors.New("its records are in a format older than Kafka 0.11, which has no headers")
		}
		if batch.PartialTrailingRecord {
			break
		}
		for _, record := range batch.Records {
			each(batch.FirstOffset+record.OffsetDelta, record)
		}
		next = max(next, batch.LastOffset()+1)
	}
	return next, nil
}

func idOf(record *sarama.Record) string {
	for _, h := range record.Headers {
		if string(h.Key) == header.UUID {
			return string(h.Value)
		}
	}
	return ""
}
