package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/IBM/sarama"
	wkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/text"
)

// maxBatchBytes keeps a record batch under Kafka's default max.message.bytes. A
// request has no bound here: the forwarder's batches are well below Kafka's 100 MiB.
const maxBatchBytes = 1_000_000

// PublishBatch implements [broker.Publisher].
//
// Invariant: a partition has one record batch in flight, and the next leaves
// only after its ack. A broker appends a batch whole or not at all, so no record
// can overtake another. sarama's own producers do not keep this under faults.
func (b *Broker) PublishBatch(ctx context.Context, topic string, records []*broker.Record) error {
	err := b.publish(ctx, topic, records)
	if err != nil {
		b.forgetRoute(topic)
	}
	return err
}

func (b *Broker) publish(ctx context.Context, topic string, records []*broker.Record) error {
	route, err := b.route(ctx, topic)
	if err != nil {
		return err
	}
	partitions, err := place(topic, records, int32(len(route.leaders)))
	if err != nil {
		return err
	}
	byLeader := map[string][]*partition{}
	for _, p := range partitions {
		byLeader[route.leaders[p.id]] = append(byLeader[route.leaders[p.id]], p)
	}
	var leaders errgroup.Group
	for address, led := range byLeader {
		leaders.Go(func() error { return b.sendAll(ctx, topic, address, led) })
	}
	return leaders.Wait()
}

// outgoing is a record and its form on the wire.
type outgoing struct {
	*broker.Record
	wire sarama.Record
	size int
}

// partition is the records that wait for one partition, in order.
type partition struct {
	id      int32
	waiting []*outgoing
	limit   int // most records in a batch; it halves to find a refused one
	sent    int // how many of waiting are in flight
}

// place marshals records and sorts them into partitions. Those with no key
// share one, chosen anew for each call.
func place(topic string, records []*broker.Record, count int32) (map[int32]*partition, error) {
	partitions := map[int32]*partition{}
	partitioner, keyless := sarama.NewMurmur2Partitioner(topic), rand.Int32N(count)
	all := make([]outgoing, len(records))
	msg := &message.Message{}
	var headers []*sarama.RecordHeader // of many records, to save allocations
	for i, r := range records {
		msg.UUID, msg.Payload, msg.Metadata = r.ID, r.Payload, r.Metadata
		marshaled, err := wkafka.DefaultMarshaler{}.Marshal(topic, msg)
		if err != nil {
			return nil, err
		}
		id := keyless
		if r.Key != nil {
			marshaled.Key = sarama.ByteEncoder(r.Key)
			if id, err = partitioner.Partition(marshaled, count); err != nil {
				return nil, err
			}
		}
		if need := len(marshaled.Headers) + len(r.Headers); cap(headers) < need {
			headers = make([]*sarama.RecordHeader, 0, need*min(len(records)-i, 128))
		}
		all[i].fill(r, marshaled.Headers, headers)
		headers = all[i].wire.Headers[len(all[i].wire.Headers):]
		if partitions[id] == nil {
			partitions[id] = &partition{id: id, limit: len(records)}
		}
		partitions[id].waiting = append(partitions[id].waiting, &all[i])
	}
	return partitions, nil
}

func (o *outgoing) fill(r *broker.Record, marshaled []sarama.RecordHeader, headers []*sarama.RecordHeader) {
	const recordOverhead, headerOverhead = 36, 6 // their varints at the longest
	for i := range marshaled {
		headers = append(headers, &marshaled[i])
	}
	for i := range r.Headers {
		headers = append(headers, (*sarama.RecordHeader)(&r.Headers[i]))
	}
	o.Record, o.wire = r, sarama.Record{Key: r.Key, Value: r.Payload, Headers: headers}
	o.size = recordOverhead + len(r.Key) + len(r.Payload)
	for _, h := range headers {
		o.size += headerOverhead + len(h.Key) + len(h.Value)
	}
}

