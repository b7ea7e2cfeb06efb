// Package broker is what Tailrace asks of a message broker. Packages kafka and
// amqp provide it, and [Adapter] does for any Watermill publisher and subscriber.
//
// A service needs only [Topic], to declare its topics, and [OriginOf], for a
// message's key and offset. The rest is for a [Broker] of your own, which goes to
// app.WithBroker, or a [Publisher], which is all that package forwarder needs.
//
// The interfaces will gain no method. The structs can gain fields, whose zero
// values will keep their present meaning, so name the fields that you set.
package broker

import (
	"context"
	"maps"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/outbox"
)

// Broker is a connection to a broker. Making one connects to nothing, so a
// service starts while its broker is down.
type Broker interface {
	Publisher
	// Subscriber returns a subscriber for one handler. It waits for the broker
	// when that is down, gives each message an [Origin], and hands over each key's
	// messages in order. It may do so before earlier ones are acked, as far as its
	// memory allows. A message that is not acked comes again, with all that followed
	// it of its key. Its context ends when the subscriber gives it up.
	Subscriber(Subscription) (message.Subscriber, error)
	// CreateTopics creates those that are missing, and leaves the others alone.
	// Of two with one name, the first counts.
	CreateTopics(ctx context.Context, topics ...Topic) error
	// Close is called last, when the subscribers have been closed.
	Close() error
}

// Publisher sends records in batches.
type Publisher interface {
	// PublishBatch sends records to topic and sets the result of each. It sets
	// Acked only when the broker holds the record durably.
	//
	// A record must never reach the broker ahead of an earlier one with its key.
	// So after a record that is refused, the rest of its key stays unsent.
	//
	// An error means trouble that may pass, and the unsent records will come
	// again. Calls for different topics can overlap; calls for one never do. It
	// returns soon after ctx ends, and does not touch the records afterwards.
	PublishBatch(ctx context.Context, topic string, records []*Record) error
}

// Record is an event on its way to the broker.
type Record struct {
	ID string
	// Key is nil for an event with no order.
	Key []byte
	// Payload is nil for a tombstone.
	Payload []byte
	// Headers are the ones that Tailrace sets, and Metadata the event's own. Both
	// must be sent. [Record.Message] has them in one map.
	Headers  []Header
	Metadata message.Metadata

	// Acked is set when the broker holds the record, at Partition and Offset.
	// The forwarder presets those to -1, for a broker that has none.
	Acked     bool
	Partition int32
	Offset    int64
	// Refused is set when the broker will never take this record. The event then
	// fails, and holds its key until an operator acts, so an outage must not set it.
	Refused error
}

// Message returns r as a Watermill message, with its headers as metadata and its
// key as the metadata partition_key. A tombstone is a nil payload, which few
// publishers keep apart from an empty one.
func (r *Record) Message(ctx context.Context) *message.Message {
	msg := message.NewMessageWithContext(ctx, r.ID, r.Payload)
	maps.Copy(msg.Metadata, r.Metadata)
	for _, h := range r.Headers {
		msg.Metadata[string(h.Key)] = string(h.Value)
	}
	if r.Key != nil {
		msg.Metadata[outbox.MetadataAggregateID] = string(r.Key)
	}
	return msg
}

// Header is one header of a [Record]. Its bytes must not be changed.
type Header struct{ Key, Value []byte }

// Topic is a topic to create. Zero fields take the broker's defaults, but on Kafka
// at least 3 replicas and min.insync.replicas=2, where there are brokers enough.
type Topic struct {
	Name              string
	Partitions        int
	ReplicationFactor int
	// Config holds topic settings, such as "retention.ms".
	Config map[string]string
}

// Subscription is how one handler reads.
type Subscription struct {
	// Group is shared by the instances that divide the handler's work.
	Group string
	// Topic, if set, is the one that Subscribe will be given. A broker that keeps
	// nothing for a late reader can then make room before more is published.
	Topic string
	// Concurrency is how many messages of one partition, of different keys, can
	// be in work at once. Zero means one.
	Concurrency int
	// BatchSize is how many messages can share a transaction. Only those that are
	// handed over before the first is acked do.
	BatchSize int
	// Start is nil for a handler that starts from the oldest record.
	Start *Start
}

// Start is where a handler that skips the past begins, on one topic.
type Start struct {
	// At is the moment from which it takes records.
	At time.Time
	// Fix takes the offset in each partition that At appears to mean, and returns
	// the offsets to use: those of the first instance that ever called it. If it
	// is nil, each instance goes by the records' timestamps.
	Fix func(ctx context.Context, offsets map[int32]int64) (map[int32]int64, error)
}
