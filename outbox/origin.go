package outbox

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/tailrace-go/tailrace/internal/cause"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/store"
)

// WithCorrelationID returns a context whose events carry id, as do all the
// events that follow from them. Without it a chain is named by its first event.
func WithCorrelationID(ctx context.Context, id string) context.Context {
	c := cause.From(ctx)
	c.CorrelationID = id
	return cause.With(ctx, c)
}

// origin is what the events of one call to Publish have in common.
type origin struct {
	service, correlationID, causationID string
	traceparent, tracestate             string
}

func originOf(ctx context.Context, service string) origin {
	c := cause.From(ctx)
	o := origin{service: service, correlationID: c.CorrelationID, causationID: c.MessageID}
	if trace.SpanContextFromContext(ctx).IsValid() {
		o.traceparent, o.tracestate = cause.TraceHeaders(ctx)
	}
	return o
}

func (o origin) trace(row *store.Event) {
	row.Traceparent = o.traceparent
	size := len(o.tracestate)
	for name, value := range row.Headers {
		size += len(name) + len(value)
	}
	// The state is optional, so it must not be why the broker refuses an event.
	if o.tracestate != "" && size <= maxHeadersBytes {
		if row.Headers == nil {
			row.Headers = store.Headers{}
		}
		row.Headers[header.Tracestate] = o.tracestate
	}
}
