package consume

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

const modelAttempts = 3

// entry is a message, and what the inbox should say of it.
type entry struct {
	id, key  string
	fails    error
	state    string // "" until it is delivered
	attempts int
	due      bool
}

// model is the inbox's rules with no database: a list in the order of arrival.
type model struct {
	entries []*entry
	applied map[string][]string // by key
}

func (e *entry) unresolved() bool { return e.state == "parked" || e.state == "dead" }

func (m *model) held(e *entry) bool {
	earlier := m.entries[:slices.Index(m.entries, e)]
	return e.key != "" && slices.ContainsFunc(earlier, func(o *entry) bool { return o.key == e.key && o.unresolved() })
}

func (m *model) attempt(e *entry) {
	e.attempts, e.due = e.attempts+1, false
	switch {
	case e.fails == nil:
		e.state, m.applied[e.key] = "applied", append(m.applied[e.key], e.id)
	case errors.Is(e.fails, ErrPermanent) || e.attempts >= modelAttempts:
		e.state = "dead"
	default:
		e.state = "parked"
	}
}

func (m *model) deliver(e *entry) {
	switch {
	case e.state != "":
	case m.held(e):
		e.state, e.due = "parked", true // as soon as its turn comes
	default:
		m.attempt(e)
	}
}

func (m *model) drain() {
	for _, e := range m.entries {
		if e.state == "parked" && e.due && !m.held(e) {
			m.attempt(e)
		}
	}
}

func TestInboxFollowsItsModel(t *testing.T) {
	t.Parallel()
	db, cfg := migrated(t)
	cfg.Logger = slog.New(slog.DiscardHandler)
	cfg.Handler.Retry = config.Retry{QuickAttempts: 1, MaxAttempts: modelAttempts, Delay: time.Hour, MaxDelay: time.Hour}
	testenv.Exec(t, db, `CREATE TABLE effects (seq serial, handler text, key text, id text)`)
	failures := []error{nil, nil, nil, errors.New("passing"), Permanent(errors.New("bug"))}

	for seed := range uint64(12) {
		ctx, random, name := t.Context(), rand.New(rand.NewPCG(seed, 0)), fmt.Sprint("seed-", seed)
		m, byID := &model{applied: map[string][]string{}}, map[string]*entry{}
		h := newHandler(t, db, cfg, Spec{Name: name, BatchSize: int(seed%2) * 200, Routes: []*Route{{Topic: "t", Handle: func(d Delivery) ([]*message.Message, error) {
			e := byID[d.ID]
			_, err := TxFrom(d.Message.Context()).Exec(`INSERT INTO effects (handler, key, id) VALUES ($1, $2, $3)`, name, e.key, e.id)
			return nil, errors.Join(err, e.fails)
		}}}})
		handlerID, w := h.id.Load(), newStepper(t, h)
		drain := func() {
			m.drain()
			for testenv.Value[bool](t, db, `SELECT count(*) > 0 FROM tailrace.inbox WHERE handler_id = $1 AND due_at <= now()`, handlerID) {
				w.takeParked()
			}
		}
		operate := func(change func(store.Tx) ([]string, error)) {
			require.NoError(t, h.store.InTx(ctx, nil, func(tx store.Tx) error { _, err := change(tx); return err }))
		}

		for step := range 50 {
			action, some := random.IntN(10), &entry{}
			if len(m.entries) > 0 {
				some = m.entries[random.IntN(len(m.entries))]
			}
			switch {
			case action < 4 || len(m.entries) == 0: // new messages and repeats, alone or as a batch
				var batch []*message.Message
				for range 1 + random.IntN(4) {
					e := some
					if e.id == "" || random.IntN(4) > 0 {
						e = &entry{id: fmt.Sprintf("%03d", len(m.entries)), key: []string{"", "a", "b", "c"}[random.IntN(4)], fails: failures[random.IntN(len(failures))]}
						m.entries, byID[e.id] = append(m.entries, e), e
					}
					m.deliver(e)
					batch = append(batch, message.NewMessageWithContext(WithOrigin(ctx, Origin{Topic: "t", Key: []byte(e.key)}), e.id, nil))
				}
				w.deliver(batch...)
			case action < 6: // time passes, and something is fixed
				some.fails = nil
				for _, e := range m.entries {
					e.due = true
				}
				testenv.Exec(t, db, `UPDATE tailrace.inbox SET due_at = now() WHERE handler_id = $1 AND due_at IS NOT NULL`, handlerID)
			case action < 8:
				if some.state == "dead" {
					some.state, some.attempts = "parked", 0
				}
				some.due = true
				operate(func(tx store.Tx) ([]string, error) {
					return h.store.Inbox.Replay(ctx, tx, handlerID, []string{some.id})
				})
			default:
				if some.unresolved() {
					some.state = "discarded"
				}
				operate(func(tx store.Tx) ([]string, error) {
					return h.store.Inbox.Discard(ctx, tx, handlerID, []string{some.id})
				})
			}
			drain()

			var want pq.StringArray
			for _, e := range m.entries {
				want = append(want, e.id+" "+e.state)
			}
			require.Equal(t, want, testenv.Value[pq.StringArray](t, db,
				`SELECT array_agg(message_id || ' ' || state ORDER BY message_id) FROM tailrace.inbox WHERE handler_id = $1`, handlerID), "%s, step %d", name, step)
		}
		for key, want := range m.applied {
			got := []string(testenv.Value[pq.StringArray](t, db, `SELECT array_agg(id ORDER BY seq) FROM effects WHERE handler = $1 AND key = $2`, name, key))
			if key == "" {
				require.ElementsMatch(t, want, got, name)
			} else {
				require.Equal(t, want, got, name)
			}
		}
	}
}
