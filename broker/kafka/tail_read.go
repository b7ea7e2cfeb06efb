package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/header"
)

const (
	// A tail of more than longTail records is mostly other producers'. It is read from
	// when the oldest event in hand was made, less clockSkew.
	longTail  = 10_000
	clockSkew = time.Minute
	// maxTailBytes bounds what one send reads from one broker.
	maxTailBytes = 256 << 20

	// To a consumer a log ends where all replicas have it. To the debugging replica
	// it ends after the batches that they have yet to fetch.
	asConsumer, asDebugger = -1, -2
)

var errReplicating = errors.New("its last records are not on all in-sync replicas yet")

// readTails reads each partition from where it was last scanned to its end. If the
// broker will not let it, the records are sent without: they may then be repeats.
func (w *topicWriter) readTails(ctx context.Context, address string, queues []*queue) error {
	if len(queues) == 0 {
		return nil
	}
	err := w.findTails(ctx, address, queues)
	if err != nil && !errors.Is(err, sarama.ErrUnsupportedVersion) {
		return fmt.Errorf("find the end of the log: %w", err)
	}
	began := time.Now()
	if err == nil {
		err = w.fetchTails(ctx, address, slices.Clone(queues))
	}
	switch {
	case err == nil, errors.Is(err, sarama.ErrTopicAuthorizationFailed), errors.Is(err, sarama.ErrUnsupportedVersion):
	case errors.Is(err, errReplicating), errors.Is(err, sarama.ErrNotLeaderForPartition), ctx.Err() != nil:
		return err
	case !w.keepsFailing(began): // the broker has just answered another request, so this may never pass
		return fmt.Errorf("read the end of the log: %w", err)
	}
	w.setBlind(err)
	if err != nil {
		for _, q := range queues {
			q.partition.skipTo(q.partition.end)
		}
	}
	return nil
}

// keepsFailing counts a failed fetch, and reports whether it is time to do without.
func (w *topicWriter) keepsFailing(began time.Time) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.unreadable.extend(began) > fallbackAfter+w.broker.cfg.Timeout || !w.blindAt.IsZero()
}

func (p *partitionWriter) skipTo(offset int64) {
	if offset > p.scanned {
		p.scanned, p.tail.gaps = offset, true
	}
}

// findTails sets each partition's end, and skips what is too old to matter.
func (w *topicWriter) findTails(ctx context.Context, address string, queues []*queue) error {
	asked := map[int32]int64{}
	for _, q := range queues {
		asked[q.partition.id] = sarama.OffsetNewest
	}
	ends, err := w.listOffsets(ctx, address, asked)
	if err != nil {
		return err
	}
	clear(asked)
	for _, q := range queues {
		p := q.partition
		if p.end = ends[p.id]; p.scanned > p.end { // the log was cut short
			p.reported, p.scanned, p.tail = 0, 0, tail{}
		}
		if p.end-p.scanned > longTail || p.scanned == 0 && p.end > 0 {
			asked[p.id] = max(oldest(q.waiting).Add(-clockSkew).UnixMilli(), 0)
		}
	}
	starts, err := w.listOffsets(ctx, address, asked)
	for _, q := range queues {
		if start, ok := starts[q.partition.id]; ok && start < 0 { // nothing is that new
			q.partition.skipTo(q.partition.end)
		} else if ok {
			q.partition.skipTo(start)
		}
	}
	return err
}

// oldest is when the oldest of the events was made. None was sent before that.
func oldest(records []*outgoing) time.Time {
	at := time.Now()
	for _, o := range records {
		if made, err := time.Parse(time.RFC3339, string(lastHeader(o.wire.Headers, header.Time))); err == nil && made.Before(at) {
			at = made
		}
	}
	return at
}

// listOffsets returns each partition's offset at a time in milliseconds, or at an edge.
func (w *topicWriter) listOffsets(ctx context.Context, address string, times map[int32]int64) (map[int32]int64, error) {
	if len(times) == 0 {
		return nil, nil
	}
	offsets, err := w.listOffsetsAs(ctx, address, asDebugger, times)
	if _, coded := errors.AsType[sarama.KError](err); coded || hungUp(err) { // not every broker knows the debugging replica
		return w.listOffsetsAs(ctx, address, asConsumer, times)
	}
	return offsets, err
}