// sendAll sends what waits for the partitions of one leader, a batch for each
// in every request. A partition that meets an error drops out; the others go on.
func (b *Broker) sendAll(ctx context.Context, topic, address string, partitions []*partition) (trouble error) {
	if address == "" {
		return fmt.Errorf("partition %d has no leader", partitions[0].id)
	}
	for len(partitions) > 0 {
		request := &sarama.ProduceRequest{
			Version:      8,
			RequiredAcks: sarama.WaitForAll,
			// Shorter than the socket's deadline, so that we hear the broker's reason.
			Timeout: int32(b.cfg.Timeout.Milliseconds() * 4 / 5),
		}
		for _, p := range partitions {
			request.AddBatch(topic, p.id, p.nextBatch(b.cfg.Compression))
		}
		var response *sarama.ProduceResponse
		err := b.request(ctx, address, func(node *sarama.Broker) (err error) {
			response, err = node.Produce(request)
			return err
		})
		if err != nil {
			return err
		}
		partitions = slices.DeleteFunc(partitions, func(p *partition) bool {
			if err := p.settle(response.GetBlock(topic, p.id)); err != nil {
				trouble = fmt.Errorf("partition %d: %w", p.id, err)
				return true
			}
			return len(p.waiting) == 0
		})
	}
	return trouble
}

func (p *partition) nextBatch(compression config.Compression) *sarama.RecordBatch {
	// The time of sending, not of the event: Kafka expires records by it, and
	// would delete at once what had waited out a long outage.
	now := time.Now().Truncate(time.Millisecond)
	batch := &sarama.RecordBatch{Version: 2, FirstTimestamp: now, MaxTimestamp: now, ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1}
	if compression == config.CompressionGzip {
		batch.Codec, batch.CompressionLevel = sarama.CompressionGZIP, sarama.CompressionLevelDefault
	}
	candidates := p.waiting[:min(p.limit, len(p.waiting))]
	batch.Records = make([]*sarama.Record, 0, len(candidates))
	size := 0
	for i, o := range candidates {
		if size += o.size; size > maxBatchBytes && i > 0 {
			break
		}
		o.wire.OffsetDelta = int64(i)
		batch.Records = append(batch.Records, &o.wire)
	}
	p.sent = len(batch.Records)
	batch.LastOffsetDelta = int32(p.sent - 1)
	return batch
}

// settle applies the broker's answer to the batch in flight.
func (p *partition) settle(answer *sarama.ProduceResponseBlock) error {
	switch {
	case answer == nil:
		return errors.New("the broker's answer leaves it out")
	case answer.Err == sarama.ErrNoError:
		for i, o := range p.waiting[:p.sent] {
			o.Acked, o.Partition, o.Offset = true, p.id, answer.Offset+int64(i)
		}
		p.waiting = p.waiting[p.sent:]
		p.limit = max(p.limit, p.sent+1+p.sent/4)
	case !refusal(answer.Err):
		return kafkaclient.Explain(answer.Err)
	case p.sent > 1:
		p.limit = p.sent / 2
	default:
		refused := p.waiting[0]
		refused.Refused = reason(answer)
		p.waiting = slices.DeleteFunc(p.waiting[1:], func(o *outgoing) bool {
			return refused.Key != nil && string(o.Key) == string(refused.Key)
		})
	}
	return nil
}

// reason explains the refusal of a batch of one, with the broker's own words if it
// has any. Kafka's give a record's sizes, and never its content.
func reason(answer *sarama.ProduceResponseBlock) error {
	words := answer.ErrorMessage
	if len(answer.RecordErrors) > 0 {
		words = cmp.Or(answer.RecordErrors[0].BatchIndexErrorMessage, words)
	}
	if words == nil || *words == "" {
		return kafkaclient.Explain(answer.Err)
	}
	return fmt.Errorf("%w (the broker says %q)", kafkaclient.Explain(answer.Err), text.Clip(*words, 300))
}
