package forwarder

import (
	"context"
	"time"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/observe"
	"github.com/tailrace-go/tailrace/internal/spans"
	"github.com/tailrace-go/tailrace/internal/store"
)

// Send is the outcome of one attempt to send a batch: its Topic, the Latencies from
// publish to ack of the events that were acked, how many were Refused for good, and
// the Err that kept the rest back.
type Send = observe.Send

// WithObserver has fn called after each send, for the metrics of a forwarder that runs
// without an App. It is called from several goroutines, and the topic waits while it runs.
func WithObserver(fn func(Send)) Option { return func(o *options) { o.observer = fn } }

// observedSend is relay.send, with a span around it and the observer after it.
func (t *term) observedSend(ctx context.Context, relay *relay, topic string, batch []*store.Event) ([]*broker.Record, error) {
	ctx, span := t.spans.Send(ctx, spans.Work{Topic: topic, Count: len(batch), ID: batch[0].ID, Traces: func(yield func(string, string) bool) {
		for _, e := range batch {
			if !yield(e.Traceparent, e.Headers[header.Tracestate]) {
				return
			}
		}
	}})
	records, err := relay.send(ctx, topic, toRecords(batch))
	spans.End(span, err)
	if t.opts.observer == nil {
		return records, err
	}
	send, now := observe.Send{Topic: topic, Latencies: make([]time.Duration, 0, len(records)), Err: err}, time.Now()
	for i, record := range records {
		if record.Acked {
			send.Latencies = append(send.Latencies, max(now.Sub(batch[i].CreatedAt), 0)) // the clocks differ
		} else if record.Refused != nil {
			send.Refused++
		}
	}
	t.opts.observer(send)
	return records, err
}
