package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/outbox"
)

// scheduler is a way to send events at their times.
type scheduler struct {
	relay relay
	// table has the events that wait, and column their due times.
	table, column string
	// insert stores the events of eventsSQL as schedule would, for a day from now.
	insert   string
	schedule func(ctx context.Context, t *trial, e outbox.Event, due time.Time) error
}

var tailraceScheduler = scheduler{
	relay: polling, table: "tailrace.scheduled_events", column: "due_at",
	insert: `SELECT count(tailrace.store_scheduled(topic || '/' || n, now() + interval '1 day', NULL, id, topic, '` + aggregateType + `', key,
		'` + eventType + `', NULL, '` + contentType + `', NULL, NULL, NULL, NULL, payload)) FROM ` + eventsSQL,
	schedule: func(ctx context.Context, t *trial, e outbox.Event, due time.Time) error {
		tx, err := t.db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback()
		if err := tailraceTable.publish(ctx, tx, []outbox.Event{e.At(due).Named(e.Topic + "/" + e.AggregateID)}); err != nil {
			return err
		}
		return tx.Commit()
	},
}

// In these rows each event has a key of its own, since River keeps no order.
func scheduledRows() []row {
	const riverLabel, tunedLabel, together = "River, its defaults", "River, polling each 20 ms", 100_000
	backlog := workload{Events: together, Keys: together, Bytes: usual.Bytes, Topics: 1}
	return []row{
		{
			name: "scheduled", title: "Due time to broker, at 1,000 scheduled events/s", broker: stampingKafka,
			contenders: []contender{
				{"tailrace", tailraceLabel, lateness(tailraceScheduler)},
				{"river", riverLabel, lateness(riverScheduler("river"))},
				{"river-tuned", tunedLabel, lateness(riverScheduler("river-tuned"))},
			},
			comparisons: []comparison{{Metric: p99, Of: "tailrace"}, {Metric: p99, Of: "tailrace", Over: "river"}, {Metric: p99, Of: "tailrace", Over: "river-tuned"}},
		},
		{
			name: "scheduled-burst", title: "100,000 events fall due together, beside 20 ordinary events/s on their topic", broker: stampingKafka,
			contenders: []contender{
				{"tailrace", tailraceLabel, dueTogether(tailraceScheduler, together)},
				{"drain", "a drain of as many", drain(polling, backlog)},
				{"river-tuned", tunedLabel, dueTogether(riverScheduler("river-tuned"), together)},
			},
			comparisons: []comparison{
				{Metric: rate, Of: "tailrace", Over: "drain"},
				{Metric: rate, Of: "tailrace", Over: "river-tuned"},
				{Metric: ordinaryWait, Of: "tailrace"},
			},
		},
		{
			name: "scheduled-waiting", title: "Drain while 5,000,000 scheduled events wait",
			contenders:  []contender{{"none", "none waiting", drain(polling, usual)}, {"waiting", "5,000,000 waiting", drain(polling, usual, fillSchedule(5_000_000))}},
			comparisons: []comparison{{Metric: rate, Of: "waiting", Over: "none"}, {Metric: memory, Of: "waiting", Over: "none"}},
		},
	}
}

func fillSchedule(events int) step {
	return func(ctx context.Context, t *trial) error {
		if err := fill(ctx, t.db, tailraceScheduler.insert, t.own(usual.withEvents(events), "later")); err != nil {
			return err
		}
		return t.finishSetUp(ctx, tailraceScheduler.table)
	}
}

func (s scheduler) running(ctx context.Context, t *trial, w workload) (*child, error) {
	if err := s.relay.prepare(ctx, t, w); err != nil {
		return nil, err
	}
	return s.relay.running(ctx, t)
}

