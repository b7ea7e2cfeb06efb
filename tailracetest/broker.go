package tailracetest

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/header"
)

// record is a message as the broker holds it.
type record struct {
	msg       *message.Message
	origin    broker.Origin
	given     bool // by the test, and not published by the service
	delivered bool
}

func (r *record) message(ctx context.Context) *message.Message {
	msg := r.msg.Copy()
	msg.Payload = bytes.Clone(msg.Payload)
	msg.SetContext(broker.WithOrigin(ctx, r.origin))
	return msg
}

// memoryBroker keeps what the forwarder sends, in one partition a topic, until the
// test has it delivered.
type memoryBroker struct {
	mu          sync.Mutex
	subscribers []*subscriber
	records     []*record
	offsets     map[string]int64 // by topic
	expected    map[string]int   // the ids of the test's events that are on their way
}

func newMemoryBroker() *memoryBroker {
	return &memoryBroker{offsets: map[string]int64{}, expected: map[string]int{}}
}

func (b *memoryBroker) PublishBatch(ctx context.Context, topic string, records []*broker.Record) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range records {
		msg := r.Message(context.WithoutCancel(ctx))
		msg.Payload = bytes.Clone(r.Payload)
		kept := b.newRecord(topic, bytes.Clone(r.Key), msg)
		if kept.given = b.expected[r.ID] > 0; kept.given {
			b.expected[r.ID]--
		}
		b.records = append(b.records, kept)
		r.Acked, r.Partition, r.Offset = true, 0, kept.origin.Offset
	}
	return nil
}

// newRecord gives msg the topic's next offset. The caller holds mu.
func (b *memoryBroker) newRecord(topic string, key []byte, msg *message.Message) *record {
	b.offsets[topic]++
	return &record{msg: msg, origin: broker.Origin{Topic: topic, Key: key, Offset: b.offsets[topic] - 1}}
}

// find returns the records that match, in the order in which they were published.
// The forwarder sends topics side by side, so their order of arrival would vary.
func (b *memoryBroker) find(match func(*record) bool) []*record {
	b.mu.Lock()
	defer b.mu.Unlock()
	found := slices.DeleteFunc(slices.Clone(b.records), func(r *record) bool { return !match(r) })
	slices.SortStableFunc(found, func(x, y *record) int {
		return cmp.Compare(x.msg.Metadata[header.Sequence], y.msg.Metadata[header.Sequence])
	})
	return found
}

func (b *memoryBroker) Subscriber(broker.Subscription) (message.Subscriber, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	sub := &subscriber{}
	b.subscribers = append(b.subscribers, sub)
	return sub, nil
}

func (*memoryBroker) CreateTopics(context.Context, ...broker.Topic) error { return nil }

func (*memoryBroker) Close() error { return nil }

func await(ctx context.Context, closed <-chan struct{}) error {
	select {
	case <-closed:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (b *memoryBroker) isRead(topic string) bool {
	return slices.ContainsFunc(b.subscribers, func(s *subscriber) bool { return s.topic == topic })
}

// deliver hands records over in order, to one handler at a time, and returns when
// all have been acknowledged or must wait. Neighbours on a topic can share a batch.
func (b *memoryBroker) deliver(ctx context.Context, records []*record) error {
	for len(records) > 0 {
		topic, n := records[0].origin.Topic, 0
		for ; n < len(records) && records[n].origin.Topic == topic; n++ {
			records[n].delivered = true
		}
		for _, s := range b.subscribers {
			if s.topic != topic {
				continue
			}
			if err := s.deliver(ctx, records[:n]); err != nil {
				return err
			}
		}
		records = records[n:]
	}
	return nil
}
