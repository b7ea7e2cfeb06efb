package app_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

// tracedShop publishes an event for each HTTP request. Its tests add a handler
// that answers with another.
type tracedShop struct {
	*watchedService
	kafka            *testenv.Broker
	placed, reserved outbox.Definition[string]
	recorder         *tracetest.SpanRecorder
	tracer           trace.Tracer
}

func newTracedShop(t *testing.T, withProvider bool) *tracedShop {
	s := &tracedShop{kafka: testenv.Kafka(t), recorder: tracetest.NewSpanRecorder()}
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(s.recorder))
	s.tracer = provider.Tracer("shop")
	cfg := config.Config{DatabaseURL: testenv.DatabaseURL(t), Kafka: config.Kafka{Brokers: s.kafka.Addrs}}
	if withProvider {
		cfg.TracerProvider = provider
	}
	s.watchedService = newWatchedService(t, cfg)
	s.placed = outbox.Define[string](s.kafka.Topic(t, 1), "Placed")
	s.reserved = outbox.Define[string](s.kafka.Topic(t, 1), "Reserved")
	return s
}

func (s *tracedShop) reserve(ctx context.Context, tx *app.Tx, order string) error {
	return tx.Publish(ctx, s.reserved.New(order))
}

// order serves one request as an instrumented server would, and returns its span.
func (s *tracedShop) order(t *testing.T, header http.Header) trace.SpanContext {
	request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/orders", nil)
	ctx := propagation.TraceContext{}.Extract(request.Context(), propagation.HeaderCarrier(header))
	ctx, span := s.tracer.Start(ctx, "POST /orders", trace.WithSpanKind(trace.SpanKindServer))
	defer span.End()
	require.NoError(t, s.InTx(ctx, func(tx *app.Tx) error { return tx.Publish(ctx, s.placed.New("order")) }))
	return span.SpanContext()
}

// span waits for a span with the name to end.
func (s *tracedShop) span(t *testing.T, name string) sdk.ReadOnlySpan {
	t.Helper()
	at := -1
	testenv.Eventually(t, "the span "+name, func() bool {
		at = slices.IndexFunc(s.recorder.Ended(), func(span sdk.ReadOnlySpan) bool { return span.Name() == name })
		return at >= 0
	})
	return s.recorder.Ended()[at]
}

func TestOneTraceRunsFromTheRequestToTheFollowUpEvent(t *testing.T) {
	t.Parallel()
	s := newTracedShop(t, true)
	s.Handle("stock", app.On(s.placed, s.reserve))
	s.Handle("mail", app.On(s.reserved, func(context.Context, *app.Tx, string) error { return nil }))
	running, _ := s.tracer.Start(t.Context(), "main") // it must capture no message
	s.start(running, t)

	cause := s.order(t, nil)
	traceID := cause.TraceID()
	for _, topic := range []string{s.placed.Topic(), s.reserved.Topic()} {
		create := s.span(t, "create "+topic)
		require.Equal(t, cause.SpanID(), create.Parent().SpanID(), create.Name())
		for _, name := range []string{"send " + topic, "process " + topic} {
			span := s.span(t, name)
			require.Equal(t, traceID, span.SpanContext().TraceID(), name)
			require.Equal(t, create.SpanContext().SpanID(), span.Parent().SpanID(), name)
			cause = span.SpanContext()
		}
	}
}

func TestABatchLinksToTheTraceOfEachRequestAndItsFollowUpsStayInThem(t *testing.T) {
	t.Parallel()
	s := newTracedShop(t, true)
	s.Handle("stock", app.OnBatch(s.placed, func(ctx context.Context, tx *app.Tx, batch []app.Received[string]) error {
		var events []outbox.Event
		for _, received := range batch {
			events = append(events, received.Causes(s.reserved.New(received.Value)))
		}
		return tx.Publish(ctx, events...)
	}))
	requests := []trace.TraceID{s.order(t, nil).TraceID(), s.order(t, nil).TraceID(), s.order(t, nil).TraceID()}
	s.start(t.Context(), t)

	for _, name := range []string{"send " + s.placed.Topic(), "process " + s.placed.Topic(), "send " + s.reserved.Topic()} {
		var linked []trace.TraceID
		// A subscriber may split what was sent together.
		testenv.Eventually(t, "three links from "+name, func() bool {
			linked = nil
			for _, span := range s.recorder.Ended() {
				for _, link := range span.Links() {
					if span.Name() == name {
						linked = append(linked, link.SpanContext.TraceID())
					}
				}
			}
			return len(linked) >= len(requests)
		})
		require.Equal(t, requests, linked, name)
	}
	require.False(t, s.span(t, "send "+s.placed.Topic()).Parent().IsValid(), "a batch belongs to no one request")
}

func TestTraceHeadersTravelWithNoProvider(t *testing.T) {
	t.Parallel()
	s := newTracedShop(t, false)
	s.Handle("stock", app.On(s.placed, s.reserve))
	s.start(t.Context(), t)

	const traceID = "4bf92f3577b34da6a3ce929d0e0e0001"
	request := s.order(t, http.Header{"Traceparent": {"00-" + traceID + "-00f067aa0ba90001-01"}, "Tracestate": {"shop=eu"}})

	for _, topic := range []string{s.placed.Topic(), s.reserved.Topic()} {
		headers := map[string]string{}
		for _, h := range s.kafka.Read(t, topic, 1)[0].Headers {
			headers[h.Key] = string(h.Value)
		}
		require.Equal(t, "00-"+traceID+"-"+request.SpanID().String()+"-01", headers["traceparent"])
		require.Equal(t, "shop=eu", headers["tracestate"])
	}
	require.Len(t, s.recorder.Ended(), 1, "only the request has a span")
}
