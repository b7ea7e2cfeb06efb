package consume

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/outbox"
)

// Tx is the transaction of an attempt.
type Tx struct {
	store.Tx
	// Published is set by whoever stores events in it, so that its commit wakes the forwarder.
	Published atomic.Bool
}

type txKey struct{}

// TxFrom returns the transaction that Dedup opened for the message of ctx, or nil.
func TxFrom(ctx context.Context) *Tx {
	tx, _ := ctx.Value(txKey{}).(*Tx)
	return tx
}

var errRollBack = errors.New("rolled back on purpose")

// Dedup runs next in a transaction that also records the job's messages in the
// inbox, and stores the messages that next returns in the outbox. It skips those
// that have been seen, and parks those that must wait behind a failed one of their key.
//
// Invariant: the inbox row, the handler's writes and its events commit together, and
// the row's primary key lets that happen once.
func (h *Handler) Dedup(next message.HandlerFunc) message.HandlerFunc {
	return h.step(func(ctx context.Context, job *Job, msg *message.Message) ([]*message.Message, error) {
		if slices.ContainsFunc(job.Messages, func(m *Message) bool { return m.ID == "" }) {
			return nil, errNoID
		}
		if err := h.identify(ctx); err != nil {
			return nil, err
		}
		began, fresh := time.Now(), distinct(job.Messages)
		h.observe(Duplicate, len(job.Messages)-len(fresh), 0)
		for len(fresh) > 0 {
			var held []*Message
			var tx *Tx // set once the handler runs
			err := h.inTx(ctx, fresh, func(open store.Tx) (err error) {
				if fresh, held, err = h.claim(ctx, open, fresh); err != nil {
					return err
				}
				if err := h.dropStale(ctx, open, &fresh, &held); err != nil {
					return err
				}
				if len(held) > 0 || len(fresh) == 0 {
					return errRollBack
				}
				if fresh[0].quiet {
					if err := h.store.Positions.Mute(ctx, open); err != nil {
						return err
					}
				}
				tx = &Tx{Tx: open}
				return h.apply(context.WithValue(ctx, txKey{}, tx), job.part(fresh), next, msg)
			})
			switch {
			case err == nil:
				h.applied(job, len(fresh), began, tx.Published.Load())
				return nil, nil
			case tx != nil || errors.Is(err, errOvertaken) || errors.Is(err, errIDReused):
				return nil, err
			case !errors.Is(err, errRollBack):
				return nil, unavailable(err)
			}
			// Not through the combiner, which would wait for a second connection.
			if err := h.parkHeld(ctx, held, func(ctx context.Context, rows ...*store.Parking) error {
				return h.store.Inbox.Park(ctx, h.id.Load(), rows)
			}); err != nil {
				return nil, err
			}
		}
		return nil, nil
	})
}

// inTx runs fn, which must start with claim of messages, in a transaction.
func (h *Handler) inTx(ctx context.Context, messages []*Message, fn func(store.Tx) error) error {
	var opts *sql.TxOptions
	if h.spec.Serializable {
		opts = &sql.TxOptions{Isolation: sql.LevelSerializable}
	}
	if messages[0].row != nil {
		return h.store.Inbox.InClaimParkedTx(ctx, opts, h.id.Load(), idsOf(messages), h.idleTimeout(), fn)
	}
	return h.store.Inbox.InClaimTx(ctx, opts, h.id.Load(), h.candidatesOf(messages), h.idleTimeout(), fn)
}

func (h *Handler) idleTimeout() time.Duration { return h.spec.Settings.Timeout + grace }

// claim records messages as applied in tx, and returns the fresh ones and the held ones.
func (h *Handler) claim(ctx context.Context, tx store.Tx, messages []*Message) (fresh, held []*Message, err error) {
	if messages[0].row != nil {
		stillParked, err := h.store.Inbox.ClaimParked(ctx, tx, h.id.Load(), idsOf(messages), h.idleTimeout())
		if err == nil && !stillParked {
			err = errOvertaken
		}
		return messages, nil, err
	}
	candidates := h.candidatesOf(messages)
	verdicts, err := h.store.Inbox.Claim(ctx, tx, h.id.Load(), candidates, h.idleTimeout())
	if err != nil {
		return nil, nil, err
	}
	for i, verdict := range verdicts {
		messages[i].judged(candidates[i])
		switch verdict {
		case store.Fresh:
			if messages[i].reusesID {
				return nil, nil, errIDReused
			}
			fresh = append(fresh, messages[i])
		case store.Held:
			held = append(held, messages[i])
		case store.Duplicate:
		}
	}
	h.observe(Duplicate, len(messages)-len(fresh)-len(held), 0)
	return fresh, held, nil
}

func (h *Handler) apply(ctx context.Context, job *Job, next message.HandlerFunc, msg *message.Message) error {
	ctx, produced, err := h.invoke(ctx, job, next, msg)
	if err != nil {
		return err
	}
	return h.publishInTx(ctx, job.first(), produced)
}

func (h *Handler) applied(job *Job, messages int, began time.Time, published bool) {
	job.attempts.applied = true
	h.observe(Applied, messages, time.Since(began))
	if published && h.consumer.published != nil {
		h.consumer.published()
	}
}

// publishInTx stores the messages that a handler returned for m. Left to the router,
// they would be published after the commit, and lost in a crash between the two.
func (h *Handler) publishInTx(ctx context.Context, m *Message, produced []*message.Message) error {
	if len(produced) == 0 {
		return nil
	}
	tx := TxFrom(ctx)
	tx.Published.Store(true)
	return h.consumer.outbox.Publish(ctx, tx.Tx, h.eventsOf(m, produced)...)
}

func (h *Handler) eventsOf(m *Message, produced []*message.Message) []outbox.Event {
	events := make([]outbox.Event, len(produced))
	for i, out := range produced {
		e := outbox.FromMessage("", out)
		e.Topic = cmp.Or(e.Topic, m.publishTopic, h.spec.PublishTopic)
		for name, value := range e.Headers {
			// Handlers often copy their input's metadata. These describe the input.
			inherited := header.Reserved(name) || name == header.CausationID || name == header.Traceparent || name == header.Qualified ||
				name == header.Name && value == m.original.Metadata[header.Type]
			if inherited && value == m.original.Metadata[name] {
				delete(e.Headers, name)
			}
		}
		events[i] = e
	}
	return events
}

// distinct keeps the first of each message: a repeat can share a batch with its original.
func distinct(messages []*Message) []*Message {
	seen := make(map[identity]bool, len(messages))
	return slices.DeleteFunc(slices.Clone(messages), func(m *Message) bool {
		as := identity{id: m.given.id, fingerprint: m.given.fingerprint}
		repeat := seen[as]
		seen[as] = true
		return repeat
	})
}
