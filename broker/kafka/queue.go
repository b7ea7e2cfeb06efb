package kafka

import (
	"cmp"
	"fmt"

	"github.com/IBM/sarama"
	wkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/text"
)

// queue is the records of one call that wait for one partition, in order.
type queue struct {
	partition *partitionWriter
	waiting   []*outgoing
	limit     int             // most records in a batch; it halves to find a refused one
	held      map[string]bool // the keys of refused records
}

// place marshals records and sorts them into partitions. A record with no key is
// placed by its id: a successor must look for it where it was first sent.
func (w *topicWriter) place(records []*broker.Record) (map[int32]*queue, error) {
	queues := map[int32]*queue{}
	partitioner := sarama.NewMurmur2Partitioner(w.name)
	all := make([]outgoing, len(records))
	msg := &message.Message{}
	var headers []*sarama.RecordHeader // of many records, to save allocations
	for i, r := range records {
		msg.UUID, msg.Payload, msg.Metadata = r.ID, r.Payload, r.Metadata
		marshaled, err := wkafka.DefaultMarshaler{}.Marshal(w.name, msg)
		if err != nil {
			return nil, err
		}
		if r.Key != nil {
			marshaled.Key = sarama.ByteEncoder(r.Key)
		} else {
			marshaled.Key = sarama.StringEncoder(r.ID)
		}
		id, err := partitioner.Partition(marshaled, int32(len(w.partitions)))
		if err != nil {
			return nil, err
		}
		if follows := w.partitions[id].follows; follows != nil {
			marshaled.Headers = append(marshaled.Headers, *follows)
		}
		if need := len(marshaled.Headers) + len(r.Headers); cap(headers) < need {
			headers = make([]*sarama.RecordHeader, 0, need*min(len(records)-i, 128))
		}
		all[i].fill(r, marshaled.Headers, headers)
		headers = all[i].wire.Headers[len(all[i].wire.Headers):]
		if queues[id] == nil {
			queues[id] = &queue{partition: w.partitions[id], limit: len(records)}
		}
		queues[id].waiting = append(queues[id].waiting, &all[i])
	}
	return queues, nil
}

// next returns the front of the queue, as much as one batch can have.
func (q *queue) next(maxBytes int) []*outgoing {
	if q.held != nil {
		q.dropRefused()
	}
	n, size := 0, batchOverhead
	for _, o := range q.waiting[:min(q.limit, len(q.waiting))] {
		if size += recordOverhead + o.size; o.verdict != nil || size > maxBytes && n > 0 {
			break
		}
		n++
	}
	return q.waiting[:n]
}

// dropRefused takes out the refused records, and the rest of their keys. A record
// counts as refused only once those ahead of it in its key have been acked:
// its failure would hold them too.
func (q *queue) dropRefused() {
	kept, ahead := q.waiting[:0], map[string]bool{}
	for _, o := range q.waiting {
		switch keyed := o.Key != nil; {
		case keyed && q.held[string(o.Key)]:
		case o.verdict != nil && (!keyed || !ahead[string(o.Key)]):
			if o.Refused = o.verdict; keyed {
				q.held[string(o.Key)] = true
			}
		default:
			if kept = append(kept, o); keyed {
				ahead[string(o.Key)] = true
			}
		}
	}
	q.waiting = kept
}

// acked says that the first n records are stored from an offset on.
func (q *queue) acked(n int, offset int64) {
	for i, o := range q.waiting[:n] {
		o.Acked, o.Partition, o.Offset = true, q.partition.id, offset+int64(i)
	}
	q.waiting = q.waiting[n:]
	q.limit = max(q.limit, n+1+n/4)
}

// refused applies the broker's refusal of the first n records. It tells as much as
// it can from one answer, since the good records wait for each round trip.
func (q *queue) refused(n int, answer *sarama.ProduceResponseBlock, uncompressed bool) {
	if q.held == nil {
		q.held = map[string]bool{}
	}
	named := false
	for _, e := range answer.RecordErrors {
		if answer.Err == sarama.ErrInvalidRecord && e.BatchIndex >= 0 && int(e.BatchIndex) < n {
			q.waiting[e.BatchIndex].verdict, named = reason(answer.Err, cmp.Or(e.BatchIndexErrorMessage, answer.ErrorMessage)), true
		}
	}
	switch {
	case named:
	case n > 1:
		q.limit = n / 2
	default:
		first := q.waiting[0]
		first.verdict = reason(answer.Err, answer.ErrorMessage)
		if answer.Err == sarama.ErrInvalidRecord || !uncompressed {
			return
		}
		// What is no smaller is too large as well.
		tooLarge := reason(answer.Err, nil)
		for _, o := range q.waiting[1:] {
			if o.size >= first.size {
				o.verdict = tooLarge
			}
		}
	}
}

// refusal reports whether the code is a verdict on the records themselves, which
// no retry can change. Every other code may pass, and is retried for ever.
//
// Some only look like one. INVALID_TIMESTAMP is about this machine's clock, and
// CORRUPT_MESSAGE about a checksum: it last meant a missing key in Kafka 2.3.
func refusal(code sarama.KError) bool {
	return code == sarama.ErrMessageSizeTooLarge || code == sarama.ErrMessageSetSizeTooLarge || code == sarama.ErrInvalidRecord
}

// reason explains a refusal, with the broker's own words if it has any. Kafka's
// give a record's sizes, and never its content.
func reason(code sarama.KError, words *string) error {
	if words == nil || *words == "" {
		return kafkaclient.Explain(code)
	}
	return fmt.Errorf("%w (the broker says %q)", kafkaclient.Explain(code), text.Clip(*words, 300))
}
