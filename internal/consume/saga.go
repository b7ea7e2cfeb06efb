package consume

import (
	"context"
	"errors"

	"github.com/tailrace-go/tailrace/internal/store"
)

// SagaTurn is one attempt at a saga's message.
type SagaTurn struct {
	Key     store.SagaKey
	message *Message
}

// SagaTurnOf returns the turn of the saga with id, for the message of ctx. A saga has no batches.
func SagaTurnOf(ctx context.Context, id string) SagaTurn {
	job := jobFrom(ctx)
	return SagaTurn{store.SagaKey{Handler: job.handler.id.Load(), ID: id}, job.first()}
}

// HasWaited reports whether the message comes from the saga's lane, where it was the first.
func (t SagaTurn) HasWaited() bool { return t.message.row != nil && t.message.row.Lane == t.Key.Lane() }

// Wait marks reason so that the message joins the saga's lane, at no cost in attempts.
func (t SagaTurn) Wait(reason error) error { return &sagaWait{reason, t.Key} }

// Woke has the handler look for parked messages as soon as this one has committed.
func (t SagaTurn) Woke() { t.message.wokeOthers.Store(true) }

type sagaWait struct {
	error
	key store.SagaKey
}

func waitsForSaga(err error) bool {
	_, waits := errors.AsType[*sagaWait](err)
	return waits
}

// parkForSaga is fail for a message that has to wait. Its row keeps the reason among its errors.
func (h *Handler) parkForSaga(ctx context.Context, m *Message, waiting *sagaWait) error {
	p := &store.Parking{Parked: h.rowOf(m), Hold: m.hold.fence(), Era: m.era()}
	if n := len(p.Errors); n == 0 || p.Errors[n-1].Error != waiting.Error() {
		p.Errors = p.Errors.With(waiting)
	}
	p.Crashes = 0
	if err := h.bookkeeping.acquire(ctx); err != nil {
		return unavailable(err)
	}
	defer h.bookkeeping.release()
	if err := h.store.Inbox.ParkForSaga(ctx, waiting.key, p); err != nil {
		return unavailable(err)
	}
	m.hold.end()
	if p.Stored {
		h.observe(Held, 1, 0)
	}
	h.due.Send()
	return nil
}
