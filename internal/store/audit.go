package store

import (
	"context"

	"github.com/lib/pq"

	"github.com/tailrace-go/tailrace/internal/text"
)

// Audit is the log of operators' changes.
type Audit struct{ db *DB }

// AuditEntry says who changed what, and why.
type AuditEntry struct {
	Actor  string
	Action string
	// Target is what was asked for, such as a filter, in words.
	Target  string
	Reason  string
	Changed int
	// IDs are the events or messages whose trace should show the entry.
	IDs []string
}

const insertEntry = `INSERT INTO {schema}.audit (actor, action, target, reason, changed, ids) SELECT $1, $2, $3, $4, $5::bigint, $6::text[]`

func (e AuditEntry) values() []any {
	return []any{text.Clip(e.Actor, maxErrorBytes), e.Action, text.Clip(e.Target, maxErrorBytes), text.Clip(e.Reason, maxErrorBytes),
		e.Changed, pq.StringArray(e.IDs)}
}

// Change runs change in a short transaction, with the audit entry that it
// returns unless that counts no change. After a deadlock it runs change again.
func (a *Audit) Change(ctx context.Context, change func(context.Context, Tx) (AuditEntry, error)) (entry AuditEntry, err error) {
	err = a.transact(ctx, func(ctx context.Context, tx Tx) error {
		if entry, err = change(ctx, tx); err != nil || entry.Changed == 0 {
			return err
		}
		return a.db.audit(ctx, tx, entry)
	})
	return entry, err
}

func (db *DB) audit(ctx context.Context, tx Tx, entry AuditEntry) error {
	_, err := db.execIn(ctx, tx, insertEntry, entry.values()...)
	return err
}

func (a *Audit) transact(ctx context.Context, fn func(context.Context, Tx) error) (err error) {
	const attempts = 5
	for range attempts {
		if err = a.db.short(ctx, fn); SQLState(err) != deadlockDetected {
			break
		}
	}
	return err
}

// AuditOf lists the latest entries that name any of ids, the oldest first.
func AuditOf(ids []string, limit int) Query {
	return query(`
		SELECT * FROM (
			SELECT id, at, actor, database_user, action, target, reason, changed,
				ARRAY(SELECT i FROM unnest(ids) AS i WHERE i = ANY ($1::text[])) AS ids
			FROM {schema}.audit WHERE ids && $1::text[] ORDER BY id DESC LIMIT $2) latest
		ORDER BY id`, pq.StringArray(ids), limit)
}
