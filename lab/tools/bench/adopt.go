package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	// springOutbox has the index that its relay would need.
	springOutbox = `
		CREATE TABLE outbox (
			id bigserial PRIMARY KEY, aggregate_type text, aggregate_id text, event_type text, payload jsonb,
			status varchar(20) NOT NULL DEFAULT 'INIT', created_at timestamp NOT NULL DEFAULT now(), published_at timestamp);
		CREATE INDEX ON outbox (id) WHERE status = 'INIT'`
	insertSpringRow = `INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload) VALUES ($1, $2, $3, $4)`
)

func adoptRows() []row {
	return []row{
		{
			name: "adopt", title: "Adopt a table with 1,000,000 unsent rows, while 4 writers go on", broker: noBroker, once: true,
			contenders:  []contender{{"tailrace", "tailrace adopt", adoptBacklog}},
			comparisons: []comparison{{Metric: longestWrite, Of: "tailrace"}},
		},
		{
			name: "adopted", title: "A business transaction that writes to an outbox table of its own, 16 writers", broker: noBroker,
			contenders:  []contender{{"before", "before adoption", writeToOwnOutbox(false)}, {"after", "adopted", writeToOwnOutbox(true)}},
			comparisons: []comparison{{Metric: rate, Of: "after", Over: "before"}},
		},
	}
}

func (t *trial) createSpringOutbox(ctx context.Context) error {
	_, err := t.db.ExecContext(ctx, businessTables+";"+springOutbox)
	return errors.Join(err, tailraceTable.create(ctx, t))
}

func (t *trial) adopt(ctx context.Context) error {
	a, err := admin.New(t.db, t.cfg)
	if err == nil {
		_, err = a.Adopt(ctx, "outbox", admin.AdoptOptions{Change: admin.Change{Actor: "bench"}})
	}
	return err
}

// writeSpringRow is a transaction of a service that knows nothing of Tailrace.
func writeSpringRow(ctx context.Context, db *sql.DB, w workload, n int) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	e := w.event(n)
	if _, err := tx.ExecContext(ctx, insertOrder, n, e.AggregateID); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, insertSpringRow, e.Topic, e.AggregateID, e.Type, string(e.Payload)); err != nil {
		return err
	}
	return tx.Commit()
}

// checkAdopted makes sure that each row has one event, and that each key's are in the rows' order.
func (t *trial) checkAdopted(ctx context.Context) error {
	ok, err := t.holds(`
		SELECT count(*) = (SELECT count(*) FROM outbox) AND bool_and(id > previous) IS NOT FALSE FROM (
			SELECT (headers ->> 'id')::bigint AS id, lag((headers ->> 'id')::bigint) OVER (PARTITION BY aggregate_id ORDER BY seq) AS previous
			FROM tailrace.outbox_events) events`)(ctx)
	if err == nil && !ok {
		err = errors.New("the events are not the table's rows, in their order")
	}
	return err
}

func adoptBacklog(ctx context.Context, t *trial) ([]sample, error) {
	const busy = 4 // it divides the keys, as writers does
	w := t.own(usual.withEvents(1_000_000), "orders")
	if err := t.createSpringOutbox(ctx); err != nil {
		return nil, err
	}
	_, err := t.db.ExecContext(ctx, fmt.Sprintf(`
		INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload)
		SELECT 'orders', n %% %d, 'Placed', jsonb_build_object('n', n, 'text', repeat('x', %d)) FROM generate_series(1, %d) n`, w.Keys, w.Bytes, w.Events))
	if err := errors.Join(err, t.finishSetUp(ctx, "outbox")); err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var longest time.Duration
	var writing errgroup.Group
	during, stop := context.WithCancel(ctx)
	for first := range busy {
		writing.Go(func() error {
			for n := first; wait.Sleep(during, 5*time.Millisecond); n += busy {
				began := time.Now()
				if err := writeSpringRow(ctx, t.db, w, n); err != nil {
					return err
				}
				mu.Lock()
				longest = max(longest, time.Since(began))
				mu.Unlock()
			}
			return nil
		})
	}
	began := time.Now()
	err = t.adopt(ctx)
	s := sample{Events: w.Events, Elapsed: time.Since(began)}
	stop()
	if err := errors.Join(err, writing.Wait()); err != nil {
		return nil, err
	}
	s.set(seconds, s.Elapsed.Seconds())
	s.set(longestWrite, milliseconds(longest))
	return []sample{s}, t.checkAdopted(ctx)
}

// writeToOwnOutbox runs neither a relay nor a forwarder.
func writeToOwnOutbox(adopted bool) runFunc {
	return func(ctx context.Context, t *trial) ([]sample, error) {
		w := t.own(usual.withEvents(20_000), "orders")
		err := t.createSpringOutbox(ctx)
		if err == nil && adopted {
			err = t.adopt(ctx)
		}
		if err := errors.Join(err, t.finishSetUp(ctx)); err != nil {
			return nil, err
		}
		began := time.Now()
		err = inTurns(ctx, writers, w.Events, func(ctx context.Context, n int) error { return writeSpringRow(ctx, t.db, w, n) })
		s := sample{Events: w.Events, Elapsed: time.Since(began)}
		if err == nil && adopted {
			err = t.checkAdopted(ctx)
		}
		return []sample{s}, err
	}
}
