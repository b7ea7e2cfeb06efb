package store

import (
	"context"

	"github.com/lib/pq"
)

// Waiting chooses among scheduled events. A zero field matches all.
type Waiting struct {
	// Names are names or ids.
	Names      []string
	Topic, Key string
}

func (f Waiting) query(columns string, after DuePosition, limit int) Query {
	return query(`
		SELECT `+columns+` FROM {schema}.scheduled_events
		WHERE (coalesce(cardinality($1::text[]), 0) = 0 OR name = ANY ($1::text[]) OR id = ANY ($1::text[]))
			AND ($2::text = '' OR topic = $2::text) AND ($3::text = '' OR aggregate_id = $3::text)
			AND (due_at, seq) > (timestamptz 'epoch' + $4::bigint * interval '1 microsecond', $5::bigint)
		ORDER BY due_at, seq LIMIT $6`, pq.StringArray(f.Names), f.Topic, f.Key, after.Due, after.Seq, limit)
}

const waitingColumns = `seq, name, id, topic, aggregate_id AS key, event_type AS type, created_at, due_at`

// InOrder lists the first events past a position, by due time.
func (f Waiting) InOrder(after DuePosition, limit int) Query {
	return f.query(waitingColumns, after, limit)
}

// Details lists the first events with their payloads and headers.
func (f Waiting) Details(limit int) Query {
	return f.query(waitingColumns+`, 'scheduled' AS state, encode(convert_to(aggregate_id, 'UTF8'), 'base64') AS raw_key, created_at AS at, due_at AS next_attempt_at,
		headers AS stored_headers, encode(payload, 'base64') AS payload`, DuePosition{}, limit)
}

// countedExactly keeps a status cheap, however many events wait.
const countedExactly = 50_000

// ScheduledTally is one row: how many events wait, and the first due time.
func ScheduledTally() Query {
	return query(`
		SELECT CASE WHEN n <= $1 THEN n ELSE greatest(n, (SELECT reltuples::bigint FROM pg_catalog.pg_class WHERE oid = '{schema}.scheduled_events'::regclass)) END AS events,
			n > $1 AS estimated, next_due_at, greatest(date_part('epoch', now() - next_due_at), 0) AS overdue_seconds
		FROM (SELECT count(*) AS n, min(due_at) AS next_due_at FROM (SELECT due_at FROM {schema}.scheduled_events ORDER BY due_at LIMIT $1::integer + 1) s) counted`,
		countedExactly)
}

// ScheduledHits searches the scheduled events. A name stands for its event's id.
func ScheduledHits(terms []string, limit int) Query {
	return query(firstHits(`
		SELECT v.*, aggregate_type, due_at FROM {schema}.scheduled_events e, LATERAL (VALUES
			(e.id, e.id, 'id'), (e.id, name, 'id'), (causation_id, causation_id, 'id'),
			(e.id, aggregate_id, 'key'), (e.id, correlation_id, 'correlation')) v (id, term, field)
		WHERE (e.id = ANY ($1::text[]) OR name = ANY ($1::text[]) OR causation_id = ANY ($1::text[])
			OR aggregate_id = ANY ($1::text[]) OR correlation_id = ANY ($1::text[])) AND term = ANY ($1::text[])`, `due_at`), pq.StringArray(terms), limit)
}

// ScheduledRelated lists the scheduled events that have one of ids as their id, and then
// those that have one as their cause.
func ScheduledRelated(ids []string, limit int) Query {
	return query(`
		SELECT `+traceColumns+`, 'scheduled' AS state, due_at, name AS scheduled_as FROM {schema}.scheduled_events
		WHERE id = ANY ($1::text[]) OR causation_id = ANY ($1::text[])
		ORDER BY id = ANY ($1::text[]) DESC, due_at, seq LIMIT $2`, pq.StringArray(ids), limit)
}

// SendNow makes events due, in the order given, and returns the ids of those that still waited.
// An event that has been replaced has another seq.
func (s *Scheduled) SendNow(ctx context.Context, tx Tx, ids []string, seqs []int64) (sent []string, err error) {
	err = tx.SelectContext(ctx, &sent, s.db.sql(`
		UPDATE {schema}.scheduled_events SET due_at = least(due_at,
			statement_timestamp() - (cardinality($2::bigint[]) - array_position($2::bigint[], seq)) * interval '1 microsecond')
		WHERE id = ANY ($1::text[]) AND seq = ANY ($2::bigint[]) RETURNING id`), pq.StringArray(ids), pq.Int64Array(seqs))
	return sent, err
}

// Cancel deletes events, and returns the ids of those that still waited.
func (s *Scheduled) Cancel(ctx context.Context, tx Tx, ids []string, seqs []int64) (cancelled []string, err error) {
	err = tx.SelectContext(ctx, &cancelled, s.db.sql(`
		DELETE FROM {schema}.scheduled_events WHERE id = ANY ($1::text[]) AND seq = ANY ($2::bigint[]) RETURNING id`),
		pq.StringArray(ids), pq.Int64Array(seqs))
	return cancelled, err
}