// lateness schedules events one by one while earlier ones fall due, and measures from each
// one's due time to the broker's time on its record.
func lateness(s scheduler) runFunc {
	const notice = 6 * time.Second // past the five seconds that River looks ahead
	return func(ctx context.Context, t *trial) ([]sample, error) {
		w := t.own(usual.withEvents(15_000), "orders")
		w.Keys = w.Events
		c, err := s.running(ctx, t, w)
		if err != nil {
			return nil, err
		}
		began, watch := time.Now().Truncate(time.Millisecond), t.startWatch(c.Process)
		due := func(n int) time.Time { return began.Add(notice + time.Duration(n)*time.Millisecond) }
		err = inTurns(ctx, pacedWriters, w.Events, func(ctx context.Context, n int) error {
			wait.Sleep(ctx, time.Until(due(n))-notice)
			err := s.schedule(ctx, t, w.event(n), due(n))
			if err == nil && time.Now().After(due(n)) {
				return errors.New("the writers cannot schedule 1,000 events a second on this machine")
			}
			return err
		})
		if err != nil {
			return nil, err
		}
		if _, err := await(ctx, c.Process, t.arrived(w)); err != nil {
			return nil, err
		}
		result := watch.read(w.Events)
		c.end()
		arrived, err := t.checkBroker(ctx, w)
		if err != nil {
			return nil, err
		}
		delays := make([]time.Duration, w.Events)
		for n, at := range arrived {
			if delays[n] = at.Sub(due(n)); delays[n] < 0 {
				return nil, fmt.Errorf("event %d came %s early", n, -delays[n])
			}
		}
		slices.Sort(delays)
		result.P50, result.P99, result.Elapsed = percentile(delays, 50), percentile(delays, 99), 0
		return []sample{result}, nil
	}
}

// dueTogether measures from one due time until the last of its events is on the broker.
func dueTogether(s scheduler, events int) runFunc {
	const notice, ordinaryEvery = 15 * time.Second, 50 * time.Millisecond
	return func(ctx context.Context, t *trial) ([]sample, error) {
		w := t.own(usual.withEvents(events), "orders")
		scheduled := w.Events
		w.Keys = scheduled + int(longestRun/ordinaryEvery)
		c, err := s.running(ctx, t, w)
		if err != nil {
			return nil, err
		}
		if err := fill(ctx, t.db, s.insert, w); err != nil {
			return nil, err
		}
		due := time.Now().Add(notice).Truncate(time.Millisecond)
		if _, err := t.db.ExecContext(ctx, fmt.Sprintf(`UPDATE %s SET %s = $1 WHERE %[2]s > $1`, s.table, s.column), due); err != nil {
			return nil, err
		}
		if err := t.finishSetUp(ctx, s.table); err != nil {
			return nil, err
		}
		if time.Now().After(due) {
			return nil, errors.New("the set-up outlasted the due time")
		}
		wait.Sleep(ctx, time.Until(due))

		var committed []time.Time
		var writer errgroup.Group
		watch := t.startWatch(c.Process)
		writing, stop := context.WithCancel(ctx)
		defer stop()
		writer.Go(func() (err error) {
			for n := scheduled; err == nil && writing.Err() == nil; n++ {
				committed = append(committed, time.Now())
				_, err = t.db.ExecContext(ctx, s.relay.table.insert, w.sqlArgs(n, n+1)...)
				wait.Sleep(writing, ordinaryEvery)
			}
			return err
		})
		_, err = await(ctx, c.Process, t.arrived(w))
		stop()
		if err := errors.Join(err, writer.Wait()); err != nil {
			return nil, err
		}
		w.Events += len(committed)
		if _, err := await(ctx, c.Process, t.arrived(w)); err != nil {
			return nil, err
		}
		result := watch.read(scheduled)
		c.end()
		arrived, err := t.checkBroker(ctx, w)
		if err != nil {
			return nil, err
		}
		if slices.MinFunc(arrived[:scheduled], time.Time.Compare).Before(due) {
			return nil, errors.New("an event came early")
		}
		var longest time.Duration
		for i, at := range arrived[scheduled:] {
			longest = max(longest, at.Sub(committed[i]))
		}
		result.Elapsed = slices.MaxFunc(arrived[:scheduled], time.Time.Compare).Sub(due)
		result.set(ordinaryWait, longest.Seconds())
		return []sample{result}, nil
	}
}
