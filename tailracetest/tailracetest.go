// Package tailracetest tests handlers on PostgreSQL alone, with no broker and no
// sleeps.
//
// [New] gives each test a database and an [app.App] of its own. The outbox, the
// forwarder, the router and the inbox are the real ones. Only the broker is in
// memory, and it delivers nothing until the test says so: [Env.Deliver] takes one
// step, and [Env.RunUntilQuiet] follows a chain to its end. Both return when the
// work is done, so the next line can assert on your tables, on [Published] or on
// [Env.DeadLetters].
//
// The methods of an Env fail the test themselves. Call them from its goroutine.
package tailracetest

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/migrations"
)

// callTimeout bounds each call. Only a failing test spends it.
const callTimeout = time.Minute

// Env is one test's service.
type Env struct {
	// DB is the test's own database. It starts with Tailrace's schema and no other table.
	DB *sql.DB
	// App takes the handlers under test. Add them before the first call of a method
	// here, which runs it. It stops when the test ends.
	App *app.App

	t      testing.TB
	store  *store.Store
	admin  *admin.Admin
	broker *memoryBroker

	running   context.Context  // nil until App is run; it ends with Run's error
	deadSeen  int              // how many dead letters the test has asked for
	blockSeen map[string]Block // by handler, what the test was last told
}

// New creates a database, and drops it when the test ends. The server is that of
// cfg.DatabaseURL or else of the variable TAILRACE_TEST_DATABASE_URL, whose role
// needs CREATEDB. The database named there is not changed.
//
// The zero Config works. Its settings for brokers, roles, the source and the admin
// listener are ignored, and its unset retries become five attempts with no pauses.
func New(t testing.TB, cfg config.Config) *Env {
	t.Helper()
	e := &Env{t: t, broker: newMemoryBroker(), blockSeen: map[string]Block{}}
	cfg, err := forTests(t, cfg).Resolve()
	e.must(err)
	cfg.DatabaseURL = e.createDatabase(cfg.DatabaseURL)
	e.DB, err = app.Open(cfg)
	e.must(err)
	t.Cleanup(func() { _ = e.DB.Close() })
	// Parallel tests share a server that allows 100 connections by default.
	e.DB.SetMaxOpenConns(6)
	e.store = store.New(e.DB, cfg.Schema)
	e.must(migrations.Up(t.Context(), e.DB, cfg))
	e.admin, err = admin.FromStore(e.store, cfg)
	e.must(err)
	e.App, err = app.New(e.DB, cfg, app.WithBroker(e.broker))
	e.must(err)
	return e
}

func forTests(t testing.TB, cfg config.Config) config.Config {
	cfg.Roles, cfg.Source, cfg.Admin = nil, config.SourcePolling, config.Admin{}
	cfg.Kafka, cfg.RabbitMQ = config.Kafka{}, config.RabbitMQ{}
	cfg.Forwarder.PollInterval = 20 * time.Millisecond
	retry := &cfg.Handler.Retry
	retry.MaxAttempts = cmp.Or(retry.MaxAttempts, 5)
	retry.QuickDelay = cmp.Or(retry.QuickDelay, time.Millisecond)
	retry.Delay = cmp.Or(retry.Delay, time.Millisecond)
	retry.MaxDelay = cmp.Or(retry.MaxDelay, retry.Delay)
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	return cfg
}

// begin runs the App if it is not running yet, and returns the context of one call.
func (e *Env) begin() (context.Context, context.CancelFunc) {
	e.t.Helper()
	if e.running == nil {
		e.run()
	}
	ctx, cancel := context.WithTimeoutCause(e.running, callTimeout, errors.New("the handlers are still at work after a minute"))
	if err := await(ctx, e.App.Running()); err != nil {
		cancel()
		e.must(err)
	}
	return ctx, cancel
}

func (e *Env) run() {
	// Not the test's context: that ends before the cleanups, which may still ask for results.
	ctx, stop := context.WithCancel(context.Background())
	running, ended := context.WithCancelCause(context.Background())
	e.running = running
	var err error
	go func() {
		err = e.App.Run(ctx)
		ended(err)
	}()
	e.t.Cleanup(func() {
		stop()
		<-running.Done()
		if err != nil && !e.t.Failed() {
			e.t.Errorf("tailracetest: %v", err)
		}
		e.reportUnseenDeadLetters()
		e.reportUnseenBlocks()
	})
}

func (e *Env) must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatalf("tailracetest: %v", err)
	}
}
