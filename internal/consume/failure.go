package consume

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const deadLetterLog = "a message is a dead letter; replay or discard it"

// attempts is what has happened in one delivery of a job. It is forgotten unless
// fail records it, so an outage of the database costs no attempt.
type attempts struct {
	failures store.Failures
	failed   int
	checked  bool // an outside call is known to be due
	applied  bool
	call     error // the result of the latest outside call
	excused  bool  // they failed while the breaker was open, and do not count
}

func (a *attempts) add(err error) { a.failed, a.failures = a.failed+1, a.failures.With(err) }

// failedBefore counts the attempts that m had when it was taken from the inbox.
func (m *Message) failedBefore() int {
	if m.row == nil {
		return 0
	}
	return m.row.Attempts
}

// fail is the one way in which a failure is recorded. The job's message is parked
// until its next attempt, or becomes a dead letter.
func (h *Handler) fail(ctx context.Context, job *Job, cause error) error {
	if errors.Is(ctx.Err(), context.DeadlineExceeded) { // set by an outer middleware
		ctx = context.WithoutCancel(ctx)
	}
	if job.attempts.failed == 0 { // Retry did not see it
		job.attempts.add(cause)
	}
	m, policy := job.first(), h.spec.Settings.Retry
	p := &store.Parking{Parked: h.rowOf(m), Hold: m.hold.fence(), Era: m.era()}
	if p.Errors = p.Errors.Join(job.attempts.failures); !job.attempts.excused {
		p.Attempts += job.attempts.failed
	}
	if p.Crashes = 0; errors.Is(cause, errKillsProcess) {
		p.Crashes = maxCrashes - 1
	}
	if p.Dead = isPermanent(cause) || p.Attempts >= policy.MaxAttempts && !job.attempts.excused; p.Dead {
		p.Copy = h.deadLetterCopy(&p.Parked)
	} else {
		requested, _ := requestedDelay(cause)
		p.Delay = max(wait.Backoff(policy.Delay, policy.MaxDelay, max(p.Attempts-policy.QuickAttempts+1, 1)), requested)
	}
	if err := h.parks.do(ctx, p); err != nil {
		return unavailable(err)
	}
	m.hold.end()
	if !p.Stored {
		return nil
	}
	log := h.log.With("message", p.ID, "topic", p.Topic, "attempts", p.Attempts, "error", p.Errors[len(p.Errors)-1].Error)
	if p.Dead {
		h.observe(Dead, 1, 0)
		log.Error(deadLetterLog)
	} else {
		h.observe(Parked, 1, 0)
		log.Warn("a message is parked", "retry_in", p.Delay)
		h.consumer.poll.Send()
	}
	return nil
}

// parkHeld stores messages that have not failed, each due as soon as its key lets it.
func (h *Handler) parkHeld(ctx context.Context, messages []*Message, park func(context.Context, ...*store.Parking) error) error {
	// In order and a few at a time, so that each statement fits its deadline.
	for some := range slices.Chunk(messages, 100) {
		rows := make([]*store.Parking, len(some))
		for i, m := range some {
			rows[i] = &store.Parking{Parked: h.rowOf(m), Era: m.era()}
			if row := rows[i]; m.reusesID {
				row.Dead, row.Errors = true, row.Errors.With(errIDReused)
				row.Copy = h.deadLetterCopy(&row.Parked)
			}
		}
		if err := park(ctx, rows...); err != nil {
			return unavailable(err)
		}
		for _, row := range rows {
			if row.Dead && row.Stored {
				h.observe(Dead, 1, 0)
				h.log.Error(deadLetterLog, "message", row.ID, "topic", row.Topic, "error", errIDReused)
			} else {
				h.observe(Held, 1, 0)
			}
		}
		h.consumer.poll.Send()
	}
	return nil
}

// rowOf is the message as the inbox keeps it.
func (h *Handler) rowOf(m *Message) store.Parked {
	if m.row != nil {
		return *m.row
	}
	row := store.Parked{
		ID: m.given.id, Fingerprint: m.given.fingerprint, Lane: h.laneOf(m), Topic: text.Clip(m.Topic, 1024), Partition: m.Partition, Offset: m.Offset, Key: m.Key,
		UUID: []byte(m.original.UUID), Headers: store.Headers(m.original.Metadata), Payload: m.original.Payload,
		PublishTopic: text.Clip(m.publishTopic, 1024), Type: m.routeKey().Type, OwnKey: h.hasOwnKey(m),
	}
	if row.ID == "" {
		// Only so that it can be kept as a dead letter.
		row.ID = fmt.Sprintf("no-id:%x", sha256.Sum256(fmt.Appendf(nil, "%q %q %q", m.Topic, m.original.Metadata, m.original.Payload)))
	}
	return row
}
