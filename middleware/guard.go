package middleware

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	wmiddleware "github.com/ThreeDotsLabs/watermill/message/router/middleware"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/spans"
)

var errTimedOut = errors.New("timed out")

// Guard makes one attempt: bounded by the handler's timeout, in a span of its own,
// and with a panic turned into an error. Unlike Watermill's Timeout it leaves the
// message's context alone, so the next attempt does not start out expired.
func (in *Inbox) Guard(h message.HandlerFunc) message.HandlerFunc {
	attempt := wmiddleware.Recoverer(func(msg *message.Message) ([]*message.Message, error) {
		produced, err := h(msg)
		if err != nil {
			// An error's methods are the handler's code too, and those of a nil pointer panic.
			_, _ = err.Error(), permanent(err)
		}
		return produced, err
	})
	timeout := in.cfg.Handler.Timeout
	return func(msg *message.Message) ([]*message.Message, error) {
		began, work := time.Now(), workOf(msg)
		ctx, span := in.spans.Process(msg.Context(), in.handler.Name, work)
		ctx, cancel := context.WithDeadline(ctx, began.Add(timeout))
		defer cancel()
		deadline, _ := ctx.Deadline()

		produced, err := attempt(with(ctx, msg))
		if panicked, ok := errors.AsType[wmiddleware.RecoveredPanicError](err); ok {
			err = fmt.Errorf("panic: %v\n%s", panicked.V, panicked.Stacktrace)
		} else if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("%w after %s: %w", errTimedOut, deadline.Sub(began).Round(time.Millisecond), err)
		}
		spans.End(span, err)
		if err != nil && !blameless(msg, err) && !errors.Is(err, errOvertaken) {
			in.observe(OutcomeError, work.Count, time.Since(began))
		}
		return produced, err
	}
}

func workOf(msg *message.Message) spans.Work {
	members, _ := broker.BatchOf(msg)
	return spans.Work{Topic: broker.OriginOf(msg).Topic, Count: len(members), ID: members[0].UUID, Traces: func(yield func(string, string) bool) {
		for _, m := range members {
			if !yield(m.Metadata[header.Traceparent], m.Metadata[header.Tracestate]) {
				return
			}
		}
	}}
}
