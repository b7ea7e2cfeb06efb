package broker

import (
	"context"

	wkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/outbox"
)

// Origin is where a received message came from.
type Origin struct {
	Topic string
	// Key is empty for a message with no order.
	Key []byte
	// Partition and Offset are -1 on a broker that has none.
	Partition int32
	Offset    int64
	// Worker tells apart the lines of work that share a partition, each of
	// which has one message or batch in work. See [Subscription.Concurrency].
	Worker int
}

// originKey leads to an Origin or to a batch's messages, whichever is nearer, so
// that one message's context can be made from its batch's.
type originKey struct{}

// WithOrigin returns the context for a message that came from o.
func WithOrigin(ctx context.Context, o Origin) context.Context {
	return context.WithValue(ctx, originKey{}, o)
}

// OriginOf returns where msg came from. For a subscriber that is not one of
// Tailrace's, it takes what the router and watermill-kafka have recorded, and
// the key from the metadata where there is no other.
func OriginOf(msg *message.Message) Origin {
	ctx := msg.Context()
	switch known := ctx.Value(originKey{}).(type) {
	case Origin:
		return known
	case []*message.Message:
		return OriginOf(known[0])
	}
	o := Origin{Topic: message.SubscribeTopicFromCtx(ctx), Partition: -1, Offset: -1}
	var fromKafka bool
	if o.Key, fromKafka = wkafka.MessageKeyFromCtx(ctx); fromKafka {
		o.Partition, _ = wkafka.MessagePartitionFromCtx(ctx)
		o.Offset, _ = wkafka.MessagePartitionOffsetFromCtx(ctx)
	} else {
		o.Key = []byte(msg.Metadata[outbox.MetadataAggregateID])
	}
	return o
}

// NewBatch returns one message that stands for one or more, in their order. To
// acknowledge it is to acknowledge them all.
func NewBatch(ctx context.Context, messages []*message.Message) *message.Message {
	batch := message.NewMessage("batch", nil)
	batch.SetContext(context.WithValue(ctx, originKey{}, messages))
	return batch
}

// BatchOf returns the messages that msg stands for, and whether it is a batch.
// A message that is not one stands for itself.
func BatchOf(msg *message.Message) ([]*message.Message, bool) {
	if messages, ok := msg.Context().Value(originKey{}).([]*message.Message); ok {
		return messages, true
	}
	return []*message.Message{msg}, false
}
