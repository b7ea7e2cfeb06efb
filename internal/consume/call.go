package consume

import (
	"context"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// DedupAfter is Dedup for a call to an outside service: no transaction is open while
// next runs. The message, and those that next returns, are recorded afterwards. Its
// job is always of one message.
func (h *Handler) DedupAfter(next message.HandlerFunc) message.HandlerFunc {
	return h.step(func(ctx context.Context, job *Job, msg *message.Message) ([]*message.Message, error) {
		began, m := time.Now(), job.first()
		if due, err := h.isCallDue(ctx, job); !due {
			return nil, err
		}
		calling := *job
		calling.called = new(StoreFunc) // of this attempt, so that an abandoned one cannot set it later
		ctx, produced, err := h.invoke(ctx, &calling, next, msg)
		if job.attempts.call = err; err != nil {
			return nil, err
		}
		if m.store = *calling.called; m.store != nil {
			return nil, nil // Guard goes on to Dedup with it
		}
		var events store.PendingEvents
		if err := h.consumer.outbox.Publish(context.WithoutCancel(ctx), &events, h.eventsOf(m, produced)...); err != nil {
			return nil, err
		}
		recorded, err := h.recordCall(m, events.Rows)
		switch {
		case err != nil:
			return nil, err
		case recorded:
			h.applied(job, 1, began, len(produced) > 0)
		case m.row != nil:
			return nil, errOvertaken
		default:
			h.observe(Duplicate, 1, 0)
		}
		return nil, nil
	})
}

// check is the question whether a message is new and free to go, and its answer.
type check struct {
	message store.Candidate
	verdict store.Verdict
}

// isCallDue reports false for a repeat, and for a message that it has parked behind
// a failed one of its key. A parked message's hold vouches for it.
func (h *Handler) isCallDue(ctx context.Context, job *Job) (bool, error) {
	m := job.first()
	if m.ID == "" {
		return false, errNoID
	}
	if job.attempts.checked || m.row != nil {
		return true, nil
	}
	if err := h.identify(ctx); err != nil {
		return false, err
	}
	c := &check{message: h.candidateOf(m)}
	if err := h.checks.do(ctx, c); err != nil {
		return false, unavailable(err)
	}
	m.judged(c.message)
	if c.verdict != store.Duplicate {
		if kept, err := h.withoutStale(ctx, job.Messages, h.store.Inbox.ReadHorizon); len(kept) == 0 {
			return false, err
		}
	}
	switch c.verdict {
	case store.Duplicate:
		h.observe(Duplicate, 1, 0)
		return false, nil
	case store.Held:
		return false, h.parkHeld(ctx, job.Messages, h.parks.do)
	case store.Fresh:
		if m.reusesID {
			return false, errIDReused
		}
	}
	job.attempts.checked = true
	return true, nil
}

func (h *Handler) checkAll(ctx context.Context, handler int32, checks []*check) error {
	messages := make([]store.Candidate, len(checks))
	for i, c := range checks {
		messages[i] = c.message
	}
	verdicts, err := h.store.Inbox.Check(ctx, handler, messages)
	for i, verdict := range verdicts {
		checks[i].message, checks[i].verdict = messages[i], verdict
	}
	return err
}

// recordCall outlasts the attempt's timeout and an outage of the database, because
// giving up means making the call again.
func (h *Handler) recordCall(m *Message, events []*store.Event) (recorded bool, err error) {
	ctx, cancel := wait.Linger(m.ctx, grace)
	defer cancel()
	for failures := 1; ; failures++ {
		record := &store.Call{ID: m.given.id, Fingerprint: m.given.fingerprint, Label: m.label(), Parked: m.row != nil, Events: events}
		switch err := h.calls.do(ctx, record); {
		case err == nil:
			return record.Recorded, nil
		case store.Misconfigured(err):
			return false, unavailable(err)
		case !store.Transient(err):
			return false, err
		case !wait.Sleep(ctx, wait.Backoff(25*time.Millisecond, redeliveryPause, failures)):
			return false, unavailable(err)
		case failures == 3:
			h.log.Warn("cannot record an outside call yet", "message", m.ID, "error", err)
		}
	}
}
