// Package admin is what an operator does to a Tailrace outbox and inbox: see how
// it is doing, find an event, and fix what is stuck.
//
// Each operation is a method of [Admin], and its result marshals to JSON. The
// command line, the HTTP API and the dashboard are thin layers over them. Every
// change is recorded in the audit log, in the transaction that makes it.
//
// An event is on the outbox's side: unsent, held, failed, published or discarded. A
// message is on the inbox's side, and has a state for each handler: applied, parked,
// held, dead or discarded. Results may gain fields, and their strings values.
//
// On a schema that this release cannot run on, an operation returns
// [migrations.ErrOutdated] or [migrations.ErrIncompatible].
package admin

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/schemas"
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
	cfg     config.Config
	store   *store.Store
	kafka   *kafkaclient.Client // nil if there is none to ask
	queues  Queues              // likewise
	schemas schemas.Registry    // likewise
}

// Format prints only a name: the fields hold secrets.
func (*Admin) Format(f fmt.State, _ rune) { fmt.Fprint(f, "admin.Admin") }

// New returns the operations on cfg.Schema in db. With cfg.Kafka.Brokers they also
// ask Kafka for lag, topic settings and records. It connects to nothing.
func New(db *sql.DB, cfg config.Config) (*Admin, error) {
	cfg, err := cfg.Resolve()
	if err != nil {
		return nil, err
	}
	if db == nil {
		return nil, errors.New("there is no database: pass the pool from app.Open, or your own")
	}
	return FromStore(store.New(db, cfg.Schema), cfg)
}

// FromStore is [New] for an App, which has resolved cfg and shares its store. It is not
// part of the public API.
func FromStore(s *store.Store, cfg config.Config) (a *Admin, err error) {
	a = &Admin{cfg: cfg, store: s}
	if len(cfg.Kafka.Brokers) > 0 {
		if a.kafka, err = kafkaclient.New(cfg.Kafka); err != nil {
			return nil, err
		}
	}
	if cfg.SchemaRegistry.URL != "" && schemas.Open != nil {
		if a.schemas, err = schemas.Open(cfg.SchemaRegistry); err != nil {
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

// checkSchema comes first in every operation. On another version's tables a count
// could be wrong without any error, and a change could do harm.
func (a *Admin) checkSchema(ctx context.Context) error {
	return explain(migrations.CheckStore(ctx, a.store))
}

// report runs fn on one snapshot of the database.
func (a *Admin) report(ctx context.Context, timeout time.Duration, fn func(context.Context, *store.Report) error) error {
	if err := a.checkSchema(ctx); err != nil {
		return err
	}
	return explain(a.store.Report(ctx, timeout, fn))
}

// ask is a report of one query.
func ask[T any](ctx context.Context, a *Admin, timeout time.Duration, q store.Query) (rows []T, err error) {
	err = a.report(ctx, timeout, func(ctx context.Context, r *store.Report) error {
		rows, err = store.Rows[T](ctx, r, q)
		return err
	})
	return rows, err
}

// explain adds the fix to an error that comes of a missing right.
func explain(err error) error {
	if store.Misconfigured(err) {
		return fmt.Errorf(`%w: run "tailrace doctor" to see what this role lacks`, err)
	}
	return err
}
