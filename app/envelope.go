package app

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/cause"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/outbox"
)

// Envelope is what is known of a message apart from its value.
type Envelope struct {
	// ID is the message's id in the inbox.
	ID    string
	Topic string
	// Type and Key are empty for a message that has none.
	Type string
	Key  string
	// Time is when the event was published, by its ce_time. It is zero if the
	// producer gave none.
	Time time.Time
	// Message has the headers and the payload as they came, and [broker.OriginOf]
	// gives its partition and offset.
	Message *message.Message
}

func newEnvelope(d consume.Delivery) Envelope {
	id, msg := d.ID, d.Message
	origin, event := broker.OriginOf(msg), d.Event
	published, _ := time.Parse(time.RFC3339Nano, event.Time)
	return Envelope{ID: id, Topic: origin.Topic, Type: event.Type, Key: string(origin.Key), Time: published, Message: msg}
}

type envelopeKey struct{}

// contextOf returns the context for d's function.
func contextOf(d consume.Delivery) context.Context {
	return context.WithValue(d.Message.Context(), envelopeKey{}, newEnvelope(d))
}

// EnvelopeOf returns the envelope of the message that ctx was given to handle. It
// is zero for any other context, and for that of [OnBatch], where each [Received]
// has its own.
func EnvelopeOf(ctx context.Context) Envelope {
	e, _ := ctx.Value(envelopeKey{}).(Envelope)
	return e
}

// Received is one message of a batch.
type Received[T any] struct {
	Envelope
	Value T
}

// Causes returns e with the correlation, causation and trace that follow from r.
// The context of a batch of several has no single cause.
func (r Received[T]) Causes(e outbox.Event) outbox.Event {
	ctx := cause.Of(context.Background(), r.ID, r.Message.Metadata)
	traceparent, _ := cause.TraceHeaders(ctx)
	return e.WithHeader(header.CausationID, cause.From(ctx).MessageID).
		WithHeader(header.CorrelationID, cause.From(ctx).CorrelationID).
		WithHeader(header.Traceparent, traceparent)
}
