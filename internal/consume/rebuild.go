package consume

import (
	"context"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/store"
)

// rebuild is the chain's step for a rebuild. It makes the inbox forget the job's messages,
// and keeps those whose events were published before apart from the others, since the
// outbox is muted for a whole transaction. It makes no outside call again.
func (h *Handler) rebuild(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		ctx := msg.Context()
		job := jobFrom(ctx)
		if err := h.forget(ctx, job); err != nil {
			return nil, err
		}
		if job.first().quiet && job.first().row == nil && job.callsOutside() {
			return nil, nil
		}
		for rest := job.Messages; ; {
			n := slices.IndexFunc(rest, func(m *Message) bool { return m.quiet != rest[0].quiet })
			switch {
			case n < 0 && len(rest) == len(job.Messages):
				return next(msg)
			case n < 0:
				return job.part(rest).pass(ctx, next, msg)
			}
			if _, err := job.part(rest[:n]).pass(ctx, next, msg); err != nil {
				return nil, err
			}
			rest = rest[n:]
		}
	}
}

// forget costs nothing outside a rebuild.
func (h *Handler) forget(ctx context.Context, job *Job) error {
	first := job.first()
	if first.ledger == nil {
		return nil
	}
	until := first.ledger.Stored[first.Partition].RebuildUntil
	if !slices.ContainsFunc(job.Messages, func(m *Message) bool { return m.Offset < until }) {
		return nil
	}
	records := make([]*store.Reread, len(job.Messages))
	for i, m := range job.Messages {
		records[i] = &store.Reread{Candidate: h.candidateOf(m), Topic: m.Topic, Partition: m.Partition, Offset: m.Offset, Keep: job.callsOutside()}
	}
	if err := h.rereads.do(ctx, records...); err != nil {
		return unavailable(err)
	}
	for i, m := range job.Messages {
		m.quiet = records[i].Quiet
	}
	return nil
}
