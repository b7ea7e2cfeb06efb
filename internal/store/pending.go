package store

import (
	"context"

	"github.com/lib/pq"
)

// This file is what package tailracetest asks of the tables.

// Pending counts the work that will go on by itself.
type Pending struct {
	// Unsent is the number of events in the outbox.
	Unsent int `db:"unsent"`
	// Due is the number of inbox rows that a worker has yet to look at.
	Due int `db:"due"`
}

// HurryPending makes every parked message that waits for a retry due now, and
// counts what is pending, but for the stalled handlers. One statement counts both kinds,
// because applying a parked message turns the one into the other.
func (in *Inbox) HurryPending(ctx context.Context, stalled []int32) (Pending, error) {
	return get[Pending](ctx, in.db, `
		WITH hurried AS (
			UPDATE {schema}.inbox SET due_at = now() WHERE due_at > now() AND due_at < `+never+` AND state = 'parked' AND running IS NULL)
		SELECT (SELECT count(*) FROM {schema}.outbox_events) AS unsent,
			(SELECT count(*) FROM {schema}.inbox WHERE due_at < `+never+` AND handler_id <> ALL ($1::integer[])) AS due`,
		append(pq.Int32Array{}, stalled...))
}

// Routed reports whether some handler takes an event type from a topic.
func (h *Handlers) Routed(ctx context.Context, topic, eventType string) (bool, error) {
	return get[bool](ctx, h.db, `
		SELECT EXISTS (SELECT FROM {schema}.handler_topics WHERE topic = $1 AND (event_types IS NULL OR $2 = ANY (event_types)))`,
		topic, eventType)
}

// HandlerMessage is a parked or dead message, with its handler's name.
type HandlerMessage struct {
	Handler   string `db:"handler"`
	HandlerID int32  `db:"handler_id"`
	Parked
}

// EveryDeadLetter returns all dead letters, oldest first.
func (in *Inbox) EveryDeadLetter(ctx context.Context) (dead []HandlerMessage, err error) {
	err = in.db.short(ctx, func(ctx context.Context, tx Tx) error {
		return tx.SelectContext(ctx, &dead, in.db.sql(`
			SELECT (SELECT name FROM {schema}.handlers WHERE id = handler_id) AS handler, handler_id, `+parkedColumns+`
			FROM {schema}.inbox WHERE state = 'dead' ORDER BY seq`))
	})
	return dead, err
}
