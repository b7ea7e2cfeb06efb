// Package forwarder sends the outbox's events to the broker, and moves each to
// history once the broker has it.
//
// Run as many as you like on one database: one is active, and the others wait
// for its lease. An outage of the broker or the database, of any length, only
// delays events.
//
// Package app runs a forwarder for a service, and "tailrace forward" runs one
// alone. Use this package to run one in a program that has no App.
package forwarder

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/google/uuid"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/observe"
	"github.com/tailrace-go/tailrace/internal/spans"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/migrations"
)

// standbyPause is how often a standby asks for the lease.
const standbyPause = 250 * time.Millisecond

// Forwarder is one candidate for sending a database's events.
type Forwarder struct {
	opts      options
	cfg       config.Config
	store     *store.Store
	publisher broker.Publisher
	spans     spans.Tracer
	nudge     wait.Signal
	lookSoon  wait.Signal // the releaser's nudge
}

// Format prints only a name: the fields hold secrets.
func (*Forwarder) Format(f fmt.State, _ rune) { fmt.Fprint(f, "forwarder.Forwarder") }

// Option is a choice for [New].
type Option func(*options)

type options struct {
	observer    func(observe.Send)
	watcher     Watcher
	sweepEvery  time.Duration
	readTimeout time.Duration
	// manualTime leaves the release of scheduled events to package tailracetest.
	manualTime bool
}

// New returns a forwarder from db to publisher. It starts nothing, and the caller
// closes both after Run. With the source debezium, publisher may be nil; then
// nothing is sent until Debezium is enabled.
func New(db *sql.DB, publisher broker.Publisher, cfg config.Config, opts ...Option) (*Forwarder, error) {
	cfg, err := cfg.Resolve()
	if err != nil {
		return nil, err
	}
	if db == nil {
		return nil, errors.New("the forwarder has no database: pass a pool, such as app.Open's")
	}
	return FromStore(store.New(db, cfg.Schema), publisher, cfg, nil, opts...)
}

// FromStore is [New] for an App, which has resolved cfg and shares its store. It is not
// part of the public API. The observer is called after each send, from several
// goroutines, and the topic waits while it runs.
func FromStore(s *store.Store, publisher broker.Publisher, cfg config.Config, observer func(observe.Send), opts ...Option) (*Forwarder, error) {
	o := options{observer: observer, sweepEvery: time.Minute, readTimeout: store.Timeout}
	for _, opt := range opts {
		opt(&o)
	}
	_, o.manualTime = publisher.(interface{ ReleasesScheduledEvents() })
	switch {
	case publisher == nil && cfg.Source != config.SourceDebezium:
		return nil, errors.New("the forwarder has no publisher: pass a broker, such as kafka.New's")
	case cfg.Source == config.SourceCDC && o.watcher == nil:
		return nil, errors.New(`TAILRACE_SOURCE (Config.Source) is "cdc", which this program was built without: ` +
			`pass app.WithCDC(cdc.New) to app.New, or forwarder.WithWatcher to forwarder.New, or choose polling`)
	}
	return &Forwarder{
		opts: o, cfg: cfg, store: s, publisher: withHandlersQueues(publisher, s.Routes), spans: spans.New(cfg),
		nudge: wait.NewSignal(), lookSoon: wait.NewSignal(),
	}, nil
}

// Nudge says that events have just been committed, which saves them the wait
// for the next poll. It never blocks.
func (f *Forwarder) Nudge() {
	f.nudge.Send()
	f.lookSoon.Send()
}

// Run forwards, or stands by, until ctx ends. It then finishes the sends in
// flight, hands the lease over and returns nil. It returns an error only for
// what waiting cannot fix: [migrations.ErrOutdated], [migrations.ErrIncompatible],
// or the server's own for a missing right or table.
func (f *Forwarder) Run(ctx context.Context) error {
	relay, err := startRelay(f.publisher, f.grace(), f.cfg.Logger)
	if err != nil {
		return err
	}
	defer relay.stop()
	host, _ := os.Hostname() // only a hint for operators
	holder := fmt.Sprintf("%s pid %d (%.8s)", host, os.Getpid(), uuid.NewString())

	for failures, checked := 0, false; ; {
		began := time.Now()
		if !checked {
			err = migrations.CheckStore(ctx, f.store)
			checked = err == nil
		}
		if checked {
			err = f.serveTerm(ctx, holder, relay)
		}
		pause := standbyPause
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, migrations.ErrOutdated), errors.Is(err, migrations.ErrIncompatible):
			return err
		case store.Misconfigured(err):
			if version := migrations.CheckStore(ctx, f.store); errors.Is(version, migrations.ErrIncompatible) {
				return version // a later release has migrated under this one
			}
			return fmt.Errorf("forward from schema %s: %w: migrate it, and grant this role the forwarder's privileges", f.cfg.Schema, err)
		case errors.Is(err, errStartOver):
			pause = 0
		case errors.Is(err, errStandAside):
			pause = 4 * standbyPause
		case errors.Is(err, store.ErrDeposed):
			failures = 0
		default:
			if failures++; time.Since(began) > time.Minute {
				failures = 1
			}
			pause = wait.Backoff(50*time.Millisecond, 2*time.Second, failures)
			f.cfg.Logger.Warn("the forwarder cannot use the database, and will try again", "error", err)
		}
		wait.Sleep(ctx, pause)
	}
}

// grace is the time for each stage of a stop: sends, moves, the release.
func (f *Forwarder) grace() time.Duration { return min(f.cfg.ShutdownTimeout/10, 2*time.Second) }
