package app

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/outbox"
)

func route(r consume.Route) HandlerOption {
	return func(h *handler) { h.spec.Routes = append(h.spec.Routes, &r) }
}

// On has a handler call fn for each event of one kind. What fn writes in tx, the
// events that it publishes and the record of the message commit together, once.
//
// An error from fn has the message tried again; [Permanent], [RetryAfter] and
// [PauseFor] say otherwise.
//
// A payload that does not decode is a dead letter. A record that names no type
// counts as this kind, if the handler takes no other from the topic.
func On[T any](kind outbox.Definition[T], fn func(ctx context.Context, tx *Tx, value T) error) HandlerOption {
	return func(h *handler) {
		route(consume.Route{Topic: kind.Topic(), Type: kind.Type(), Codec: codecOf(kind), Handle: func(d consume.Delivery) ([]*message.Message, error) {
			value, err := decode(kind, d)
			if err != nil {
				return nil, err
			}
			ctx := contextOf(d)
			return nil, fn(ctx, h.app.txOf(ctx), value)
		}})(h)
	}
}

// OnBatch is [On] for many events in one transaction, which is several times as
// fast. A batch is whatever has arrived of this kind from one partition, up to
// [BatchSize], in order and without duplicates; nothing waits for one to fill.
// The slice is fn's own, to sort or change.
//
// When fn fails, the batch is rolled back and halved until the bad event stands
// alone. Only that one is parked.
func OnBatch[T any](kind outbox.Definition[T], fn func(ctx context.Context, tx *Tx, batch []Received[T]) error) HandlerOption {
	return func(h *handler) {
		route(consume.Route{Topic: kind.Topic(), Type: kind.Type(), Codec: codecOf(kind), HandleBatch: func(ctx context.Context, deliveries []consume.Delivery) error {
			batch := make([]Received[T], len(deliveries))
			for i, d := range deliveries {
				value, err := decode(kind, d)
				if err != nil {
					return err
				}
				batch[i] = Received[T]{newEnvelope(d), value}
			}
			return fn(ctx, h.app.txOf(ctx), batch)
		}})(h)
	}
}

// OnCall is [On] for work at an outside service. No transaction is open while fn
// runs; the message and the events that fn returns are recorded afterwards. A
// crash between the two calls fn again, so give the service the idempotency key,
// which is the same each time, and differs for each message and handler.
func OnCall[T any](kind outbox.Definition[T], fn func(ctx context.Context, idempotencyKey string, value T) ([]outbox.Event, error)) HandlerOption {
	return route(consume.Route{Topic: kind.Topic(), Type: kind.Type(), Codec: codecOf(kind), Outside: true, Handle: func(d consume.Delivery) ([]*message.Message, error) {
		value, err := decode(kind, d)
		if err != nil {
			return nil, err
		}
		events, err := fn(contextOf(d), d.CallKey, value)
		produced := make([]*message.Message, len(events))
		for i, e := range events {
			produced[i] = e.Message()
		}
		return produced, err
	}})
}

// OnCallThen is [OnCall] for a call whose result is to be stored. No transaction is open
// while call runs. Its result goes to store, in the transaction that records the message.
//
// If only store fails, its quick attempts do not call again. Once the message has been
// parked, or after a crash, call runs again with the same idempotency key.
func OnCallThen[T, R any](kind outbox.Definition[T], call func(ctx context.Context, idempotencyKey string, value T) (R, error),
	store func(ctx context.Context, tx *Tx, value T, result R) error,
) HandlerOption {
	return func(h *handler) {
		route(consume.Route{Topic: kind.Topic(), Type: kind.Type(), Codec: codecOf(kind), Outside: true, Call: func(d consume.Delivery) (consume.StoreFunc, error) {
			value, err := decode(kind, d)
			if err != nil {
				return nil, err
			}
			result, err := call(contextOf(d), d.CallKey, value)
			if err != nil {
				return nil, err
			}
			return func(d consume.Delivery) error {
				ctx := contextOf(d)
				return store(ctx, h.app.txOf(ctx), value, result)
			}, nil
		}})(h)
	}
}

// OnMessage has a handler run a plain Watermill function for the messages of
// topic that its other routes do not take. [middleware.Tx] gives fn the inbox's
// transaction. The messages that it returns are stored in that transaction, for
// publishTopic unless they come from [outbox.Event.Message].
func OnMessage(topic, publishTopic string, fn message.HandlerFunc) HandlerOption {
	return route(consume.Route{Topic: topic, Handle: func(d consume.Delivery) ([]*message.Message, error) {
		d.Message.SetContext(contextOf(d))
		produced, err := fn(d.Message)
		for i, out := range produced {
			if outbox.FromMessage("", out).Topic == "" {
				produced[i] = outbox.FromMessage(publishTopic, out).Message()
			}
		}
		return produced, err
	}})
}
