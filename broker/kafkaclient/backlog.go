package kafkaclient

import (
	"context"
	"time"

	"github.com/IBM/sarama"
)

// A consumer is never given the marker that ends a transaction, an aborted record,
// or an offset that compaction has emptied. At the end of a partition it commits
// no offset past them, so they would count as lag for ever.

// lookTime bounds the reading that one count of the lag does.
const lookTime = time.Second

// place is where a group reads.
type place struct {
	group, topic string
	partition    int32
}

// backlog counts the records in span that a consumer will be given. It reads up to
// the first of them, whose time it returns, until the deadline. What it has not read counts as records.
func (c *Client) backlog(ctx context.Context, client sarama.Client, at place, span Span, deadline time.Time) (int64, time.Time) {
	// An aborted transaction can be of any size, so each look goes on from the last.
	empty := Span{First: span.First, End: span.First}
	if known, ok := c.emptySpans.Load(at); ok && known.(Span).First == span.First && known.(Span).End <= span.End {
		empty = known.(Span)
	}
	leader, err := client.Leader(at.topic, at.partition)
	if err != nil {
		return span.End - empty.End, time.Time{}
	}
	defer context.AfterFunc(ctx, func() { _ = leader.Close() })()
	for bytes := int32(16 << 10); empty.End < span.End && time.Now().Before(deadline); bytes = 4 << 20 {
		records, next, first := countCommitted(leader, at, Span{First: empty.End, End: span.End}, bytes)
		if records > 0 || next == empty.End {
			return records + span.End - next, first
		}
		empty.End = next
		c.emptySpans.Store(at, empty)
	}
	return span.End - empty.End, time.Time{}
}

// countCommitted makes one fetch, and counts the committed records from the start
// of span up to next. An error or an open transaction leaves next at the start.
func countCommitted(leader *sarama.Broker, at place, span Span, bytes int32) (records, next int64, first time.Time) {
	const version, anyEpoch = 11, -1
	request := &sarama.FetchRequest{Version: version, MaxBytes: sarama.MaxResponseSize, SessionEpoch: -1, Isolation: sarama.ReadCommitted}
	request.AddBlock(at.topic, at.partition, span.First, bytes, anyEpoch)
	response, err := leader.Fetch(request)
	if err != nil {
		return 0, span.First, first
	}
	block := response.GetBlock(at.topic, at.partition)
	if block == nil || block.Err != sarama.ErrNoError {
		return 0, span.First, first
	}
	next = span.First
	lastMarker := map[int64]int64{} // by producer
	for _, set := range block.RecordsSet {
		batch := set.RecordBatch
		if batch == nil || batch.PartialTrailingRecord {
			break
		}
		next = max(next, min(batch.LastOffset()+1, span.End))
		if batch.Control {
			lastMarker[batch.ProducerID] = batch.FirstOffset
		}
		if batch.Control || aborted(batch, block.AbortedTransactions, lastMarker) {
			continue
		}
		for _, record := range batch.Records {
			if offset := batch.FirstOffset + record.OffsetDelta; offset >= span.First && offset < span.End {
				if records++; records == 1 {
					first = batch.FirstTimestamp.Add(record.TimestampDelta)
				}
			}
		}
	}
	return records, next, first
}

// aborted reports whether batch lies between the start of an aborted transaction
// and its producer's next marker.
func aborted(batch *sarama.RecordBatch, transactions []*sarama.AbortedTransaction, lastMarker map[int64]int64) bool {
	marker, marked := lastMarker[batch.ProducerID]
	for _, t := range transactions {
		if t.ProducerID == batch.ProducerID && t.FirstOffset <= batch.LastOffset() && (!marked || marker < t.FirstOffset) {
			return batch.IsTransactional
		}
	}
	return false
}
