package main

import (
	"context"
	"database/sql"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/outbox"
)

// table is an outbox of one design.
type table struct {
	name   string
	create func(context.Context, *trial) error
	// insert stores the events of eventsSQL as publish would.
	insert  string
	publish func(context.Context, *sql.Tx, []outbox.Event) error
}

// relay is a way to get events from a table to the broker.
type relay struct {
	table  table
	source config.Source
	// start returns the relay's process, ready to begin.
	start starter
	// finished gives the conditions under which the table's last w.Events rows
	// are sent, and recorded as sent.
	finished func(t *trial, c *child, w workload) []condition
}

type starter func(context.Context, *trial) (*child, error)

// program starts a relay that is a child of this program.
func program(name string) starter {
	return func(ctx context.Context, t *trial) (*child, error) { return t.startContender(ctx, name, workload{}) }
}

// fillStep is how many events of a backlog share a statement.
const fillStep = 1000

type execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

func fill(ctx context.Context, db execer, insert string, w workload) error {
	for from := 0; from < w.Events; from += fillStep {
		if _, err := db.ExecContext(ctx, insert, w.sqlArgs(from, min(from+fillStep, w.Events))...); err != nil {
			return err
		}
	}
	return nil
}

// step is a part of a run's set-up.
type step func(context.Context, *trial) error

// prepare makes the relay's table and w's topics, and then takes the steps.
func (r relay) prepare(ctx context.Context, t *trial, w workload, steps ...step) error {
	t.cfg.Source = r.source
	if err := r.table.create(ctx, t); err != nil {
		return err
	}
	if err := t.bus.create(ctx, w.topics()); err != nil {
		return err
	}
	for _, step := range steps {
		if err := step(ctx, t); err != nil {
			return err
		}
	}
	return nil
}

// drain times a relay from its start until a backlog is sent.
func drain(r relay, backlog workload, before ...step) runFunc {
	return func(ctx context.Context, t *trial) ([]sample, error) {
		w := t.own(backlog, "orders")
		if err := r.prepare(ctx, t, w, before...); err != nil {
			return nil, err
		}
		c, err := r.start(ctx, t)
		if err != nil {
			return nil, err
		}
		if err := fill(ctx, t.db, r.table.insert, w); err != nil {
			return nil, err
		}
		if err := t.finishSetUp(ctx, r.table.name); err != nil {
			return nil, err
		}
		s, err := t.timed(ctx, c, w.Events, r.finished(t, c, w)...)
		if err != nil {
			return nil, err
		}
		c.end()
		_, err = t.checkBroker(ctx, w)
		return []sample{s}, err
	}
}

// running starts a relay, and returns once it has sent a few events. So it has its
// connections, and has passed over whatever lay in the table.
func (r relay) running(ctx context.Context, t *trial) (*child, error) {
	c, err := r.start(ctx, t)
	if err != nil {
		return nil, err
	}
	c.begin()
	if r.source == config.SourceCDC {
		if _, err := await(ctx, c.Process, t.holds(`SELECT EXISTS (SELECT FROM pg_stat_replication WHERE state = 'streaming')`)); err != nil {
			return nil, err
		}
	}
	return c, t.warmUp(ctx, c, r.table, t.own(usual.withEvents(1000), "first"))
}

func (t *trial) warmUp(ctx context.Context, c *child, into table, w workload) error {
	if err := t.bus.create(ctx, w.topics()); err != nil {
		return err
	}
	if err := fill(ctx, t.db, into.insert, w); err != nil {
		return err
	}
	_, err := await(ctx, c.Process, t.arrived(w))
	return err
}

// burst times a relay that is already running, from the commit of a whole backlog until that is sent.
func burst(r relay, backlog workload, before ...step) runFunc {
	return func(ctx context.Context, t *trial) ([]sample, error) {
		w := t.own(backlog, "orders")
		if err := r.prepare(ctx, t, w, before...); err != nil {
			return nil, err
		}
		if err := t.finishSetUp(ctx, r.table.name); err != nil {
			return nil, err
		}
		c, err := r.running(ctx, t)
		if err != nil {
			return nil, err
		}
		tx, err := t.db.BeginTx(ctx, nil)
		if err != nil {
			return nil, err
		}
		defer tx.Rollback()
		if err := fill(ctx, tx, r.table.insert, w); err != nil {
			return nil, err
		}
		if err := t.finishSetUp(ctx); err != nil {
			return nil, err
		}
		if err := tx.Commit(); err != nil {
			return nil, err
		}
		s, err := t.startWatch(c.Process).until(ctx, w.Events, r.finished(t, c, w)...)
		if err != nil {
			return nil, err
		}
		c.end()
		_, err = t.checkBroker(ctx, w)
		return []sample{s}, err
	}
}
