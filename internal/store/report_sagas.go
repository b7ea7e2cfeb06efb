package store

import (
	"time"

	"github.com/lib/pq"
)

// sagaSummary is what a list shows of a saga, called s. A deadline has no time once its event
// has left the table of scheduled ones.
const sagaSummary = `(SELECT name FROM {schema}.handlers h WHERE h.id = s.handler_id) AS handler, s.handler_id, s.id, aggregate_type, s.started_at, step_count,
	CASE WHEN started_at IS NULL THEN 'awaited' WHEN closed_at IS NULL THEN 'open' ELSE 'ended' END AS state,
	CASE WHEN started_at IS NOT NULL THEN closed_at END AS ended_at, started_at IS NOT NULL AND data IS NULL AS erased,
	greatest(date_part('epoch', coalesce(closed_at, now()) - started_at), 0) AS age_seconds, steps -> -1 AS last_step,
	(SELECT coalesce(json_agg(d ORDER BY due_at NULLS FIRST, name), '[]') FROM (
		SELECT key AS name, (SELECT due_at FROM {schema}.scheduled_events WHERE name = value ->> 'schedule') AS due_at
		FROM jsonb_each(deadlines)) d) AS deadlines`

const sagaDetails = sagaSummary + `, data, steps,
	(SELECT json_agg(w) FROM (
		SELECT message_id AS id, topic, event_type AS type, parked_at AS at FROM {schema}.inbox i
		WHERE i.lane = s.lane AND resolved_at IS NULL ORDER BY seq LIMIT 50) w) AS waiting`

// SagaCursor is a place in the list of open sagas. The zero value is its beginning.
type SagaCursor struct {
	StartedAt time.Time
	SagaKey
}

// OpenSagas lists the oldest open sagas that come after a place. Handler 0 stands for all.
func OpenSagas(handler int32, after SagaCursor, limit int) Query {
	return query(`
		SELECT `+sagaSummary+` FROM (
			SELECT * FROM {schema}.sagas, coalesce($2::text::timestamptz, '-infinity') AS since
			WHERE closed_at IS NULL AND $1::integer IN (0, handler_id) AND started_at >= since AND (started_at, handler_id, id) > (since, $3::integer, $4::text)
			ORDER BY started_at, handler_id, id LIMIT $5) s
		ORDER BY s.started_at, s.handler_id, s.id`, handler, instant(after.StartedAt), after.Handler, after.ID, limit)
}

// SagasByID lists the sagas with one of ids, in any state. With byKey it adds those that
// have taken an event with such a key.
func SagasByID(handler int32, ids []string, byKey bool, limit int) Query {
	return query(`
		SELECT `+sagaDetails+` FROM (
			SELECT * FROM {schema}.sagas
			WHERE $1::integer IN (0, handler_id) AND (id = ANY ($2::text[]) OR $3 AND other_keys IS NOT NULL AND other_keys && $2::text[])
			ORDER BY started_at DESC LIMIT $4) s
		ORDER BY s.started_at, s.handler_id`, handler, pq.StringArray(ids), byKey, limit)
}

// AwaitedStarts counts, for each handler, the sagas whose steps wait for their start.
func AwaitedStarts() Query {
	return query(`
		SELECT (SELECT name FROM {schema}.handlers WHERE id = handler_id) AS handler, count(*) AS sagas, min(parked_at) AS since
		FROM {schema}.inbox WHERE handler_id = ANY (ARRAY (SELECT id FROM {schema}.handlers)) AND due_at = ` + untilStart + `
		GROUP BY handler_id ORDER BY 1`)
}

// HasSagas is one row: found, which is true if a handler has the state of any saga.
func HasSagas(handler int32) Query {
	return query(`SELECT EXISTS (SELECT FROM {schema}.sagas WHERE handler_id = $1) AS found`, handler).by(byScan)
}
