package main

import (
	"context"
	"database/sql"
	"sync"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker/amqp"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder/cdc"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

var defaultOutbox = sync.OnceValues(func() (*outbox.Outbox, error) { return outbox.New(config.Config{}) })

var tailraceTable = table{
	name:   "tailrace.outbox_events",
	create: func(ctx context.Context, t *trial) error { return migrations.Up(ctx, t.db, t.cfg) },
	insert: `INSERT INTO tailrace.outbox_events (id, topic, aggregate_type, aggregate_id, event_type, content_type, payload)
		SELECT id, topic, '` + aggregateType + `', key, '` + eventType + `', '` + contentType + `', payload FROM ` + eventsSQL,
	publish: func(ctx context.Context, tx *sql.Tx, events []outbox.Event) error {
		box, err := defaultOutbox()
		if err != nil {
			return err
		}
		return box.Publish(ctx, tx, events...)
	},
}

var (
	polling   = relay{table: tailraceTable, start: program("forward"), finished: movedToHistory}
	listening = relay{table: tailraceTable, start: program("forward"), finished: movedToHistory, source: config.SourceCDC}
)

// movedToHistory looks at the last row alone until that has gone, because a look
// at all of them would take CPU from the contender.
func movedToHistory(t *trial, _ *child, w workload) []condition {
	const gone = `SELECT (SELECT min(seq) FROM tailrace.outbox_events WHERE seq > (SELECT last_value FROM tailrace.outbox_seq) - $1) IS NULL`
	return []condition{t.holds(gone, 1), t.holds(gone, w.Events)}
}

// withApp runs fn on an App with the default settings.
func withApp(j job, role config.Role, fn func(*app.App) error) error {
	cfg := j.config()
	cfg.Roles = []config.Role{role}
	db, err := app.Open(cfg)
	if err != nil {
		return err
	}
	defer db.Close()
	a, err := app.New(db, cfg, app.WithCDC(cdc.New), app.WithRabbitMQ(amqp.New))
	if err != nil {
		return err
	}
	return fn(a)
}

// forwardWithTailrace does what `tailrace forward` does.
func forwardWithTailrace(ctx context.Context, j job) error {
	return withApp(j, config.RoleForwarder, func(a *app.App) error { return a.Run(ctx) })
}
