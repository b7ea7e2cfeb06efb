package store

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/lib/pq"
)

// Lock waits for the handler's running transactions, and holds off new ones to the end of tx.
func (p *Positions) Lock(ctx context.Context, tx Tx, handler int32) error {
	_, err := p.db.execIn(ctx, tx, `SELECT pg_advisory_xact_lock({schema}.seek_lock($1))`, handler)
	return err
}

// Jump is where a seek puts a handler in one partition.
type Jump struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	TopicID   string `json:"topic_id"`
	// From is where the handler was, and End the end of the log.
	From int64 `json:"from_offset"`
	To   int64 `json:"to_offset"`
	End  int64 `json:"end_offset"`
}

// Seek moves positions and begins a new generation, in which running instances start
// again from them. For a rebuild, what lies before each End is applied again. The
// caller holds the handler's lock.
func (p *Positions) Seek(ctx context.Context, tx Tx, handler int32, moves []Jump, rebuild bool) error {
	rows, err := json.Marshal(moves)
	if err != nil {
		return err
	}
	// Every seek keeps how far the handler had got, for a later rebuild.
	_, err = p.db.execIn(ctx, tx, `
		WITH raised AS (
			INSERT INTO {schema}.handler_generations AS g (handler_id, generation, rebuilt_at) VALUES ($1, 1, CASE WHEN $3 THEN clock_timestamp() END)
			ON CONFLICT (handler_id) DO UPDATE SET generation = g.generation + 1, rebuilt_at = coalesce(excluded.rebuilt_at, g.rebuilt_at)
			RETURNING generation)
		INSERT INTO {schema}.positions AS p (handler_id, topic, partition, topic_id, leader_epoch, next_offset, generation, rebuild_until, quiet_until)
		SELECT $1, topic, partition, topic_id, -1, to_offset, generation, CASE WHEN $3 THEN end_offset ELSE 0 END, from_offset
		FROM raised, jsonb_to_recordset($2::jsonb) AS m (topic text, partition integer, topic_id text, from_offset bigint, to_offset bigint, end_offset bigint)
		ORDER BY topic COLLATE "C", partition
		ON CONFLICT (handler_id, topic, partition) DO UPDATE
		SET topic_id = excluded.topic_id, leader_epoch = -1, next_offset = excluded.next_offset, generation = excluded.generation, saved_at = NULL,
			rebuild_until = greatest(excluded.rebuild_until, CASE WHEN p.topic_id = excluded.topic_id THEN p.rebuild_until END),
			quiet_until = greatest(excluded.quiet_until, CASE WHEN p.topic_id = excluded.topic_id THEN p.quiet_until END)`,
		handler, string(rows), rebuild)
	return err
}

// Unresolved counts a handler's parked, held and dead messages.
func (p *Positions) Unresolved(ctx context.Context, tx Tx, handler int32) (n int, err error) {
	err = tx.GetContext(ctx, &n, p.db.sql(`SELECT count(*) FROM {schema}.inbox WHERE handler_id = $1 AND resolved_at IS NULL`), handler)
	return n, err
}

// UserTable finds a table outside Tailrace's schema, by its name as SQL would have it.
// Its one column is the name, quoted.
func (db *DB) UserTable(name string) Query {
	return query(`
		SELECT format('%I.%I', nspname, relname) AS name FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace
		WHERE c.oid = to_regclass($1) AND relkind IN ('r', 'p') AND nspname <> $2`, name, db.schema)
}

// Truncate empties tables that UserTable has found.
func (db *DB) Truncate(ctx context.Context, tx Tx, tables []string) (err error) {
	if len(tables) > 0 {
		_, err = tx.ExecContext(ctx, `TRUNCATE `+strings.Join(tables, ", "))
	}
	return err
}

// Reread is a record that a rebuild may have to apply again.
type Reread struct {
	Candidate
	Topic     string
	Partition int32
	Offset    int64
	// Keep leaves its inbox row, so that it stays a repeat.
	Keep bool
	// Quiet is the result. It is set if the record's events have been published.
	Quiet bool
}

