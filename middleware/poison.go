package middleware

import (
	"context"
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// PoisonQueue keeps a message that h fails on in the inbox, whole and with its
// errors, and acks it so that its partition moves on. The message is parked for
// [Inbox.Drain], or is a dead letter if it has no attempts left.
//
// A failed batch is halved until the bad message stands alone. A message that
// keeps killing its process is parked before it can do so again.
func (in *Inbox) PoisonQueue(h message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		if _, proven := in.proven.Load(streamOf(msg)); proven {
			return in.isolate(h, msg)
		}
		return in.onProbation(h, msg)
	}
}

// halfKey marks the context of a part of a batch whose failure has been logged.
type halfKey struct{}

// isolate handles msg, and parks what fails of it.
func (in *Inbox) isolate(h message.HandlerFunc, msg *message.Message) ([]*message.Message, error) {
	ctx := msg.Context()
	members, isBatch := broker.BatchOf(msg)
	if isBatch && len(members) == 1 {
		return in.isolate(h, alone(msg, members[0]))
	}
	produced, err := h(with(ctx, msg))
	if err == nil || blameless(msg, err) {
		return produced, err
	}
	if !isBatch {
		return nil, in.park(msg, err, 0)
	}
	if ctx.Value(halfKey{}) == nil {
		in.log.Warn("a batch has failed, and is tried again in halves", "messages", len(members), "error", text.Clip(err.Error(), 500))
		ctx = context.WithValue(ctx, halfKey{}, true)
	}
	// In order, so that Dedup holds the second half's messages behind a bad one
	// in the first.
	half := len(members) / 2
	if _, err := in.isolate(h, broker.NewBatch(ctx, members[:half])); err != nil {
		return nil, err
	}
	return in.isolate(h, broker.NewBatch(ctx, members[half:]))
}

// alone returns a member of batch as a message in its own right.
func alone(batch, member *message.Message) *message.Message {
	return with(broker.WithOrigin(batch.Context(), broker.OriginOf(member)), member)
}

func (in *Inbox) park(msg *message.Message, cause error, crashes int) error {
	ctx := msg.Context()
	if errors.Is(ctx.Err(), context.DeadlineExceeded) { // set by a middleware further out
		ctx = context.WithoutCancel(ctx)
	}
	handler, err := in.handlerID(ctx)
	if err != nil {
		return err
	}
	row := in.receive(handler, []*message.Message{msg})[0].row()
	row.Attempts, row.Errors, row.Crashes = 1, store.Failures{}.With(cause), crashes
	if retried, ok := errors.AsType[*retriedError](cause); ok {
		row.Attempts, row.Errors = retried.attempts, retried.failures
	}
	next := in.next(row, cause)
	parked, err := in.store.Inbox.Park(ctx, handler, next, row)
	if err != nil {
		return unavailable(err)
	}
	if parked > 0 {
		in.announce(row, next)
		in.parked.Send()
	}
	return nil
}

// next decides what follows the failure of row's latest attempt.
func (in *Inbox) next(row *store.Parked, cause error) store.Next {
	policy := in.cfg.Handler.Retry
	if permanent(cause) || row.Attempts >= policy.MaxAttempts {
		return store.Next{Dead: true, Copy: in.deadLetterCopy(row, cause)}
	}
	round := max(row.Attempts-policy.QuickAttempts+1, 1)
	return store.Next{Delay: max(wait.Backoff(policy.Delay, policy.MaxDelay, round), askedDelay(cause))}
}

func (in *Inbox) announce(row *store.Parked, next store.Next) {
	log := in.log.With("message", row.ID, "topic", row.Topic, "attempts", row.Attempts, "error", row.Errors[len(row.Errors)-1].Error)
	if next.Dead {
		in.observe(OutcomeDead, 1, 0)
		log.Error("a message is a dead letter; replay or discard it")
	} else {
		in.observe(OutcomeParked, 1, 0)
		log.Warn("a message is parked", "retry_in", next.Delay)
	}
}
