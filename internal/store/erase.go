package store

import (
	"context"

	"github.com/lib/pq"
)

// Erasure names the aggregate to erase. An empty type stands for any.
type Erasure struct {
	AggregateType, AggregateID string
	// Until is the At of a survey, and spares what came after it. Zero is now.
	Until int64
}

// The rows of the aggregate with id $1 and type $2, up to the time $3. A row that names no type,
// such as the copy of a foreign dead letter, goes by the id alone.
const (
	eventOfErasure   = ` aggregate_id = $1::text AND ($2::text = '' OR coalesce(aggregate_type, $2::text) = $2::text) `
	messageOfErasure = ` key IS NOT NULL AND sha256(key) = sha256(convert_to($1::text, 'UTF8'))
		AND ($2::text = '' OR coalesce(headers ->> 'ce_aggregatetype', $2::text) = $2::text) `

	surveyed        = ` coalesce(timestamptz 'epoch' + nullif($3::bigint, 0) * interval '1 microsecond', now()) `
	erasableEvent   = eventOfErasure + `AND finished_at <=` + surveyed + `AND (payload IS NOT NULL OR headers IS NOT NULL) `
	erasableMessage = messageOfErasure + `AND resolved_at <=` + surveyed + `AND (payload IS NOT NULL OR headers IS NOT NULL OR errors IS NOT NULL) `
)

// Erased counts rows of history and of the inbox.
type Erased struct {
	Events   int `db:"events"`
	Messages int `db:"messages"`
}

// ErasureSurvey is what an erase would remove, and what it would leave.
type ErasureSurvey struct {
	Erased
	// At is the database's time, in microseconds since 1970.
	At int64 `db:"at"`
	// Known is set if any row is the aggregate's, erased or not.
	Known  bool `db:"known"`
	Unsent int  `db:"unsent"`
	Parked int  `db:"parked"`
	Dead   int  `db:"dead"`
	// Topics are those that history has the aggregate's published events on.
	Topics pq.StringArray `db:"topics"`
}

// SurveyErasure counts in one snapshot, so that a row on the move is not missed.
func (h *History) SurveyErasure(ctx context.Context, e Erasure) (ErasureSurvey, error) {
	return get[ErasureSurvey](ctx, h.db, `SELECT `+micros("now()")+` AS at,
		EXISTS (SELECT FROM {schema}.outbox_history WHERE`+eventOfErasure+`) OR EXISTS (SELECT FROM {schema}.inbox WHERE`+messageOfErasure+`)
			OR EXISTS (SELECT FROM {schema}.outbox_events WHERE`+eventOfErasure+`) AS known,
		(SELECT count(*) FROM {schema}.outbox_history WHERE`+erasableEvent+`) AS events,
		(SELECT count(*) FROM {schema}.inbox WHERE`+erasableMessage+`) AS messages,
		(SELECT count(*) FROM {schema}.outbox_events WHERE`+eventOfErasure+`) AS unsent,
		(SELECT count(*) FROM {schema}.inbox WHERE`+messageOfErasure+`AND state = 'parked') AS parked,
		(SELECT count(*) FROM {schema}.inbox WHERE`+messageOfErasure+`AND state = 'dead') AS dead,
		ARRAY (SELECT DISTINCT topic FROM {schema}.outbox_history WHERE`+eventOfErasure+`AND NOT discarded ORDER BY 1) AS topics`,
		e.AggregateID, e.AggregateType, e.Until)
}

// Erase removes the payloads and headers of about most events in history, and as
// many discarded messages, in the caller's transaction. A tombstone stays one.
// The days that it touches get a new revision, which outdates their archives.
func (h *History) Erase(ctx context.Context, tx Tx, e Erasure, most int) (erased Erased, err error) {
	err = tx.GetContext(ctx, &erased, h.db.sql(`
		WITH events AS (
			UPDATE {schema}.outbox_history SET erased = erased OR payload IS NOT NULL, payload = NULL, headers = NULL
			WHERE`+erasableEvent+`AND seq <= (SELECT max(seq) FROM (
				SELECT seq FROM {schema}.outbox_history WHERE`+erasableEvent+`ORDER BY seq LIMIT $4) batch)
			RETURNING (finished_at AT TIME ZONE 'UTC')::date AS day),
		revised AS (
			INSERT INTO {schema}.history_days AS d (day, revision) SELECT DISTINCT day, 1 FROM events ORDER BY day
			ON CONFLICT (day) DO UPDATE SET revision = d.revision + 1),
		messages AS (
			UPDATE {schema}.inbox SET payload = NULL, headers = NULL, errors = NULL
			WHERE`+erasableMessage+`AND seq <= (SELECT max(seq) FROM (
				SELECT seq FROM {schema}.inbox WHERE`+erasableMessage+`ORDER BY seq LIMIT $4) batch)
			RETURNING 1)
		SELECT (SELECT count(*) FROM events) AS events, (SELECT count(*) FROM messages) AS messages`),
		e.AggregateID, e.AggregateType, e.Until, most)
	return erased, err
}

// ArchivedDays lists the days of which an archive was ever begun, in order.
func (h *History) ArchivedDays(ctx context.Context) ([]string, error) {
	return get[pq.StringArray](ctx, h.db, `
		SELECT ARRAY (SELECT to_char(day, 'YYYY-MM-DD') FROM {schema}.history_days WHERE archive_begun_at IS NOT NULL ORDER BY day)`)
}
