package broker

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/consume"
)

// Origin is where a received message came from.
type Origin struct {
	Topic string
	// Key is empty for a message with no order.
	Key []byte
	// Partition and Offset are -1 on a broker that has none.
	Partition int32
	Offset    int64
}

// WithOrigin returns the context for a message that came from o.
func WithOrigin(ctx context.Context, o Origin) context.Context {
	return consume.WithOrigin(ctx, consume.Origin{Topic: o.Topic, Key: o.Key, Partition: o.Partition, Offset: o.Offset})
}

// OriginOf returns where msg came from. For a subscriber that is not one of
// Tailrace's, it takes what the router and watermill-kafka have recorded, and
// the key from the metadata where there is no other.
func OriginOf(msg *message.Message) Origin {
	o := consume.OriginOf(msg)
	return Origin{Topic: o.Topic, Key: o.Key, Partition: o.Partition, Offset: o.Offset}
}
