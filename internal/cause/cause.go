// Package cause carries, in a context, why the current work is being done. It is
// how correlation, causation and trace get from a message to the events that
// its handler publishes.
package cause

import (
	"cmp"
	"context"

	"github.com/ThreeDotsLabs/watermill/message"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/text"
)

// Cause is the message being handled, if any, and the chain that it is part of.
type Cause struct {
	MessageID     string
	CorrelationID string
}

type key struct{}

// With returns a context that carries c.
func With(ctx context.Context, c Cause) context.Context { return context.WithValue(ctx, key{}, c) }

// From returns the cause in ctx, or the zero Cause.
func From(ctx context.Context) Cause {
	c, _ := ctx.Value(key{}).(Cause)
	return c
}

// Of returns a context for the handling of a message. A span that ctx already
// has is kept. Otherwise the message's own trace goes on.
func Of(ctx context.Context, id string, headers message.Metadata) context.Context {
	if headers[header.Traceparent] != "" && !trace.SpanContextFromContext(ctx).IsValid() {
		ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier(headers))
	}
	if event := headers[header.ID]; header.RowID(event) != event { // the inbox knows it by its row's id
		id = event
	}
	id = text.Identifier(id) // a variant of an id can be too long for an event
	return With(ctx, Cause{MessageID: id, CorrelationID: cmp.Or(text.Identifier(headers[header.CorrelationID]), id)})
}

// TraceHeaders returns the W3C headers for the span in ctx.
func TraceHeaders(ctx context.Context) (traceparent, tracestate string) {
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[header.Traceparent], carrier[header.Tracestate]
}
