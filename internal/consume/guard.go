package consume

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/spans"
)

// Guard makes one attempt: after the gates, within the handler's timeout, in a span
// of its own, and with a panic turned into an error. It makes another after a pause
// that the error asked for, and a second step to store a call's result.
func (h *Handler) Guard(next message.HandlerFunc) message.HandlerFunc {
	return h.step(func(ctx context.Context, job *Job, msg *message.Message) ([]*message.Message, error) {
		if job.callsOutside() {
			// A repeat or a held message makes no call, so it need not wait at the gates.
			if due, err := h.isCallDue(ctx, job); !due {
				return nil, err
			}
		}
		for {
			wasCall := job.callsOutside()
			produced, err := h.gatedAttempt(ctx, job, next, msg)
			if pause, pauses := requestedPause(err); pauses {
				h.pause.throttle(ctx, h.harness.pauseFor(job.first(), pause), err)
				if job.storesResult() { // that step passes no pause gate, and would be repeated at once
					if _, err := h.pause.Acquire(job.open, job); err != nil {
						return nil, unavailable(err)
					}
				}
			} else if err != nil || !wasCall || !job.storesResult() {
				return produced, err
			}
		}
	})
}

func (h *Handler) gatedAttempt(ctx context.Context, job *Job, next message.HandlerFunc, msg *message.Message) ([]*message.Message, error) {
	release, err := h.passGates(job)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	job.attempts.call = errNotRun
	produced, err := h.attempt(ctx, job, next, msg)
	if err != nil && (errors.Is(err, errOvertaken) || isInfraError(ctx, job, err)) {
		if job.attempts.call != nil {
			job.attempts.call = errNotRun
		}
		release(job.attempts.call)
		return nil, err
	}
	release(job.attempts.call)
	if err == nil || waitsForSaga(err) {
		return produced, err
	}
	h.observe(Failed, len(job.Messages), time.Since(began))
	h.renewAfterFailure(ctx, job)
	_, pauses := requestedPause(err)
	if callFailed := job.attempts.call != nil && !errors.Is(job.attempts.call, errNotRun); callFailed && !pauses && !isPermanent(err) && h.breaker.isOpen() {
		// The provider is down, which is not the message's fault. A delay must be kept all the same.
		if _, delayed := requestedDelay(err); !delayed && job.first().row == nil {
			return nil, job.first().putOff()
		}
		job.attempts.excused = true
	}
	return nil, err
}

func (h *Handler) attempt(ctx context.Context, job *Job, next message.HandlerFunc, msg *message.Message) ([]*message.Message, error) {
	began := time.Now()
	ctx, span := h.consumer.spans.Process(ctx, h.spec.Name, workOf(job))
	ctx, cancel := context.WithDeadline(ctx, began.Add(h.spec.Settings.Timeout))
	defer cancel()
	produced, err := recovering(func() ([]*message.Message, error) { return job.pass(ctx, next, msg) })
	if deadline, _ := ctx.Deadline(); err != nil && !time.Now().Before(deadline) {
		err = fmt.Errorf("%w after %s: %w", errTimedOut, deadline.Sub(began).Round(time.Millisecond), err)
	}
	if waitsForSaga(err) {
		spans.End(span, nil)
	} else {
		spans.End(span, err)
	}
	return produced, err
}

// recovering turns a panic of fn into an error.
func recovering(fn func() ([]*message.Message, error)) (produced []*message.Message, err error) {
	defer func() {
		if value := recover(); value != nil {
			produced, err = nil, fmt.Errorf("panic: %v\n%s", value, debug.Stack())
		}
	}()
	if produced, err = fn(); err != nil {
		// An error's methods are the handler's code too, and those of a nil pointer panic.
		_, _ = err.Error(), isPermanent(err)
	}
	return produced, err
}

func workOf(job *Job) spans.Work {
	first := job.first()
	return spans.Work{Topic: first.Topic, Count: len(job.Messages), ID: first.original.UUID, Traces: func(yield func(string, string) bool) {
		for _, m := range job.Messages {
			if !yield(m.original.Metadata[header.Traceparent], m.original.Metadata[header.Tracestate]) {
				return
			}
		}
	}}
}
