package middleware

import (
	"context"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// maxQuickDelay is the longest that a message may ask its partition to wait.
const maxQuickDelay = time.Second

// Retry gives a failing message its quick attempts, with back-off and jitter. It
// stops early at a permanent error, and where the error asks for a long delay.
// A batch gets one attempt, since PoisonQueue takes a failed one apart.
//
// It stands in for Watermill's Retry, which skips every other step of its
// back-off when it is told which errors to retry.
func (in *Inbox) Retry(h message.HandlerFunc) message.HandlerFunc {
	policy := in.cfg.Handler.Retry
	return func(msg *message.Message) ([]*message.Message, error) {
		if _, isBatch := broker.BatchOf(msg); isBatch {
			return h(msg)
		}
		ctx := msg.Context()
		var failures store.Failures
		for attempt := 1; ; attempt++ {
			produced, err := h(msg)
			msg.SetContext(ctx) // Watermill's Timeout leaves its own, expired
			if err == nil || blameless(msg, err) {
				return produced, err
			}
			failures = failures.With(err)
			if permanent(err) || attempt >= min(policy.QuickAttempts, policy.MaxAttempts) || askedDelay(err) > maxQuickDelay {
				return nil, &retriedError{err, attempt, failures}
			}
			delay := max(wait.Backoff(policy.QuickDelay, policy.MaxDelay, attempt), askedDelay(err))
			if !wait.Sleep(ctx, delay) {
				return nil, &retriedError{err, attempt, failures}
			}
		}
	}
}

// blameless reports whether a failure says nothing of the message: the inbox is
// away, or the process is stopping or has lost the partition. A deadline that a
// middleware further out has set is the message's to keep.
//
// A batch that the inbox could not record in time may be too large for that, and
// would fail in the same way when it came back.
func blameless(msg *message.Message, err error) bool {
	const queryCanceled = "57014" // by statement_timeout
	_, isBatch := broker.BatchOf(msg)
	tooLarge := isBatch && (errors.Is(err, errTimedOut) || store.SQLState(err) == queryCanceled)
	return errors.Is(err, ErrUnavailable) && !tooLarge || errors.Is(msg.Context().Err(), context.Canceled)
}

// retriedError is the last error of several attempts, with the record of all.
type retriedError struct {
	error
	attempts int
	failures store.Failures
}

func (e *retriedError) Unwrap() error { return e.error }
