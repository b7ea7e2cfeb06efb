package store

import (
	"context"
	"time"

	"github.com/lib/pq"
)

// Stuck chooses among failed events and unresolved messages. A zero field other
// than States matches all.
type Stuck struct {
	States       []string
	IDs          []string
	Handler      int32
	Topic, Key   string
	Since, Until time.Time
}

// StuckRow is a failed event, which has the handler 0, or an unresolved message.
type StuckRow struct {
	// Handler is the one under which the row is stored, and Owner the one that has its route now.
	Handler, Owner          int32
	Seq                     int64
	ID, State, Topic, Type  string
	Key                     []byte
	Attempts                int
	Error                   string
	FailedAt, NextAttemptAt time.Time
	// WrittenIn is the transaction that last wrote the row. Nothing writes to a failed
	// event or a dead letter until it is replayed, so it tells one death from the next.
	WrittenIn uint32
}

const stuckRows = ` FROM (
		SELECT 0 AS handler_id, 0 AS owner, seq, id, 'failed' AS state, topic, convert_to(aggregate_id, 'UTF8') AS key, event_type AS type,
			failed_at AS at, attempts, error, NULL::jsonb AS errors, NULL::integer AS broker_partition, NULL::bigint AS broker_offset,
			headers, payload, f.xmin AS written_in, NULL::bigint AS lane, NULL::timestamptz AS due_at, NULL::boolean AS running, aggregate_id
		FROM` + failedEvents + `
		UNION ALL
		SELECT handler_id, ` + routeOwner + `, seq, message_id, ` + messageState + `, topic, key, coalesce(nullif(event_type, ''), headers ->> 'ce_type'),
			coalesce((errors -> -1 ->> 'at')::timestamptz, parked_at), attempts, errors -> -1 ->> 'error', errors, broker_partition, broker_offset,
			headers, payload, i.xmin, lane, due_at, running, NULL
		FROM {schema}.inbox i WHERE resolved_at IS NULL) stuck
	WHERE state = ANY ($1::text[]) AND (coalesce(cardinality($2::text[]), 0) = 0 OR id = ANY ($2::text[]))
		AND ($3::integer = 0 OR owner = $3::integer) AND ($4::text = '' OR topic = $4::text)
		AND ($5::text = '' OR key = convert_to($5::text, 'UTF8'))
		AND ($6::text IS NULL OR at >= $6::text::timestamptz) AND ($7::text IS NULL OR at < $7::text::timestamptz)
	ORDER BY handler_id, seq`

// nextAttempt is null while an attempt runs, when due_at is the end of its hold.
const nextAttempt = `CASE WHEN state = 'parked' AND running IS NULL AND due_at < ` + never + ` THEN due_at END`

func (f Stuck) query(columns string) Query {
	return query(`SELECT `+columns+stuckRows, pq.StringArray(f.States), pq.StringArray(f.IDs), f.Handler, f.Topic, f.Key, instant(f.Since), instant(f.Until))
}

// EachStuck streams the rows that f chooses: the events first, then each handler's messages, the oldest first.
func (r *Report) EachStuck(ctx context.Context, f Stuck, visit func(StuckRow)) error {
	return r.db.EachStuck(ctx, r.tx, f, visit)
}

// EachStuck is [Report.EachStuck] in the caller's transaction.
func (db *DB) EachStuck(ctx context.Context, tx Tx, f Stuck, visit func(StuckRow)) error {
	q := f.query(`handler_id, owner, seq, id, state, topic, coalesce(type, ''), key, coalesce(attempts, 0), coalesce(error, ''), ` +
		micros("at") + `, coalesce(` + micros(nextAttempt) + `, 0), written_in::text::bigint`)
	// Under the generic plan, a few ids would cost a pass over all the rows.
	if _, err := tx.ExecContext(ctx, `SET LOCAL plan_cache_mode = force_custom_plan`); err != nil {
		return err
	}
	rows, err := tx.QueryContext(ctx, db.sql(q.text), q.args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var r StuckRow
		var failed, next int64
		err := rows.Scan(&r.Handler, &r.Owner, &r.Seq, &r.ID, &r.State, &r.Topic, &r.Type, &r.Key, &r.Attempts, &r.Error, &failed, &next, &r.WrittenIn)
		if err != nil {
			return err
		}
		if r.FailedAt = time.UnixMicro(failed).UTC(); next != 0 {
			r.NextAttemptAt = time.UnixMicro(next).UTC()
		}
		visit(r)
	}
	return rows.Err()
}

// Details lists the rows in full, each with its place among those of its key.
func (f Stuck) Details() Query {
	return f.query(`id, state, topic, (SELECT name FROM {schema}.handlers h WHERE h.id = owner) AS handler, owner,
		encode(key, 'base64') AS raw_key, type, at, attempts, error, errors, broker_partition AS partition, broker_offset AS offset,
		headers AS stored_headers, encode(payload, 'base64') AS payload,
		` + nextAttempt + ` AS next_attempt_at, running, due_at >= ` + never + ` AS awaits_route,
		(SELECT message_id FROM {schema}.inbox i WHERE i.lane = stuck.lane AND i.seq < stuck.seq AND resolved_at IS NULL ORDER BY i.seq LIMIT 1) AS held_behind,
		CASE WHEN aggregate_id IS NULL THEN (SELECT count(*) FROM {schema}.inbox i WHERE i.lane = stuck.lane AND i.seq > stuck.seq AND resolved_at IS NULL)
		ELSE (SELECT count(*) FROM {schema}.outbox_events e WHERE e.seq > stuck.seq AND e.topic = stuck.topic AND e.aggregate_id = stuck.aggregate_id)
		END AS holds_back`)
}

// HandlerNames lists every name that a handler has had.
func HandlerNames() Query {
	return query(`
		SELECT n.name, n.handler_id, n.name = h.name AS latest, h.retired_at IS NOT NULL AS retired
		FROM {schema}.handler_names n JOIN {schema}.handlers h ON h.id = n.handler_id ORDER BY n.name`)
}
