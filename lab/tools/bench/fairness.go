package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/internal/wait"
)

// fairnessRows time a healthy topic's events beside another load on the same forwarder.
func fairnessRows() []row {
	trickle := load{transactions: 200, eventsEach: 1, every: 50 * time.Millisecond, parts: 1}
	return []row{
		{
			name: "fair-backlog", title: "20 events/s on one topic, while 300,000 drain on another", broker: stampingKafka,
			contenders: []contender{{"backfill", "a backfill", besideBacklog(false)}, {"pause", "a pause", besideBacklog(true)}},
			comparisons: []comparison{
				{Metric: longestWait, Of: "backfill"},
				{Metric: longestWait, Of: "pause"},
			},
		},
		{
			name: "fair-missing", title: "20 events/s on one topic, while 500 others are missing", broker: stampingKafka,
			contenders: []contender{
				{"none", "none missing", latency(polling, trickle)},
				{"missing", "500 missing", latency(polling, trickle, missTopics)},
			},
			comparisons: []comparison{{Metric: p50, Of: "missing", Over: "none"}},
		},
		{
			name: "fair-refused", title: "Good events behind 2,000 refused ones of their topic", broker: stampingKafka,
			contenders:  []contender{{"tailrace", tailraceLabel, behindRefusals}},
			comparisons: []comparison{{Metric: seconds, Of: "tailrace"}},
		},
	}
}

func missTopics(ctx context.Context, t *trial) error {
	w := t.own(usual.withEvents(5000), "missing")
	w.Topics = t.size(500)
	return fill(ctx, t.db, tailraceTable.insert, w)
}

// besideBacklog lets a backlog go, by its commit or by creating its topic, and
// publishes to another topic until it has drained.
func besideBacklog(paused bool) runFunc {
	return func(ctx context.Context, t *trial) ([]sample, error) {
		backlog, healthy := t.own(usual.withEvents(300_000), "backlog"), t.own(usual, "orders")
		if err := polling.prepare(ctx, t, healthy); err != nil {
			return nil, err
		}
		c, err := polling.running(ctx, t)
		if err != nil {
			return nil, err
		}
		tx, err := t.db.BeginTx(ctx, nil)
		if err != nil {
			return nil, err
		}
		defer tx.Rollback()
		if err := fill(ctx, tx, tailraceTable.insert, backlog); err != nil {
			return nil, err
		}
		steps := []func() error{func() error { return t.bus.create(ctx, backlog.topics()) }, tx.Commit}
		if paused {
			slices.Reverse(steps)
		}
		if err := errors.Join(steps[0](), t.finishSetUp(ctx)); err != nil {
			return nil, err
		}
		if paused {
			if _, err := await(ctx, c.Process, t.holds(`SELECT report ? 'paused' FROM tailrace.lease`)); err != nil {
				return nil, err
			}
		}

		var committed []time.Time
		var writer errgroup.Group
		writing, stop := context.WithCancel(ctx)
		defer stop()
		writer.Go(func() (err error) {
			for ; err == nil && writing.Err() == nil; wait.Sleep(writing, 50*time.Millisecond) {
				committed = append(committed, time.Now())
				_, err = t.db.ExecContext(ctx, tailraceTable.insert, healthy.sqlArgs(len(committed)-1, len(committed))...)
			}
			return err
		})
		if err = steps[1](); err == nil {
			_, err = await(ctx, c.Process, t.arrived(backlog))
		}
		stop()
		if err := errors.Join(err, writer.Wait()); err != nil {
			return nil, err
		}
		healthy.Events = len(committed)
		if _, err := await(ctx, c.Process, t.arrived(healthy)); err != nil {
			return nil, err
		}
		c.end()
		return t.judgeWaits(ctx, backlog, healthy, committed)
	}
}

// judgeWaits sets the healthy topic's waits against the drain, from its first record to its last.
func (t *trial) judgeWaits(ctx context.Context, backlog, healthy workload, committed []time.Time) ([]sample, error) {
	drained, err := t.checkBroker(ctx, backlog)
	if err != nil {
		return nil, err
	}
	arrived, err := t.checkBroker(ctx, healthy)
	if err != nil {
		return nil, err
	}
	began, ended := slices.MinFunc(drained, time.Time.Compare), slices.MaxFunc(drained, time.Time.Compare)
	var waits []time.Duration
	for n, at := range arrived {
		if !at.Before(began) || n == len(arrived)-1 {
			waits = append(waits, at.Sub(committed[n]))
		}
	}
	slices.Sort(waits)
	s := sample{Events: len(waits), P50: percentile(waits, 50), P99: percentile(waits, 99)}
	s.set(seconds, ended.Sub(began).Seconds())
	s.set(longestWait, 100*ratio(slices.Max(waits).Seconds(), ended.Sub(began).Seconds()))
	return []sample{s}, nil
}

// behindRefusals times good events from a commit in which oversized ones come first.
func behindRefusals(ctx context.Context, t *trial) ([]sample, error) {
	good := t.own(usual.withEvents(100), "orders")
	if err := polling.prepare(ctx, t, good); err != nil {
		return nil, err
	}
	altered, err := t.bus.(kafkaBus).admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Name: "max.message.bytes", Value: new("4000")}}, good.topic(0))
	if err != nil {
		return nil, err
	}
	if altered[0].Err != nil {
		return nil, altered[0].Err
	}
	c, err := polling.running(ctx, t)
	if err != nil {
		return nil, err
	}
	tx, err := t.db.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback()
	refused := t.size(2000)
	_, err = tx.ExecContext(ctx, `INSERT INTO tailrace.outbox_events (id, topic, aggregate_id, payload)
		SELECT n, $1, 'refused-' || n, repeat('x', 5000 + n * 7919 % 500)::bytea FROM generate_series(1, $2) n`, good.topic(0), refused)
	if err := errors.Join(err, fill(ctx, tx, tailraceTable.insert, good), t.finishSetUp(ctx)); err != nil {
		return nil, err
	}
	began := time.Now()
	if err := tx.Commit(); err != nil {
		return nil, err
	}
	if _, err := await(ctx, c.Process, t.arrived(good), t.holds(`SELECT count(*) = $1 FROM tailrace.outbox_failures`, refused)); err != nil {
		return nil, err
	}
	c.end()
	arrived, err := t.checkBroker(ctx, good)
	if err != nil {
		return nil, err
	}
	s := sample{Events: good.Events}
	s.set(seconds, slices.MaxFunc(arrived, time.Time.Compare).Sub(began).Seconds())
	return []sample{s}, nil
}
