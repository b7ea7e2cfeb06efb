// Package outbox stores events in the caller's transaction, so that an event
// exists if and only if that transaction commits. A forwarder sends them on.
//
// Name each kind of event once with [Define], and hand the values that it makes
// to [Outbox.Publish]. The package works without the rest of Tailrace: a
// process that only publishes needs no broker settings.
package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/spans"
	"github.com/tailrace-go/tailrace/internal/store"
)

// Tx is an open transaction, such as *sql.Tx or *sqlx.Tx. Tailrace never calls
// Commit or Rollback. They are here so that a pool does not compile: an event
// stored through one would survive the rollback of the work that it reports.
type Tx interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	Commit() error
	Rollback() error
}

var errNoTx = fmt.Errorf("%w: there is no transaction: pass the one that holds your own writes", ErrRefused)

// Outbox publishes events. It holds no connection, and is safe for concurrent use.
type Outbox struct {
	cfg   config.Config
	spans spans.Tracer
}

// Format prints only a name: the fields hold secrets.
func (*Outbox) Format(f fmt.State, _ rune) { fmt.Fprint(f, "outbox.Outbox") }

// New returns the outbox in cfg.Schema.
func New(cfg config.Config) (*Outbox, error) {
	cfg, err := cfg.Resolve()
	if err != nil {
		return nil, err
	}
	return &Outbox{cfg: cfg, spans: spans.New(cfg)}, nil
}

// Publish stores events in tx, in order. Correlation, causation and trace come
// from ctx.
//
// Every event is checked before any is stored. So after an [ErrRefused], or the
// error of a context that had already ended, tx is untouched and still usable.
func (o *Outbox) Publish(ctx context.Context, tx Tx, events ...Event) (err error) {
	if tx == nil {
		return errNoTx
	}
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("publish: %w", err)
	}
	if len(events) == 0 {
		return nil
	}
	work := spans.Work{Count: len(events), ID: events[0].ID, Topic: events[0].Topic}
	if slices.ContainsFunc(events, func(e Event) bool { return e.Topic != work.Topic }) {
		work.Topic = ""
	}
	ctx, span := o.spans.Create(ctx, work)
	defer func() { spans.End(span, err) }()

	rows := make([]*store.Event, len(events))
	origin := originOf(ctx, o.cfg.Service)
	for i, e := range events {
		row, err := e.row(origin, o.cfg.MaxPayloadBytes)
		if err = cmp.Or(err, e.checkRegistry(o.cfg.SchemaRegistry.URL)); err != nil {
			return fmt.Errorf("%w: %s: %w", ErrRefused, e.describe(i, len(events)), err)
		}
		rows[i] = row
	}
	if i := findSharedID(rows); i >= 0 {
		return fmt.Errorf("%w: %s: %w", ErrRefused, events[i].describe(i, len(events)), errSharedID)
	}
	if pending, ok := tx.(*store.PendingEvents); ok {
		pending.Rows = append(pending.Rows, rows...)
		return nil
	}
	return o.explain("publish", store.PublishEvents(ctx, tx, o.cfg.Schema, rows))
}

func (o *Outbox) explain(action string, err error) error {
	switch {
	case store.Misconfigured(err):
		return fmt.Errorf("%s: %w: run \"tailrace migrate\" for schema %s, and grant this role the publisher's privileges", action, err, o.cfg.Schema)
	case err != nil:
		return fmt.Errorf("%s: %w", action, err)
	}
	return nil
}

// Publisher returns a Watermill publisher that stores its messages in tx, for
// code that already makes Watermill messages. See [FromMessage].
func (o *Outbox) Publisher(ctx context.Context, tx Tx) message.Publisher {
	return txPublisher{ctx, o, tx}
}

type txPublisher struct {
	ctx    context.Context
	outbox *Outbox
	tx     Tx
}

func (p txPublisher) Publish(topic string, messages ...*message.Message) error {
	events := make([]Event, len(messages))
	for i, msg := range messages {
		events[i] = FromMessage(topic, msg)
	}
	return p.outbox.Publish(p.ctx, p.tx, events...)
}

func (txPublisher) Close() error { return nil }
