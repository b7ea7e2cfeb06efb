package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lib/pq"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/outbox"
)

const (
	writerCount = 10
	// Keys come in groups. The first of each is hot, and gets half of its events.
	keyGroups    = 16
	keysPerGroup = 600

	maxPerTransaction = 100
	maxLateness       = 2 * time.Second
	writeTimeout      = 10 * time.Second

	// Shares of the events, and then of the transactions.
	shareShared     = 0.05
	shareSQL        = 0.25
	shareLate       = 0.04
	shareRolledBack = 0.05
)

var errChangedMind = errors.New("the writer rolls back")

// writers publish at a steady rate, and keep the ledger.
//
// Invariant: a writer has a group of keys to itself from before it numbers its
// events until it knows their fate. So of two committed events of one key, the
// lower number was committed before the higher was published, or came earlier in
// one transaction: just the case in which Tailrace promises order.
type writers struct {
	app    *app.App
	db     *sql.DB
	ledger *ledger
	rate   int

	// version is the newest of the event types that they publish.
	version atomic.Int64

	groups                             chan int32
	transactions                       atomic.Int64
	late, rolledBack, inDoubt, fromSQL atomic.Int64

	mu     sync.Mutex
	next   time.Time // when the rate allows more
	restAt time.Time // zero while they are to go on
}

// run writes until stop is closed, and returns once every outcome is known.
func (w *writers) run(ctx context.Context, stop <-chan struct{}, seed uint64) error {
	w.groups = make(chan int32, keyGroups)
	for group := range int32(keyGroups) {
		w.groups <- group
	}
	all, ctx := errgroup.WithContext(ctx)
	for i := range uint64(writerCount) {
		dice := rand.New(rand.NewPCG(seed, i+1))
		all.Go(func() error {
			for {
				count := 1 + dice.IntN(maxPerTransaction)
				select {
				case <-stop:
					return nil
				case <-time.After(w.turn(count)):
				}
				if w.resting() {
					continue
				}
				if err := w.write(ctx, dice, count); err != nil {
					return err
				}
			}
		})
	}
	return all.Wait()
}

// turn returns how long count events must wait for the rate. A little of the time
// lost to an outage is made up in a burst.
func (w *writers) turn(count int) time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if earliest := time.Now().Add(-2 * time.Second); w.next.Before(earliest) {
		w.next = earliest
	}
	w.next = w.next.Add(time.Duration(count) * time.Second / time.Duration(w.rate))
	return time.Until(w.next)
}

// restFrom has the writers pause from t on, or go on if t is zero.
func (w *writers) restFrom(t time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.restAt = t
}

func (w *writers) resting() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.restAt.IsZero() && time.Now().After(w.restAt)
}

// write makes one transaction. It fails only if it cannot learn the outcome.
func (w *writers) write(ctx context.Context, dice *rand.Rand, count int) error {
	id, group := w.transactions.Add(1), int32(-1)
	viaSQL, late, rollBack := dice.Float64() < shareSQL, dice.Float64() < shareLate, dice.Float64() < shareRolledBack
	var first int64
	committing := false

	bounded, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	err := w.app.InTx(bounded, func(tx *app.Tx) error {
		// This comes before the keys, so transaction ids do not follow a key's order.
		if _, err := tx.ExecContext(bounded, `INSERT INTO ledger VALUES ($1, true)`, id); err != nil {
			return err
		}
		group = <-w.groups
		entries := draw(dice, group, count)
		first = w.ledger.open(entries)
		publish := w.publishFromGo
		if viaSQL {
			publish = w.publishFromSQL
		}
		if err := publish(bounded, tx, first, entries); err != nil {
			return err
		}
		if err := moveTimersOfGroup(bounded, tx, group); err != nil {
			return err
		}
		if late {
			wait.Sleep(bounded, time.Duration(dice.Int64N(int64(maxLateness))))
		}
		if rollBack {
			return errChangedMind
		}
		committing = true
		return nil
	})
	if group < 0 {
		return ctx.Err()
	}
	defer func() { w.groups <- group }()

	committed := err == nil
	if committing && !committed {
		w.inDoubt.Add(1)
		if committed, err = w.resolve(ctx, id); err != nil {
			return err
		}
	}
	if !committed {
		w.rolledBack.Add(1)
		return nil
	}
	w.ledger.commit(first, count)
	if late {
		w.late.Add(1)
	}
	if viaSQL {
		w.fromSQL.Add(1)
	}
	return nil
}

// resolve learns whether a transaction whose commit got no answer took effect. The
// insert waits for it if it is still open, so the answer cannot change afterwards.
func (w *writers) resolve(ctx context.Context, id int64) (committed bool, err error) {
	for deadline := time.Now().Add(defaultStallTimeout); time.Now().Before(deadline) && wait.Sleep(ctx, pollPause); {
		bounded, cancel := context.WithTimeout(ctx, writeTimeout)
		err = w.db.QueryRowContext(bounded, `
			INSERT INTO ledger VALUES ($1, false)
			ON CONFLICT (transaction) DO UPDATE SET committed = ledger.committed RETURNING committed`, id).Scan(&committed)
		cancel()
		if err == nil {
			return committed, nil
		}
	}
	return false, fmt.Errorf("learn the outcome of transaction %d: %w", id, errors.Join(err, ctx.Err()))
}

func draw(dice *rand.Rand, group int32, count int) []entry {
	entries := make([]entry, count)
	for i := range entries {
		entries[i] = entry{topic: topicBulk, key: group * keysPerGroup}
		if dice.Float64() < shareShared {
			entries[i].topic = topicShared
		}
		if cold := dice.IntN(2) == 0; cold {
			entries[i].key += dice.Int32N(keysPerGroup)
		}
	}
	return entries
}

// versionOf gives every other event of topicShared the newest type, so that each key has both.
func (w *writers) versionOf(n int64, e entry) int {
	if e.topic != topicShared || n%2 == 0 {
		return 0
	}
	return int(w.version.Load())
}

func (w *writers) publishFromGo(ctx context.Context, tx *app.Tx, first int64, entries []entry) error {
	events := make([]outbox.Event, len(entries))
	for i, e := range entries {
		n := first + int64(i)
		events[i] = stepsOn(e.topic, w.versionOf(n, e)).New(step{n, e.key})
	}
	return tx.Publish(ctx, events...)
}

func (w *writers) publishFromSQL(ctx context.Context, tx *app.Tx, first int64, entries []entry) error {
	var topics, keys, types, payloads pq.StringArray
	for i, e := range entries {
		s := step{first + int64(i), e.key}
		payload, err := json.Marshal(s)
		if err != nil {
			return err
		}
		topics, keys, payloads = append(topics, e.topic), append(keys, s.key()), append(payloads, string(payload))
		types = append(types, eventTypeOf(w.versionOf(s.N, e)))
	}
	_, err := tx.ExecContext(ctx, `
		SELECT tailrace.publish(topic, $1, key, type, payload)
		FROM unnest($2::text[], $3::text[], $4::text[], $5::jsonb[]) WITH ORDINALITY AS e (type, topic, key, payload, n) ORDER BY n`,
		aggregateType, types, topics, keys, payloads)
	return err
}
