package main

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/outbox"
)

// pacedWriters, times a load's eventsEach, divides the usual number of keys, so
// each key has one writer.
const pacedWriters = 8

// load is transactions that come on a schedule, whether or not the relay keeps up.
type load struct {
	transactions, eventsEach int // in each part
	every, jitter            time.Duration
	// parts above one are minutes, each with a sample of its own.
	parts int
}

// latency measures from when each COMMIT is sent to the broker's own time on the
// record. This process writes, so the relay gets no hint of a commit.
func latency(r relay, l load, before ...step) runFunc {
	return func(ctx context.Context, t *trial) ([]sample, error) {
		l := l
		l.transactions = (t.size(l.transactions) + pacedWriters - 1) / pacedWriters * pacedWriters
		each := l.transactions * l.eventsEach
		w := t.own(usual, "orders").withEvents(each * l.parts)
		if err := r.prepare(ctx, t, w, before...); err != nil {
			return nil, err
		}
		c, err := r.running(ctx, t)
		if err != nil {
			return nil, err
		}
		if err := t.finishSetUp(ctx); err != nil {
			return nil, err
		}

		committed, samples := make([]time.Time, w.Events), make([]sample, l.parts)
		for part := range samples {
			watch := t.startWatch(c.Process)
			if err := l.write(ctx, t.db, r.table, w, part*each, committed); err != nil {
				return nil, err
			}
			samples[part] = watch.read(each)
		}
		if _, err := await(ctx, c.Process, t.arrived(w)); err != nil {
			return nil, err
		}
		c.end()

		arrived, err := t.checkBroker(ctx, w)
		if err != nil {
			return nil, err
		}
		delays := make([]time.Duration, w.Events)
		for n := range delays {
			delays[n] = arrived[n].Sub(committed[n])
		}
		for part := range samples {
			s, sorted := &samples[part], slices.Sorted(slices.Values(delays[part*each:][:each]))
			s.P50, s.P99 = percentile(sorted, 50), percentile(sorted, 99)
			if l.parts > 1 {
				s.Name = fmt.Sprintf("minute %d", part+1)
				s.Label = s.Name
			}
		}
		return samples, nil
	}
}

// write publishes one part, from event first on, and notes each event's commit.
func (l load) write(ctx context.Context, db *sql.DB, into table, w workload, first int, committed []time.Time) error {
	began := time.Now()
	return inTurns(ctx, pacedWriters, l.transactions, func(ctx context.Context, i int) error {
		wait.Sleep(ctx, time.Until(began.Add(time.Duration(i+1)*l.every+rand.N(l.jitter+1))))
		from, events := first+i*l.eventsEach, make([]outbox.Event, l.eventsEach)
		for e := range events {
			events[e] = w.event(from + e)
		}
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback()
		if err := into.publish(ctx, tx, events); err != nil {
			return err
		}
		now := time.Now()
		for e := range events {
			committed[from+e] = now
		}
		return tx.Commit()
	})
}

// percentile is by nearest rank.
func percentile(sorted []time.Duration, p float64) time.Duration {
	return sorted[int(math.Ceil(p*float64(len(sorted))/100))-1]
}

// holdSnapshot keeps vacuum from removing any row that dies from now on.
func holdSnapshot(ctx context.Context, t *trial) error {
	tx, err := t.db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return err
	}
	t.cleanup(func() { _ = tx.Rollback() })
	_, err = tx.ExecContext(ctx, `SELECT 1`)
	return err
}
