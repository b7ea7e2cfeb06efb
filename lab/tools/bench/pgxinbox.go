package main

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/drivers/pgxtx"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/outbox"
)

// consumeOnPgx is the handler of oneByOne, on pgx's database/sql driver.
func consumeOnPgx(ctx context.Context, j job) error {
	cfg := j.config()
	cfg.Roles = []config.Role{config.RoleConsumer}
	settings, err := pgxpool.ParseConfig(cfg.DatabaseURL)
	if err != nil {
		return err
	}
	settings.MaxConns = 32 // as app.Open has
	pool, err := pgxpool.NewWithConfig(ctx, settings)
	if err != nil {
		return err
	}
	defer pool.Close()
	db := pgxtx.OpenDB(pool)
	defer db.Close()
	a, err := app.New(db, cfg)
	if err != nil {
		return err
	}
	a.Handle(handlerName, oneByOne(outbox.Define[order](j.Workload.topic(0), eventType))...)
	return a.Run(ctx)
}

func createPlainInbox(ctx context.Context, t *trial) error {
	_, err := t.db.ExecContext(ctx, `CREATE TABLE plain_inbox (
		handler text, id text, at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (handler, id))`)
	return err
}

// consumeByHand is the least that applies each message once: a goroutine and a
// connection for each partition, and no retry, parking or rebalancing.
func consumeByHand(ctx context.Context, j job) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(j.Brokers...), kgo.ConsumeTopics(j.Workload.topic(0)),
		kgo.ConsumerGroup(handlerName), kgo.AutoCommitMarks())
	if err != nil {
		return err
	}
	defer client.Close()
	workers, working := errgroup.WithContext(ctx)
	queues := map[int32]chan *kgo.Record{}
	for working.Err() == nil {
		for r := range client.PollFetches(working).RecordsAll() {
			if queues[r.Partition] == nil {
				queue := make(chan *kgo.Record, j.Workload.Events) // so that one partition never holds up another
				queues[r.Partition] = queue
				workers.Go(func() error { return applyEach(working, j.DatabaseURL, client, queue) })
			}
			queues[r.Partition] <- r
		}
	}
	if err := workers.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

func applyEach(ctx context.Context, databaseURL string, client *kgo.Client, queue <-chan *kgo.Record) error {
	conn, err := pgx.Connect(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case r := <-queue:
			if err := applyInThreeTrips(ctx, conn, r); err != nil {
				return err
			}
			client.MarkCommitRecords(r)
		}
	}
}

// applyInThreeTrips sends BEGIN with the inbox row, then the handler's statement, then COMMIT.
func applyInThreeTrips(ctx context.Context, conn *pgx.Conn, r *kgo.Record) error {
	var id string
	for _, h := range r.Headers {
		if h.Key == header.ID {
			id = string(h.Value)
		}
	}
	var o order
	var first pgx.Batch
	var fresh bool
	first.Queue(`BEGIN`)
	first.Queue(`INSERT INTO plain_inbox (handler, id) VALUES ($1, $2) ON CONFLICT DO NOTHING`, handlerName, id).
		Exec(func(tag pgconn.CommandTag) error { fresh = tag.RowsAffected() == 1; return nil })
	if err := errors.Join(json.Unmarshal(r.Value, &o), conn.SendBatch(ctx, &first).Close()); err != nil {
		return err
	}
	if fresh {
		if _, err := conn.Exec(ctx, `INSERT INTO effects (n) VALUES ($1)`, o.N); err != nil {
			return err
		}
	}
	_, err := conn.Exec(ctx, `COMMIT`)
	return err
}
