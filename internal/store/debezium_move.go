package store

import "context"

// Committed is an event that has been seen in the outbox.
type Committed struct {
	Seq          int64 `db:"seq"`
	PayloadBytes int   `db:"payload_bytes"`
}

// CommittedAfter lists the lowest events above seq, at most limit of them.
func (o *Outbox) CommittedAfter(ctx context.Context, seq int64, limit int) (events []Committed, err error) {
	err = o.db.short(ctx, func(ctx context.Context, tx Tx) error {
		return tx.SelectContext(ctx, &events, o.db.sql(`
			SELECT seq, coalesce(octet_length(payload), 0) AS payload_bytes
			FROM {schema}.outbox_events WHERE seq > $1 ORDER BY seq LIMIT $2`), seq, limit)
	})
	return events, err
}

// LogPosition is a place in the WAL, and the database's time at it.
type LogPosition struct {
	LSN    string `db:"lsn"`
	Micros int64  `db:"micros"`
}

// LogEnd returns a position past the commit of everything that has been seen. It
// is where WAL is inserted, because a commit can be seen before it is written.
func (r *Replication) LogEnd(ctx context.Context) (LogPosition, error) {
	return get[LogPosition](ctx, r.db,
		`SELECT pg_current_wal_insert_lsn()::text AS lsn, `+micros("clock_timestamp()")+` AS micros`)
}

// MoveConfirmed moves to history the events in ranges, all of which were seen
// before position, if Debezium's slot has confirmed it. It reports whether it had.
//
// The time keeps out an event that got one of those numbers anew, after a crash
// that lost commits.
func (o *Outbox) MoveConfirmed(ctx context.Context, fence int64, ranges []Range, position LogPosition, keepPayloads bool) (confirmed bool, err error) {
	los, his := bounds(ranges, Unbounded)
	err = o.lease.fenced(ctx, fence, func(ctx context.Context, tx Tx) error {
		err := tx.GetContext(ctx, &confirmed, o.db.sql(`
			SELECT EXISTS (SELECT FROM {schema}.debezium_slot WHERE whole AND confirmed_flush_lsn >= $1::text::pg_lsn)`), position.LSN)
		if err != nil || !confirmed {
			return err
		}
		err = o.move(ctx, tx, `
			WITH moved AS (
				DELETE FROM {schema}.outbox_events USING unnest($1::bigint[], $2::bigint[]) AS run (lo, hi)
				WHERE seq BETWEEN run.lo AND run.hi AND `+micros("created_at")+` <= $3::bigint
				RETURNING `+eventColumns+`)
			INSERT INTO {schema}.outbox_history (`+eventColumns+`, erased, finished_at, discarded)
			SELECT `+historyValues("$4")+`, now(), false FROM moved`,
			los, his, position.Micros, keepPayloads)
		if err != nil {
			return err
		}
		// While the two overlap, the connector can send what a forwarder was refused.
		return o.forgetFailures(ctx, tx)
	})
	return confirmed, err
}
