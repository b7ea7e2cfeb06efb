package consume

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/outbox"
)

var (
	// ErrPermanent marks a failure that no retry can fix.
	ErrPermanent = errors.New("permanent")
	// ErrUnavailable marks a failure of the inbox itself, as when the database is
	// down. It costs no attempt: the job is delivered again.
	ErrUnavailable = errors.New("the inbox is unavailable")

	errNoID      = Permanent(errors.New("the message has no id to deduplicate by: give the handler an id function"))
	errNacked    = errors.New("the handler nacked the message")
	errTimedOut  = errors.New("timed out")
	errOvertaken = errors.New("another worker or an operator has dealt with the parked message")
	errStopping  = unavailable(context.Canceled) // the router does not log this one
)

// Permanent marks err so that its message becomes a dead letter at once.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrPermanent, err)
}

// PermanentUnlessRetried is [Permanent] for an error that asks for no retry and no pause.
func PermanentUnlessRetried(err error) error {
	_, pauses := requestedPause(err)
	if _, retried := requestedDelay(err); retried || pauses {
		return err
	}
	return Permanent(err)
}

// RetryAfter marks err so that the next attempt comes no sooner than delay.
func RetryAfter(err error, delay time.Duration) error {
	if err == nil {
		return nil
	}
	return &retryAfterError{err, delay}
}

type retryAfterError struct {
	error
	delay time.Duration
}

func (e *retryAfterError) Unwrap() error { return e.error }

func requestedDelay(err error) (time.Duration, bool) {
	if requested, ok := errors.AsType[*retryAfterError](err); ok {
		return requested.delay, true
	}
	return 0, false
}

// isPermanent includes an event that the outbox refused, unless its codec asked for a retry.
func isPermanent(err error) bool {
	_, retried := requestedDelay(err)
	return errors.Is(err, ErrPermanent) || errors.Is(err, outbox.ErrRefused) && !retried
}

func unavailable(err error) error {
	if err == nil {
		return nil
	}
	if store.EraEnded(err) { // expected, so the router need not log it
		err = context.Canceled
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, err)
}

// isInfraError reports whether a failure says nothing about the job's messages: the
// inbox is unavailable, or the process is stopping or has lost the partition. A
// deadline that an outer middleware has set does count against the message.
//
// So does the timeout of a batch's inbox rows: the batch may be too large, and would
// fail in the same way when it came back.
func isInfraError(ctx context.Context, job *Job, err error) bool {
	const queryCanceled = "57014" // by statement_timeout
	tooLarge := len(job.Messages) > 1 && (errors.Is(err, errTimedOut) || store.SQLState(err) == queryCanceled)
	return errors.Is(err, ErrUnavailable) && !tooLarge || errors.Is(ctx.Err(), context.Canceled)
}
