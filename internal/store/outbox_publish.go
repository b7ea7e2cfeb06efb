package store

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
)

// This file fits watermill-sql's publisher to Tailrace's table. That publisher
// calls only ExecContext and InsertQuery. The embedded interfaces stay nil and
// stand for the rest, which is for watermill-sql's subscriber.

const (
	// To watermill-sql a topic is a table, and there is one. Each row names its own
	// destination, so events for several topics cost one round trip.
	outboxTopic = "outbox_events"
	// insertBytes bounds one statement, and so the memory that a large call takes.
	insertBytes = 8 << 20
)

// Execer is a transaction of any driver.
type Execer interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// PublishEvents stores events in tx, in order.
func PublishEvents(ctx context.Context, tx Execer, schema string, events []*Event) error {
	if slices.ContainsFunc(events, isScheduled) {
		// These first: replacing one can wait for a transaction whose events must come before ours.
		if err := scheduleEvents(ctx, tx, schema, events); err != nil {
			return err
		}
		events = slices.DeleteFunc(slices.Clone(events), isScheduled)
	}
	began := time.Now()
	publisher, err := wsql.NewPublisher(executor{ctx: ctx, tx: tx}, wsql.PublisherConfig{SchemaAdapter: schemaAdapter{schema: schema}}, nil)
	if err != nil {
		return err
	}
	var chunk []*message.Message
	size := 0
	for i, e := range events {
		chunk, size = append(chunk, carry(e)), size+e.Size()
		if len(chunk) < MaxInsertRows && size < insertBytes && i < len(events)-1 {
			continue
		}
		if err := publisher.Publish(outboxTopic, chunk...); err != nil {
			if failure, ok := errors.AsType[statementError](err); ok {
				return failure.error // without watermill-sql's words around it
			}
			return err
		}
		chunk, size = chunk[:0], 0
	}
	notePublished(tx, schema, len(events), began)
	return nil
}

// execFunc is an Execer that adds to the publisher's statement.
type execFunc func(ctx context.Context, query string, args ...any) (sql.Result, error)

func (f execFunc) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	return f(ctx, query, args...)
}

// fitOneStatement reports whether PublishEvents stores events with one statement at most.
func fitOneStatement(events []*Event) bool {
	size := 0
	for _, e := range events {
		size += e.Size()
	}
	return len(events) <= MaxInsertRows && size < insertBytes && !slices.ContainsFunc(events, isScheduled)
}

// PendingEvents stands in for a transaction that is not open yet. Package outbox
// checks events and leaves their rows here, for [Inbox.RecordCalls].
type PendingEvents struct {
	*sql.Tx // nil; it has the methods that an outbox.Tx needs
	Rows    []*Event
}

// executor puts back the caller's context, which watermill-sql drops.
type executor struct {
	wsql.ContextExecutor
	ctx context.Context
	tx  Execer
}

func (e executor) ExecContext(_ context.Context, query string, args ...any) (sql.Result, error) {
	result, err := e.tx.ExecContext(asOwn(e.ctx), query, args...)
	if err != nil {
		return nil, statementError{err}
	}
	return result, nil
}

type statementError struct{ error }

type rowKey struct{}

func carry(row *Event) *message.Message {
	msg := &message.Message{UUID: row.ID, Payload: row.Payload}
	msg.SetContext(context.WithValue(context.Background(), rowKey{}, row))
	return msg
}

type schemaAdapter struct {
	wsql.SchemaAdapter
	schema string
}

func (a schemaAdapter) InsertQuery(_ string, messages message.Messages) (wsql.Query, error) {
	rows := make([]*Event, len(messages))
	for i, msg := range messages {
		rows[i] = msg.Context().Value(rowKey{}).(*Event)
	}
	query, args, err := InsertEvents(a.schema, rows)
	return wsql.Query{Query: query, Args: args}, err
}
