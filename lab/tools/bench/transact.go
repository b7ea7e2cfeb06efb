package main

import (
	"context"
	"database/sql"
	"errors"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
)

// writers divides the usual number of keys, so each key has one writer, and an order.
const writers = 16

const (
	businessTables = `
		CREATE TABLE orders (n integer PRIMARY KEY, customer text NOT NULL, created_at timestamptz NOT NULL DEFAULT now());
		CREATE TABLE plain_outbox (
			seq bigserial PRIMARY KEY, created_at timestamptz NOT NULL DEFAULT now(), id uuid NOT NULL,
			topic text NOT NULL, aggregate_type text, aggregate_id text, event_type text, payload bytea)`
	insertOrder = `INSERT INTO orders (n, customer) VALUES ($1, $2)`
)

// transact times transactions that each insert an order and store an event in
// the given table. No forwarder runs.
func transact(name, table string) runFunc {
	return func(ctx context.Context, t *trial) ([]sample, error) {
		w := t.own(usual.withEvents(20_000), "orders")
		_, err := t.db.ExecContext(ctx, businessTables)
		if err := errors.Join(err, tailraceTable.create(ctx, t), t.finishSetUp(ctx)); err != nil {
			return nil, err
		}
		c, err := t.startContender(ctx, name, w)
		if err != nil {
			return nil, err
		}
		s, err := t.timed(ctx, c, w.Events, c.marked("done"))
		if err != nil {
			return nil, err
		}
		return []sample{s}, t.checkTable(ctx, w, `
			SELECT n FROM `+table+` JOIN orders ON n = (convert_from(payload, 'UTF8')::json ->> 'n')::integer ORDER BY seq`)
	}
}

// inTurns has several goroutines share the numbers below count, each taking its own in order.
func inTurns(ctx context.Context, goroutines, count int, do func(ctx context.Context, n int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for first := range goroutines {
		group.Go(func() error {
			for n := first; n < count; n += goroutines {
				if err := do(ctx, n); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func transactWithTailrace(ctx context.Context, j job) error {
	return withApp(j, config.RolePublisher, func(a *app.App) error {
		return inTurns(ctx, writers, j.Workload.Events, func(ctx context.Context, n int) error {
			e := j.Workload.event(n)
			return a.InTx(ctx, func(tx *app.Tx) error {
				if _, err := tx.ExecContext(ctx, insertOrder, n, e.AggregateID); err != nil {
					return err
				}
				return tx.Publish(ctx, e)
			})
		})
	})
}

func transactWithBareInsert(ctx context.Context, j job) error {
	return transactInSQL(ctx, j,
		`INSERT INTO plain_outbox (topic, aggregate_type, aggregate_id, event_type, payload, id) VALUES ($1, $2, $3, $4, $5, $6)`,
		uuid.NewString)
}

func transactWithFunction(ctx context.Context, j job) error {
	return transactInSQL(ctx, j, `SELECT tailrace.publish_bytes($1, $2, $3, $4, $5, $6)`, func() string { return contentType })
}

// transactInSQL uses plain lib/pq. The statement takes an event's columns, and one more.
func transactInSQL(ctx context.Context, j job, statement string, last func() string) error {
	db, err := sql.Open("postgres", j.DatabaseURL)
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxIdleConns(writers)
	return inTurns(ctx, writers, j.Workload.Events, func(ctx context.Context, n int) error {
		e := j.Workload.event(n)
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback()
		if _, err := tx.ExecContext(ctx, insertOrder, n, e.AggregateID); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, statement, e.Topic, e.AggregateType, e.AggregateID, e.Type, e.Payload, last()); err != nil {
			return err
		}
		return tx.Commit()
	})
}
