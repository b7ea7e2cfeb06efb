package app

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/cause"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/outbox"
)

// route is what a handler does with one type of event on one topic. It has
// either apply or handle.
type route struct {
	topic     string
	eventType string // "" for every type
	// apply takes one message or more, in the inbox's transaction.
	apply func(ctx context.Context, tx *Tx, messages []Envelope) error
	// handle takes one message, and returns those to publish.
	handle  message.HandlerFunc
	outside bool // handle runs with no transaction open
	batches bool // apply is worth calling with many
}

func (r *route) option() HandlerOption { return func(h *handler) { h.routes = append(h.routes, r) } }

// On has a handler call fn for each event of one kind. What fn writes in tx, the
// events that it publishes and the record of the message commit together, once.
//
// An error from fn has the message tried again; [middleware.Permanent] and
// [middleware.RetryAfter] say otherwise.
//
// A payload that does not decode is a dead letter. A record with no type header
// counts as this kind, if the handler takes no other from the topic.
func On[T any](kind outbox.Definition[T], fn func(ctx context.Context, tx *Tx, value T) error) HandlerOption {
	r := &route{topic: kind.Topic(), eventType: kind.Type()}
	r.apply = func(ctx context.Context, tx *Tx, messages []Envelope) error {
		for _, m := range messages {
			value, err := decode(kind, m.Message)
			if err != nil {
				return err
			}
			if err := fn(withEnvelope(cause.Of(ctx, m.ID, m.Message.Metadata), m), tx, value); err != nil {
				return err
			}
		}
		return nil
	}
	return r.option()
}

// OnBatch is [On] for many events in one transaction, which is several times as
// fast. A batch is whatever has arrived of this kind from one partition, up to
// [BatchSize], in order and without duplicates; nothing waits for one to fill.
// The slice is fn's own, to sort or change.
//
// When fn fails, the batch is rolled back and halved until the bad event stands
// alone. Only that one is parked.
func OnBatch[T any](kind outbox.Definition[T], fn func(ctx context.Context, tx *Tx, batch []Received[T]) error) HandlerOption {
	r := &route{topic: kind.Topic(), eventType: kind.Type(), batches: true}
	r.apply = func(ctx context.Context, tx *Tx, messages []Envelope) error {
		batch := make([]Received[T], len(messages))
		for i, m := range messages {
			value, err := decode(kind, m.Message)
			if err != nil {
				return err
			}
			batch[i] = Received[T]{m, value}
		}
		// A batch of one would have a cause, and hide a forgotten Received.Causes until
		// the service is under load.
		return fn(cause.With(ctx, cause.Cause{}), tx, batch)
	}
	return r.option()
}

// OnCall is [On] for work at an outside service. No transaction is open while fn
// runs; the message and the events that fn returns are recorded afterwards. A
// crash between the two calls fn again, so give the service the idempotency key,
// which is the message's id.
func OnCall[T any](kind outbox.Definition[T], fn func(ctx context.Context, idempotencyKey string, value T) ([]outbox.Event, error)) HandlerOption {
	r := &route{topic: kind.Topic(), eventType: kind.Type(), outside: true}
	r.handle = func(msg *message.Message) ([]*message.Message, error) {
		value, err := decode(kind, msg)
		if err != nil {
			return nil, err
		}
		ctx := msg.Context()
		events, err := fn(ctx, EnvelopeOf(ctx).ID, value)
		produced := make([]*message.Message, len(events))
		for i, e := range events {
			produced[i] = e.Message()
		}
		return produced, err
	}
	return r.option()
}

// OnMessage has a handler run a plain Watermill function for the messages of
// topic that its other routes do not take. [middleware.Tx] gives fn the inbox's
// transaction. The messages that it returns are stored in that transaction, for
// publishTopic unless they come from [outbox.Event.Message].
func OnMessage(topic, publishTopic string, fn message.HandlerFunc) HandlerOption {
	r := &route{topic: topic}
	r.handle = func(msg *message.Message) ([]*message.Message, error) {
		produced, err := fn(msg)
		for i, out := range produced {
			if outbox.FromMessage("", out).Topic == "" {
				produced[i] = outbox.FromMessage(publishTopic, out).Message()
			}
		}
		return produced, err
	}
	return r.option()
}

func decode[T any](kind outbox.Definition[T], msg *message.Message) (T, error) {
	value, err := kind.Decode(header.CloudEventOf(msg).Data)
	return value, middleware.Permanent(err)
}
