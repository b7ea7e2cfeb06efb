package store

import (
	"context"
	"encoding/json"

	"github.com/lib/pq"
)

// Part is one transaction of a change.
type Part struct {
	Change string `json:"-"`
	Number int    `json:"-"`
	// Handler is the one whose rows it changes, or 0 for the outbox and history.
	Handler int32 `json:"handler_id"`

	// These say what was confirmed, and are the same in every part.
	Action   string `json:"action"`
	Digest   string `json:"digest"`
	Matched  int    `json:"matched"`
	Events   int    `json:"events"`
	Messages int    `json:"messages"`
	Sagas    int    `json:"sagas,omitempty"`

	Changed int `json:"changed"`
	// Busy counts the messages that were left because they were being tried.
	Busy int `json:"busy,omitempty"`
	// Groups sums up what was changed, in the caller's own form.
	Groups json.RawMessage `json:"groups,omitempty"`
	Last   bool            `json:"last,omitempty"`
}

// Once is [Audit.Change] for a part, which change completes. If the part has been made
// before, Once returns it as it was recorded, and made is false.
//
// The parts of one handler take turns, whatever change they belong to. So a dead letter
// or a failed event that change has read stays as it is until the commit.
func (a *Audit) Once(ctx context.Context, planned Part, change func(context.Context, Tx, *Part) (AuditEntry, error)) (part Part, made bool, err error) {
	err = a.transact(ctx, func(ctx context.Context, tx Tx) error {
		part = planned
		if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext('tailrace change ' || $1), $2)`, a.db.schema, part.Handler); err != nil {
			return err
		}
		var before []string
		err := tx.SelectContext(ctx, &before, a.db.sql(`SELECT detail::text FROM {schema}.change_parts WHERE change_id = $1::text::uuid AND part = $2`), part.Change, part.Number)
		if made = len(before) == 0; err != nil {
			return err
		}
		if !made {
			return json.Unmarshal([]byte(before[0]), &part)
		}
		entry, err := change(ctx, tx, &part)
		if err != nil {
			return err
		}
		part.Changed = entry.Changed
		detail, err := json.Marshal(part)
		if err != nil {
			return err
		}
		_, err = a.db.execIn(ctx, tx, `
			WITH entry AS (`+insertEntry+` WHERE $5 > 0 RETURNING id)
			INSERT INTO {schema}.change_parts (change_id, part, audit_id, detail) VALUES ($7::text::uuid, $8, (TABLE entry), $9::text::jsonb)`,
			append(entry.values(), part.Change, part.Number, string(detail))...)
		return err
	})
	return part, made, err
}

// PartsOf lists the parts of a change, in order, each with its row of audit as audit_id.
func PartsOf(change string) Query {
	return query(`SELECT audit_id, detail AS part FROM {schema}.change_parts p WHERE change_id = $1::text::uuid ORDER BY p.part`, change)
}

// An entry is the first row of a change, with the sums of all its rows. A row that
// belongs to no change is an entry by itself.
const auditEntries = `
	SELECT id, at, actor, database_user, action, target, reason, own.change_id,
		coalesce(parts.changed, a.changed) AS changed, coalesce(parts.rows, ARRAY[id]) AS rows, parts.groups AS part_groups
	FROM {schema}.audit a LEFT JOIN {schema}.change_parts own ON own.audit_id = a.id, LATERAL (
		SELECT sum((detail ->> 'changed')::bigint) AS changed, array_agg(audit_id ORDER BY part) AS rows, jsonb_agg(detail -> 'groups') AS groups
		FROM {schema}.change_parts WHERE change_id = own.change_id AND audit_id IS NOT NULL) parts
	WHERE NOT EXISTS (SELECT FROM {schema}.change_parts WHERE change_id = own.change_id AND part < own.part AND audit_id IS NOT NULL) `

// AuditBefore lists the entries below an id, the newest first.
func AuditBefore(id int64, limit int) Query {
	return query(auditEntries+`AND id < $1 ORDER BY id DESC LIMIT $2`, id, limit)
}

// AuditAfter lists the entries above an id, the oldest first.
func AuditAfter(id int64, limit int) Query {
	return query(auditEntries+`AND id > $1 ORDER BY id LIMIT $2`, id, limit)
}

// AuditEntryOf is the entry that a row belongs to.
func AuditEntryOf(row int64) Query {
	return query(auditEntries+`AND id = coalesce((SELECT min(audit_id) FROM {schema}.change_parts
		WHERE change_id = (SELECT change_id FROM {schema}.change_parts WHERE audit_id = $1)), $1)`, row)
}

// AuditRowsNaming lists the id of each row that has any of ids.
func AuditRowsNaming(ids []string) Query {
	return query(`SELECT id FROM {schema}.audit WHERE ids && $1::text[]`, pq.StringArray(ids))
}

// AuditIDs is one row: a stretch of the ids that rows have, and the total of them all.
func AuditIDs(rows []int64, skip, limit int) Query {
	return query(`
		WITH sized AS (
			SELECT id, ids, cardinality(ids) AS size, sum(cardinality(ids)) OVER (ORDER BY id) - cardinality(ids) AS before
			FROM {schema}.audit WHERE id = ANY ($1::bigint[]))
		SELECT (SELECT sum(size) FROM sized) AS total, ARRAY (
			SELECT one FROM sized, unnest(ids) WITH ORDINALITY AS u (one, n)
			WHERE before + size > $2::bigint AND before < $2 + $3::bigint AND before + n > $2 AND before + n <= $2 + $3 ORDER BY id, n) AS ids`,
		pq.Int64Array(rows), skip, limit)
}

// StatesNow counts the events and messages of a change by the state that they have now.
func StatesNow(change string) Query {
	return query(`
		SELECT state, count(*) AS count FROM (
			SELECT CASE WHEN handler <> 0 THEN (SELECT `+messageState+` FROM {schema}.inbox i WHERE message_id = one AND handler_id = handler)
				WHEN one IN (SELECT id FROM`+failedEvents+`) THEN 'failed'
				ELSE coalesce((SELECT CASE WHEN discarded THEN 'discarded' ELSE 'published' END FROM {schema}.outbox_history
					WHERE id = one AND finished_at >= a.at ORDER BY finished_at DESC LIMIT 1),
					CASE WHEN one IN (SELECT id FROM {schema}.outbox_events WHERE attempts IS NOT NULL) THEN 'unsent' END) END AS state
			FROM {schema}.change_parts p JOIN {schema}.audit a ON a.id = p.audit_id, CAST(detail ->> 'handler_id' AS integer) AS handler, unnest(ids) AS one
			WHERE change_id = $1::text::uuid) found
		WHERE state IS NOT NULL GROUP BY state ORDER BY state`, change)
}
