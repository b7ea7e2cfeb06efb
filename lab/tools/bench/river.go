package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/outbox"
)

// riverWorkers lets one fetch take as many jobs as Tailrace's release does.
const riverWorkers = 1000

// sendArgs is a River job that sends one record.
type sendArgs struct {
	Topic   string `json:"topic"`
	Key     string `json:"key"`
	Payload string `json:"payload"`
}

func (sendArgs) Kind() string { return "send" }

// riverScheduler is River's scheduled jobs, worked by one of the programs below.
func riverScheduler(worker string) scheduler {
	insert := func(state, due string) string {
		return `INSERT INTO river_job (kind, max_attempts, state, scheduled_at, args) SELECT 'send', 25, '` + state + `', ` + due + `,
			jsonb_build_object('topic', topic, 'key', key, 'payload', convert_from(payload, 'UTF8')) FROM ` + eventsSQL
	}
	var inserter *river.Client[pgx.Tx] // of the current trial
	create := func(ctx context.Context, t *trial) error {
		pool, err := pgxpool.New(ctx, t.cfg.DatabaseURL+"&pool_max_conns=16")
		if err != nil {
			return err
		}
		t.cleanup(pool.Close)
		migrator, err := rivermigrate.New(riverpgxv5.New(pool), &rivermigrate.Config{Logger: t.cfg.Logger})
		if err != nil {
			return err
		}
		if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
			return err
		}
		inserter, err = river.NewClient(riverpgxv5.New(pool), &river.Config{})
		return err
	}
	return scheduler{
		relay: relay{table: table{name: "river_job", create: create, insert: insert("available", "now()")}, start: program(worker)},
		table: "river_job", column: "scheduled_at", insert: insert("scheduled", "now() + interval '1 day'"),
		schedule: func(ctx context.Context, _ *trial, e outbox.Event, due time.Time) error {
			_, err := inserter.Insert(ctx, sendArgs{e.Topic, e.AggregateID, string(e.Payload)}, &river.InsertOpts{ScheduledAt: due})
			return err
		},
	}
}

// workWithRiver sends each job's record with acks from all replicas. A zero poll leaves River's defaults.
func workWithRiver(poll time.Duration) func(context.Context, job) error {
	return func(ctx context.Context, j job) error {
		pool, err := pgxpool.New(ctx, j.DatabaseURL+"&pool_max_conns=16")
		if err != nil {
			return err
		}
		defer pool.Close()
		kafka, err := kgo.NewClient(kgo.SeedBrokers(j.Brokers...), kgo.ProducerLinger(0))
		if err != nil {
			return err
		}
		defer kafka.Close()
		workers := river.NewWorkers()
		river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[sendArgs]) error {
			return kafka.ProduceSync(ctx, &kgo.Record{Topic: job.Args.Topic, Key: []byte(job.Args.Key), Value: []byte(job.Args.Payload)}).FirstErr()
		}))
		client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{
			Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: riverWorkers}}, Workers: workers,
			FetchPollInterval: poll, FetchCooldown: poll / 4,
		})
		if err != nil {
			return err
		}
		if err := client.Start(ctx); err != nil {
			return err
		}
		<-client.Stopped()
		return nil
	}
}
