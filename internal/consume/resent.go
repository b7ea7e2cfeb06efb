package consume

import (
	"context"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/store"
)

// resentFrom returns when the event was first published, if m is a copy from a resend
// that named no ids. A parked message was let in before it was parked.
func (m *Message) resentFrom() (time.Time, bool) {
	headers := m.original.Metadata
	// With the id as its value, the mark means nothing on an event that only inherited it.
	if mark := headers[header.Resent]; mark == "" || mark != headers[header.ID] || m.row != nil {
		return time.Time{}, false
	}
	published, err := time.Parse(time.RFC3339Nano, headers[header.Time])
	return published, err == nil
}

func (m *Message) isResent() bool {
	_, resent := m.resentFrom()
	return resent
}

// withoutStale leaves out the copies from before the handler's horizon. They get no
// inbox row, so that a resend by id can still have them applied.
func (h *Handler) withoutStale(ctx context.Context, messages []*Message, horizonOf horizonFunc) ([]*Message, error) {
	if !slices.ContainsFunc(messages, (*Message).isResent) {
		return messages, nil
	}
	topic := messages[0].Topic // a job is of one partition
	horizon, err := horizonOf(ctx, h.id.Load(), topic)
	if err != nil {
		return nil, unavailable(err)
	}
	kept := slices.DeleteFunc(slices.Clone(messages), func(m *Message) bool {
		published, resent := m.resentFrom()
		if resent && m.quiet { // the read model is empty, so it does not matter what the inbox has forgotten
			return published.Before(time.UnixMicro(m.ledger.Stored[m.Partition].StartMicros))
		}
		return resent && published.Before(horizon)
	})
	h.observe(Stale, len(messages)-len(kept), 0)
	if minute := time.Now().Unix() / 60; len(kept) < len(messages) && h.staleLogged.Swap(minute) != minute {
		h.log.Warn("skipping resent events from before the handler's start or its oldest inbox row: resend one by its id to have it applied",
			"topic", topic, "published_before", horizon)
	}
	return kept, nil
}

type horizonFunc func(ctx context.Context, handler int32, topic string) (time.Time, error)

// dropStale is withoutStale for messages that were claimed in tx, and returns errRollBack
// if there were any. PoisonQueue has looked too, but rows may have expired since.
func (h *Handler) dropStale(ctx context.Context, tx store.Tx, claimed ...*[]*Message) (outcome error) {
	for _, messages := range claimed {
		kept, err := h.withoutStale(ctx, *messages, func(ctx context.Context, handler int32, topic string) (time.Time, error) {
			return h.store.Inbox.Horizon(ctx, tx, handler, topic)
		})
		if err != nil {
			return err
		}
		if len(kept) < len(*messages) {
			*messages, outcome = kept, errRollBack
		}
	}
	return outcome
}
