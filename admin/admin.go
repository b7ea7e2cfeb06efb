// Package admin is what an operator does to a Tailrace outbox and inbox: see how
// it is doing, find an event, and mend what is stuck.
//
// Each operation is a method of [Admin], and its result marshals to JSON. The
// command line, the HTTP API and the dashboard are thin layers over them. Every
// change is recorded in the audit log, in the transaction that makes it.
package admin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/cluster"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/migrations"
)

// Errors for errors.Is. With any of them, nothing was changed.
var (
	// ErrInvalid means that a request is malformed, or past a limit.
	ErrInvalid = errors.New("invalid request")
	// ErrNotFound means that nothing fits an id or a name.
	ErrNotFound = errors.New("not found")
	// ErrDeclined means that [Change.Confirm] said no.
	ErrDeclined = errors.New("not confirmed, so nothing was changed")
)

// Admin operates on one schema. It is safe for concurrent use.
type Admin struct {
	cfg   config.Config
	db    *sql.DB
	store *store.Store
	kafka *cluster.Client // nil if there is none to ask
}

// New returns the operations on cfg.Schema in db. With cfg.Kafka.Brokers they also
// ask Kafka for lag, topic settings and records. It connects to nothing.
func New(db *sql.DB, cfg config.Config, _ ...Option) (*Admin, error) {
	cfg, err := cfg.Resolve()
	if err != nil {
		return nil, err
	}
	if db == nil {
		return nil, errors.New("there is no database: pass the pool from app.Open, or your own")
	}
	a := &Admin{cfg: cfg, db: db, store: store.New(db, cfg.Schema)}
	if len(cfg.Kafka.Brokers) > 0 {
		if a.kafka, err = cluster.New(cfg.Kafka); err != nil {
			return nil, err
		}
	}
	return a, nil
}

// Seconds is a length of time, which JSON gives as a number.
type Seconds float64

// Duration converts s.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// String rounds s for a person to read, as in 12ms, 5m3s or 2d4h.
func (s Seconds) String() string { return text.Roughly(s.Duration()) }

// refusal is ErrInvalid or ErrNotFound, in words that stand by themselves.
type refusal struct {
	kind    error
	message string
}

func (r refusal) Error() string { return r.message }
func (r refusal) Unwrap() error { return r.kind }

func invalid(format string, args ...any) error {
	return refusal{ErrInvalid, fmt.Sprintf(format, args...)}
}

func notFound(format string, args ...any) error {
	return refusal{ErrNotFound, fmt.Sprintf(format, args...)}
}

// report runs fn on one snapshot of the database.
func (a *Admin) report(ctx context.Context, fn func(context.Context, *store.Report) error) error {
	return a.explain(ctx, a.store.Report(ctx, store.Timeout, fn))
}

// explain adds the fix to an error that comes of a missing table or right.
func (a *Admin) explain(ctx context.Context, err error) error {
	if !store.Misconfigured(err) {
		return err
	}
	if version := migrations.Check(ctx, a.db, a.cfg); errors.Is(version, migrations.ErrOutdated) {
		return version
	}
	return fmt.Errorf(`%w: run "tailrace doctor" to see what this role lacks`, err)
}