// Forget deletes the inbox rows that records got before the handler's rebuild. Doing so as
// they come keeps the rebuild itself one short transaction. A discarded message stays so.
func (p *Positions) Forget(ctx context.Context, handler int32, records []*Reread) error {
	var ids, variants, topics pq.StringArray
	var fingerprints, partitions, offsets pq.Int64Array
	var keeps, quiet pq.BoolArray
	for _, r := range records {
		ids, variants, topics = append(ids, r.ID), append(variants, r.Fingerprint.Variant(r.ID)), append(topics, r.Topic)
		fingerprints, partitions, offsets = append(fingerprints, int64(r.Fingerprint)), append(partitions, int64(r.Partition)), append(offsets, r.Offset)
		keeps = append(keeps, r.Keep)
	}
	err := p.db.short(ctx, func(ctx context.Context, tx Tx) error {
		// It need not wait for the disk: the commit that applies the records will.
		_, err := p.db.execIn(ctx, tx, `
			WITH m AS MATERIALIZED (
				SELECT m.*, quiet_until FROM unnest($2::text[], $3::text[], $4::bigint[], $5::text[], $6::integer[], $7::bigint[], $8::boolean[])
					AS m (id, variant, fingerprint, topic, partition, broker_offset, keep)
				JOIN {schema}.positions p USING (topic, partition), set_config('synchronous_commit', 'off', true),
					set_config('tailrace.rebuilding', 'on', true) AS keeps_horizon
				WHERE handler_id = $1 AND broker_offset < rebuild_until AND NOT keep),
			forgotten AS (
				DELETE FROM {schema}.inbox i USING m, unnest(ARRAY[m.id, m.variant]) AS name
				WHERE i.handler_id = $1 AND i.message_id = ANY ($2::text[] || $3::text[]) AND i.message_id = name
					AND (state = 'applied' AND {schema}.inbox_compare(i.fingerprint, m.fingerprint) = 'd'
						AND resolved_at < (SELECT rebuilt_at FROM {schema}.handler_generations WHERE handler_id = $1)) IS TRUE
				RETURNING i.message_id)
			INSERT INTO {schema}.quiet_records SELECT $1, topic, partition, broker_offset FROM m
			WHERE broker_offset >= quiet_until AND (id IN (TABLE forgotten) OR variant IN (TABLE forgotten))
			ON CONFLICT DO NOTHING`, handler, ids, variants, fingerprints, topics, partitions, offsets, keeps)
		if err != nil {
			return err
		}
		return tx.GetContext(ctx, &quiet, p.db.sql(`
			SELECT array_agg({schema}.is_quiet($1, topic, partition, broker_offset) ORDER BY n)
			FROM unnest($2::text[], $3::integer[], $4::bigint[]) WITH ORDINALITY AS m (topic, partition, broker_offset, n)`),
			handler, topics, partitions, offsets)
	})
	for i := range quiet {
		records[i].Quiet = quiet[i]
	}
	return err
}

// Mute makes the outbox drop whatever the rest of tx publishes.
func (p *Positions) Mute(ctx context.Context, tx Tx) error {
	_, err := tx.ExecContext(ctx, `SET LOCAL tailrace.rebuilding = on`)
	return err
}

// StoredPositions lists every position. One that lies before records whose loss is
// known is given as past them.
func StoredPositions() Query {
	return query(`
		SELECT handler_id, topic, partition, topic_id, greatest(next_offset, (
			SELECT max(to_offset) FROM {schema}.gaps g
			WHERE (g.handler_id, g.topic, g.partition, g.topic_id, g.cause) = (p.handler_id, p.topic, p.partition, p.topic_id, 'expired'))) AS next_offset
		FROM {schema}.positions p`).by(byScan)
}

// OpenGaps lists the gaps that nobody has accepted.
func OpenGaps() Query {
	return query(`
		SELECT h.name AS handler, handler_id, topic, partition, cause, from_offset, to_offset, found_at
		FROM {schema}.gaps JOIN {schema}.handlers h ON h.id = handler_id
		WHERE accepted_at IS NULL ORDER BY h.name, topic, partition, found_at`).by(byScan)
}

// AcceptGap closes a gap, unless it has grown since it was listed.
func (p *Positions) AcceptGap(ctx context.Context, tx Tx, handler int32, topic string, partition int32, gap Gap) (int64, error) {
	return p.db.execIn(ctx, tx, `
		UPDATE {schema}.gaps SET accepted_at = now()
		WHERE (handler_id, topic, partition, cause, from_offset, to_offset) = ($1, $2, $3, $4, $5, $6) AND accepted_at IS NULL`,
		handler, topic, partition, gap.Cause, gap.From, gap.To)
}

// SharedRoutes lists the routes that a handler has moved from or to: each is read by the
// consumer group of reader, and applied by handler.
func SharedRoutes(handler int32) Query {
	return query(`
		SELECT DISTINCT h.name AS handler, i.name AS reader, topic FROM {schema}.handler_routes r
		JOIN {schema}.handlers h ON h.id = r.handler_id JOIN {schema}.handlers i ON i.id = r.inbox_id
		WHERE r.handler_id <> r.inbox_id AND $1 IN (r.handler_id, r.inbox_id) AND r.state <> 'dropped' ORDER BY 1, 2, 3`, handler).by(byScan)
}
