package outbox

import (
	"context"
	"database/sql"

	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/store"
)

// This file fits watermill-sql's publisher to Tailrace's table. That publisher
// calls only ExecContext and InsertQuery. The embedded interfaces stay nil and
// stand for the rest, which is for watermill-sql's subscriber.

// To watermill-sql a topic is a table, and there is one. Each row names its own
// destination, so events for several topics cost one round trip.
const outboxTopic = "outbox_events"

// executor puts back the caller's context, which watermill-sql drops.
type executor struct {
	wsql.ContextExecutor
	ctx context.Context
	tx  Tx
}

func (e executor) ExecContext(_ context.Context, query string, args ...any) (sql.Result, error) {
	result, err := e.tx.ExecContext(e.ctx, query, args...)
	if err != nil {
		return nil, statementError{err}
	}
	return result, nil
}

type statementError struct{ error }

type rowKey struct{}

func carry(row *store.Event) *message.Message {
	msg := &message.Message{UUID: row.ID, Payload: row.Payload}
	msg.SetContext(context.WithValue(context.Background(), rowKey{}, row))
	return msg
}

type schemaAdapter struct {
	wsql.SchemaAdapter
	schema string
}

func (a schemaAdapter) InsertQuery(_ string, messages message.Messages) (wsql.Query, error) {
	rows := make([]*store.Event, len(messages))
	for i, msg := range messages {
		rows[i] = msg.Context().Value(rowKey{}).(*store.Event)
	}
	query, args, err := store.InsertEvents(a.schema, rows)
	return wsql.Query{Query: query, Args: args}, err
}