func (w *topicWriter) listOffsetsAs(ctx context.Context, address string, replica int32, times map[int32]int64) (map[int32]int64, error) {
	request := sarama.NewOffsetRequest(kafkaclient.Version)
	request.SetReplicaID(replica)
	for id, at := range times {
		request.AddBlock(w.name, id, at, 1)
	}
	var response *sarama.OffsetResponse
	err := w.broker.request(ctx, address, func(node *sarama.Broker) (err error) {
		response, err = node.GetAvailableOffsets(request)
		return err
	})
	if err != nil {
		return nil, err
	}
	offsets := map[int32]int64{}
	for id := range times {
		switch block := response.GetBlock(w.name, id); {
		case block == nil:
			return nil, sarama.ErrIncompleteResponse
		case block.Err != sarama.ErrNoError:
			return nil, kafkaclient.Explain(block.Err)
		default:
			offsets[id] = block.Offset
		}
	}
	return offsets, nil
}

// fetchTails fetches even an empty tail, so that a missing privilege is reported
// before a takeover needs it.
func (w *topicWriter) fetchTails(ctx context.Context, address string, queues []*queue) error {
	const (
		version    = 10 // from 11 on, a replica that has lost the leadership answers too
		fetchBytes = 1 << 20
		anyEpoch   = -1
	)
	for size, first := 0, true; len(queues) > 0; first = false {
		request := &sarama.FetchRequest{Version: version, MaxBytes: 4 * fetchBytes, SessionEpoch: -1}
		if !first {
			request.MinBytes, request.MaxWaitTime = 1, int32(min(w.broker.cfg.Timeout/4, 500*time.Millisecond).Milliseconds())
		}
		for _, q := range queues {
			request.AddBlock(w.name, q.partition.id, q.partition.scanned, fetchBytes, anyEpoch)
		}
		var response *sarama.FetchResponse
		err := w.broker.request(ctx, address, func(node *sarama.Broker) (err error) {
			response, err = node.Fetch(request)
			return err
		})
		if err != nil {
			return err
		}
		if len(response.Blocks) == 0 && response.ThrottleTime > 0 {
			continue // sarama delays the next request
		}
		advanced := false
		for _, q := range queues {
			before := q.partition.scanned
			n, err := w.scan(ctx, address, q.partition, response.GetBlock(w.name, q.partition.id))
			if err != nil {
				return fmt.Errorf("partition %d: %w", q.partition.id, err)
			}
			size, advanced = size+n, advanced || q.partition.scanned > before
		}
		queues = slices.DeleteFunc(queues, func(q *queue) bool {
			p := q.partition
			if size > maxTailBytes && !p.tail.hasAll(q.waiting) {
				p.skipTo(p.end)
			}
			return p.scanned >= p.end || size > maxTailBytes
		})
		if len(queues) == 0 || advanced || first {
			continue
		}
		p := queues[0].partition
		if response.GetBlock(w.name, p.id).HighWaterMarkOffset < p.end {
			return fmt.Errorf("partition %d: %w", p.id, errReplicating)
		}
		p.skipTo(p.end) // compaction has left nothing there
	}
	return nil
}

// scan adds what was fetched to the partition's tail, and returns about its size.
func (w *topicWriter) scan(ctx context.Context, address string, p *partitionWriter, block *sarama.FetchResponseBlock) (size int, err error) {
	switch {
	case block == nil:
		return 0, sarama.ErrIncompleteResponse
	case block.Err == sarama.ErrOffsetOutOfRange:
		starts, err := w.listOffsets(ctx, address, map[int32]int64{p.id: sarama.OffsetOldest})
		if err == nil && starts[p.id] <= p.scanned {
			err = block.Err
		}
		p.skipTo(starts[p.id])
		return 0, err
	case block.Err != sarama.ErrNoError:
		return 0, block.Err
	}
	lastSeq := w.producer.ledger.LastSeq.Load()
	for _, set := range block.RecordsSet {
		fetched := set.RecordBatch
		if fetched == nil {
			return 0, errors.New("its records are in a format older than Kafka 0.11, which has no headers")
		}
		if fetched.PartialTrailingRecord {
			break
		}
		for _, record := range fetched.Records {
			offset := fetched.FirstOffset + record.OffsetDelta
			if offset < p.scanned {
				continue
			}
			p.skipTo(offset)
			p.scanned, size = offset+1, size+len(record.Value)+40*len(record.Headers)+recordOverhead
			// A copy that someone made in a transaction may have been aborted.
			if id, ok := idOf(record); ok && id.seq <= lastSeq && !fetched.IsTransactional {
				p.tail.add(record, offset, false)
			}
		}
		p.skipTo(fetched.LastOffset() + 1)
	}
	return size, nil
}
