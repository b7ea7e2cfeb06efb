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

// Record records e in tx, the transaction that makes the change.
func (a *Audit) Record(ctx context.Context, tx Tx, e AuditEntry) error {
	_, err := a.db.execIn(ctx, tx, `INSERT INTO {schema}.audit (actor, action, target, reason, changed, ids) VALUES ($1, $2, $3, $4, $5, $6)`,
		text.Clip(e.Actor, maxErrorBytes), e.Action, text.Clip(e.Target, maxErrorBytes), text.Clip(e.Reason, maxErrorBytes),
		e.Changed, pq.StringArray(e.IDs))
	return err
}

// Change runs change in a short transaction, with the audit entry that it
// returns unless that counts no change. After a deadlock it runs change again.
func (a *Audit) Change(ctx context.Context, change func(context.Context, Tx) (AuditEntry, error)) (entry AuditEntry, err error) {
	const attempts = 5
	for range attempts {
		err = a.db.short(ctx, func(ctx context.Context, tx Tx) error {
			if entry, err = change(ctx, tx); err != nil || entry.Changed == 0 {
				return err
			}
			return a.Record(ctx, tx, entry)
		})
		if SQLState(err) != deadlockDetected {
			break
		}
	}
	return entry, err
}

const auditColumns = `id, at, actor, database_user, action, target, reason, changed, ids`

// AuditBefore lists the entries below an id, the newest first.
func AuditBefore(id int64, limit int) Query {
	return query(`SELECT `+auditColumns+` FROM {schema}.audit WHERE id < $1 ORDER BY id DESC LIMIT $2`, id, limit)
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
