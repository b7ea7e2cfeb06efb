package kafka

import (
	"bytes"
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/consume"
)

const (
	fetchVersion = 11
	longPoll     = 500 * time.Millisecond

	// A fetch is limited in compressed bytes. So each partition's limit follows what its
	// records have turned out to take in memory, towards wantedBytes. The first batch of
	// an answer comes whole, however large it is.
	wantedBytes     = 1 << 20
	firstFetchBytes = 64 << 10
	minFetchBytes   = 4 << 10
	maxFetchBytes   = 2 << 20
)

// read makes one fetch from a leader, and adds the records to the partitions' queues.
// It leaves each partition's trouble in its err. With a channel in idleUntil, it waits
// in the shared poll until there is news or the channel is closed.
func (s *session) read(
	ctx context.Context, address string, partitions []*claim, leaders map[int32]leader, maxWait time.Duration, idleUntil <-chan struct{},
) {
	f := fetch{topic: s.topic}
	var asked []*claim
	for _, p := range partitions {
		if p.located != leaders[p.id] {
			idleUntil = nil
			if p.err = s.locate(ctx, leaders[p.id], p); p.err != nil || p.void {
				continue
			}
			p.located = leaders[p.id]
			maxWait = 0 // so that its position is marked soon
		}
		var crossed bool
		if crossed, p.err = s.cross(ctx, p); !crossed {
			idleUntil = nil
			continue
		}
		asked, f.places = append(asked, p), append(f.places, place{partition: p.id, epoch: leaders[p.id].epoch, maxBytes: p.fetchBytes, offset: p.next})
	}
	if len(asked) == 0 {
		return
	}
	var response *sarama.FetchResponse
	var err error
	if idleUntil == nil {
		response, err = s.broker.fetchOwn(ctx, address, f, maxWait)
	} else if response, err = s.broker.fetchShared(ctx, address, f, idleUntil); response == nil && err == nil {
		return
	}
	hasNews := err != nil || f.hasNews(response)
	for _, p := range asked {
		if hasNews {
			p.lastNews = time.Now()
		}
		if p.err = err; err == nil {
			p.err = s.receive(p, response)
		}
	}
}

func (s *session) receive(p *claim, response *sarama.FetchResponse) error {
	block := response.GetBlock(s.topic, p.id)
	switch {
	case block == nil && response.ThrottleTime > 0: // over its quota; sarama delays the next request
		return nil
	case block == nil && hasRecords(response): // some brokers end an answer where it is full
		return nil
	case block == nil:
		return sarama.ErrIncompleteResponse
	case block.Err == sarama.ErrOffsetOutOfRange:
		p.located = leader{}
		return nil
	case block.Err != sarama.ErrNoError:
		return kafkaclient.Explain(block.Err)
	}
	found, next := p.untilBoundary(committedRecords(block, p.next))
	records := make([]consume.Record, len(found))
	for i, record := range found {
		// As slices of the answer, one slow message would keep all of it in memory.
		record.Value = bytes.Clone(record.Value)
		msg, _ := unmarshaler{}.Unmarshal(record) // it has no way to fail
		origin := consume.Origin{Topic: s.topic, TopicID: p.topicID, Key: bytes.Clone(record.Key), Partition: p.id, Offset: record.Offset, Time: record.Timestamp}
		msg.SetContext(consume.WithOrigin(s.work, s.ledger.Stamp(origin)))
		records[i].Message = msg
	}
	size := p.queue.Add(records...)
	isCutShort := len(block.RecordsSet) > 0 || block.Partial
	if size > 2*wantedBytes {
		p.fetchBytes = max(p.fetchBytes/2, minFetchBytes)
	} else if size < wantedBytes/2 && next < block.LastStableOffset && isCutShort {
		p.fetchBytes = min(p.fetchBytes*2, maxFetchBytes)
	}
	p.advance(block, next)
	return nil
}

func hasRecords(response *sarama.FetchResponse) bool {
	for _, blocks := range response.Blocks {
		for _, block := range blocks {
			if len(block.RecordsSet) > 0 {
				return true
			}
		}
	}
	return false
}

// committedRecords returns the block's records from an offset on, without the markers
// of transactions and the records of aborted ones, and the offset to fetch next.
func committedRecords(block *sarama.FetchResponseBlock, from int64) (records []*sarama.ConsumerMessage, next int64) {
	next = from
	add := func(offset int64, at time.Time, key, value []byte, headers []*sarama.RecordHeader) {
		if offset >= next {
			records, next = append(records, &sarama.ConsumerMessage{Offset: offset, Timestamp: at, Key: key, Value: value, Headers: headers}), offset+1
		}
	}
	aborts := slices.SortedFunc(slices.Values(block.AbortedTransactions), func(a, b *sarama.AbortedTransaction) int {
		return cmp.Compare(a.FirstOffset, b.FirstOffset)
	})
	aborting := map[int64]bool{} // by producer
	for _, set := range block.RecordsSet {
		batch := set.RecordBatch
		if batch == nil {
			addLegacy(set.MsgSet, add)
			continue
		}
		if batch.PartialTrailingRecord {
			break
		}
		for ; len(aborts) > 0 && aborts[0].FirstOffset <= batch.LastOffset(); aborts = aborts[1:] {
			aborting[aborts[0].ProducerID] = true
		}
		switch {
		case batch.Control:
			// A marker's key is its version and then its type, of which 0 is an abort.
			if key := batch.Records[0].Key; len(key) >= 4 && key[2] == 0 && key[3] == 0 {
				delete(aborting, batch.ProducerID)
			}
		case !batch.IsTransactional || !aborting[batch.ProducerID]:
			for _, r := range batch.Records {
				at := batch.FirstTimestamp.Add(r.TimestampDelta)
				if batch.LogAppendTime {
					at = batch.MaxTimestamp
				}
				add(batch.FirstOffset+r.OffsetDelta, at, r.Key, r.Value, r.Headers)
			}
		}
		next = max(next, batch.LastOffset()+1)
	}
	if len(block.RecordsSet) == 0 && !block.Partial {
		next = max(next, endOfEmptyBatches(block))
	}
	return records, next
}

// addLegacy reads the format from before Kafka 0.11, which an old topic can still have.
func addLegacy(set *sarama.MessageSet, add func(offset int64, at time.Time, key, value []byte, headers []*sarama.RecordHeader)) {
	for _, wrapper := range set.Messages {
		inner := wrapper.Messages()
		for _, m := range inner {
			offset := m.Offset
			if m.Msg.Version >= 1 { // offsets count from the start of the wrapper, which has the last one's
				offset += wrapper.Offset - inner[len(inner)-1].Offset
			}
			add(offset, m.Msg.Timestamp, m.Msg.Key, m.Msg.Value, nil)
		}
	}
}

// endOfEmptyBatches returns the offset after batches that compaction has emptied, or 0.
// sarama drops those and keeps the offset private. It cannot be guessed: a broker also
// answers with nothing when it is only slow, and a step forward would then lose a record.
func endOfEmptyBatches(block *sarama.FetchResponseBlock) int64 {
	if end := reflect.Indirect(reflect.ValueOf(block).Elem().FieldByName("recordsNextOffset")); end.CanInt() {
		return end.Int()
	}
	return 0
}
