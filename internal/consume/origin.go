package consume

import (
	"context"
	"reflect"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/outbox"
)

// Origin is where a message came from. Partition and Offset are -1 on a broker
// that has none.
type Origin struct {
	Topic     string
	Key       []byte
	Partition int32
	Offset    int64
	// TopicID tells a topic from a deleted one of its name. It is "" where the broker
	// gives none, and for a message from the inbox.
	TopicID string
	// Time is the broker's timestamp, where it gives one.
	Time time.Time

	ledger *Ledger // nil unless a stored position covers the message
}

type originKey struct{}

// WithOrigin returns the context for a message that came from o.
func WithOrigin(ctx context.Context, o Origin) context.Context {
	return context.WithValue(ctx, originKey{}, o)
}

// OriginOf returns where msg came from. For a subscriber that is not one of
// Tailrace's, it uses what the router and watermill-kafka have recorded, and
// otherwise takes the key from the metadata.
func OriginOf(msg *message.Message) Origin {
	ctx := msg.Context()
	if known, ok := ctx.Value(originKey{}).(Origin); ok {
		return known
	}
	o := Origin{Topic: message.SubscribeTopicFromCtx(ctx), Key: []byte(msg.Metadata[outbox.MetadataAggregateID]), Partition: -1, Offset: -1}
	readKafkaContext(ctx, &o)
	return o
}

// readKafkaContext finds the key, partition and offset that watermill-kafka's
// subscriber put in ctx. Its accessors would link sarama and Kerberos into every
// program that uses this package, and its context keys are private, so this walks
// the chain of contexts. Each of the three values has a type of its own.
func readKafkaContext(ctx context.Context, o *Origin) {
	for link := reflect.Indirect(reflect.ValueOf(ctx)); link.Kind() == reflect.Struct; link = parentOf(link) {
		key, value := link.FieldByName("key"), link.FieldByName("val")
		if key.Kind() != reflect.Interface || value.Kind() != reflect.Interface ||
			!strings.HasPrefix(key.Elem().Type().PkgPath(), "github.com/ThreeDotsLabs/watermill-kafka") {
			continue
		}
		switch value = value.Elem(); value.Kind() {
		case reflect.Slice:
			o.Key = value.Bytes()
		case reflect.Int64:
			o.Offset = value.Int()
		case reflect.Int32:
			o.Partition = int32(value.Int())
			return // it is set first; what lies beyond belongs to an earlier message
		}
	}
}

// parentOf returns the context that link was derived from, or the zero Value.
func parentOf(link reflect.Value) reflect.Value {
	for field, value := range link.Fields() {
		switch {
		case field.Type == reflect.TypeFor[context.Context]():
			return reflect.Indirect(value.Elem())
		case field.Anonymous && value.Kind() == reflect.Struct:
			return value
		}
	}
	return reflect.Value{}
}
