package store

import (
	"context"
	"time"
)

// For package tailracetest the clock stands still: what is left of an event's wait is
// due_at less created_at, and only Advance shortens it. So a slow test fires nothing early.

// Advance shortens every wait by that of the next event, or by limit if none ends within
// that. Events for one moment go together. It returns by how much, and whether any is now due.
func (s *Scheduled) Advance(ctx context.Context, limit time.Duration) (step time.Duration, due bool, err error) {
	err = s.db.short(ctx, func(ctx context.Context, tx Tx) error {
		var wait int64
		err := tx.QueryRowContext(ctx, s.db.sql(`
			WITH next AS (
				SELECT greatest({schema}.to_micros(due_at) - {schema}.to_micros(min(created_at)), 0) AS wait FROM {schema}.scheduled_events
				WHERE due_at <= created_at + $1::bigint * interval '1 microsecond' GROUP BY due_at ORDER BY 1 LIMIT 1),
			step AS (SELECT coalesce((SELECT wait FROM next), $1) AS wait),
			moved AS (UPDATE {schema}.scheduled_events SET due_at = due_at - wait * interval '1 microsecond' FROM step)
			SELECT wait, EXISTS (SELECT FROM next) FROM step`), (limit+time.Microsecond-1).Microseconds()).Scan(&wait, &due)
		step = time.Duration(wait) * time.Microsecond
		return err
	})
	return step, due, err
}

// ReleaseAdvanced moves the events whose wait is over to the outbox, and counts them.
func (s *Scheduled) ReleaseAdvanced(ctx context.Context) (int64, error) {
	const columns = `id, topic, aggregate_type, aggregate_id, event_type, source, content_type, correlation_id, causation_id, traceparent, headers, payload`
	return s.db.exec(ctx, `
		WITH taken AS (DELETE FROM {schema}.scheduled_events WHERE due_at <= created_at RETURNING *)
		INSERT INTO {schema}.outbox_events (`+columns+`) SELECT `+columns+` FROM taken ORDER BY due_at, seq`)
}
