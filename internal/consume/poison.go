package consume

import (
	"context"
	"errors"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/text"
)

var errNotApplied = errors.New("a middleware acknowledged the parked message before it reached Dedup")

// PoisonQueue keeps a message that next fails on in the inbox, and acks it so that
// its partition moves on. A failed batch is halved until the bad message stands alone.
func (h *Handler) PoisonQueue(next message.HandlerFunc) message.HandlerFunc {
	return h.step(func(ctx context.Context, job *Job, msg *message.Message) ([]*message.Message, error) {
		if err := h.identify(ctx); err != nil {
			return nil, err
		}
		// Before anything is parked: the inbox does not ask again.
		kept, err := h.withoutStale(ctx, job.Messages, h.store.Inbox.ReadHorizon)
		if len(kept) == 0 {
			return nil, err
		}
		if job.spills {
			return nil, h.breaker.parkSpilled(ctx, kept)
		}
		if len(kept) < len(job.Messages) {
			job = job.part(kept)
		}
		q := &isolation{handler: h, ctx: ctx, next: next, msg: msg}
		err = h.withProbation(ctx, job, q.run)
		return q.produced, err
	})
}

// isolation is one job's way through PoisonQueue.
type isolation struct {
	handler *Handler
	ctx     context.Context
	next    message.HandlerFunc
	msg     *message.Message

	produced []*message.Message // only in a chain with no Dedup
	logged   bool
}

// run returns nil once each message has a row in the inbox.
func (q *isolation) run(job *Job) (err error) {
	h := q.handler
	// A parked message must not pass one of its key that has failed again.
	job = job.part(slices.DeleteFunc(slices.Clone(job.Messages), func(m *Message) bool { return !m.hold.valid() }))
	if len(job.Messages) == 0 {
		return nil
	}
	first := job.first()
	if first.row != nil && first.row.Crashes >= maxCrashes {
		return h.fail(q.ctx, job, Permanent(errKillsProcess))
	}

	q.produced, err = job.pass(q.ctx, q.next, q.msg)
	if err == nil && first.row != nil && !job.attempts.applied {
		err = errNotApplied
	}
	switch waiting, waits := errors.AsType[*sagaWait](err); {
	case err == nil:
		if first.wokeOthers.Load() {
			h.due.Send()
		}
		return nil
	case waits:
		return h.parkForSaga(q.ctx, first, waiting)
	case errors.Is(err, errOvertaken):
		for _, m := range job.Messages {
			m.hold.end()
		}
		return nil
	case isInfraError(q.ctx, job, err):
		return err
	}
	q.produced = nil
	if len(job.Messages) == 1 {
		return h.fail(q.ctx, job, err)
	}
	return q.split(job, err)
}

func (q *isolation) split(job *Job, cause error) error {
	h := q.handler
	if !q.logged {
		q.logged = true
		h.log.Warn("a batch has failed, and is tried again in halves", "messages", len(job.Messages), "error", text.Clip(cause.Error(), 500))
	}
	if errors.Is(cause, errTimedOut) && job.first().row == nil {
		// Each half could take a timeout too, so they run from the inbox, while the partition goes on.
		return h.parkHeld(q.ctx, job.Messages, h.parks.do)
	}
	// In order, so that the second half is held behind a bad message in the first.
	half := len(job.Messages) / 2
	if err := q.run(job.part(job.Messages[:half])); err != nil {
		return err
	}
	return q.run(job.part(job.Messages[half:]))
}
