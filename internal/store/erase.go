package store

import (
	"context"

	"github.com/lib/pq"

	"github.com/tailrace-go/tailrace/internal/text"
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
		AND ($2::text = '' OR coalesce(` + messageAggregateType + `, $2::text) = $2::text) `
	// A saga does not record the types of its other keys.
	sagaOfErasure = ` (id = $1::text AND ($2::text = '' OR coalesce(aggregate_type, $2::text) = $2::text)
		OR other_keys IS NOT NULL AND other_keys @> ARRAY[$1::text]) `

	surveyed        = ` coalesce(timestamptz 'epoch' + nullif($3::bigint, 0) * interval '1 microsecond', now()) `
	erasableEvent   = eventOfErasure + `AND finished_at <=` + surveyed + `AND (payload IS NOT NULL OR headers IS NOT NULL OR error IS NOT NULL) `
	erasableMessage = messageOfErasure + `AND resolved_at <=` + surveyed
	erasableSaga    = sagaOfErasure + `AND ` + sagaEnded + ` AND closed_at <=` + surveyed + `AND (data IS NOT NULL OR id <> $1::text) `
)

// Erased counts rows of history, of the inbox and of sagas.
type Erased struct {
	Events   int `db:"events"`
	Messages int `db:"messages"`
	Sagas    int `db:"sagas"`
}

// Total is the sum of the counts.
func (e Erased) Total() int { return e.Events + e.Messages + e.Sagas }

// ErasureSurvey is what an erase would remove, and what it would leave.
type ErasureSurvey struct {
	Erased
	// At is the database's time, in microseconds since 1970.
	At int64 `db:"at"`
	// Known is set if any row is the aggregate's, erased or not.
	Known     bool `db:"known"`
	Scheduled int  `db:"scheduled"`
	Unsent    int  `db:"unsent"`
	Parked    int  `db:"parked"`
	Dead      int  `db:"dead"`
	OpenSagas int  `db:"open_sagas"`
	// Topics are those that history has the aggregate's published events on.
	Topics pq.StringArray `db:"topics"`
}

// SurveyErasure counts in one snapshot, so that a row on the move is not missed. It leaves
// out the messages that were applied at once, which only [AppliedBefore] finds.
func (h *History) SurveyErasure(ctx context.Context, e Erasure) (ErasureSurvey, error) {
	return get[ErasureSurvey](ctx, h.db, `SELECT `+micros("now()")+` AS at,
		EXISTS (SELECT FROM {schema}.outbox_history WHERE`+eventOfErasure+`) OR EXISTS (SELECT FROM {schema}.inbox WHERE`+messageOfErasure+`)
			OR EXISTS (SELECT FROM {schema}.outbox_events WHERE`+eventOfErasure+`) OR EXISTS (SELECT FROM {schema}.sagas WHERE`+sagaOfErasure+`)
			OR EXISTS (SELECT FROM {schema}.scheduled_events WHERE`+eventOfErasure+`) AS known,
		(SELECT count(*) FROM {schema}.scheduled_events WHERE`+eventOfErasure+`) AS scheduled,
		(SELECT count(*) FROM {schema}.outbox_history WHERE`+erasableEvent+`) AS events,
		(SELECT count(*) FROM {schema}.inbox WHERE`+erasableMessage+`) AS messages,
		(SELECT count(*) FROM {schema}.sagas WHERE`+erasableSaga+`) AS sagas,
		(SELECT count(*) FROM {schema}.sagas WHERE`+sagaOfErasure+`AND closed_at IS NULL) AS open_sagas,
		(SELECT count(*) FROM {schema}.outbox_events WHERE`+eventOfErasure+`) AS unsent,
		(SELECT count(*) FROM {schema}.inbox WHERE`+messageOfErasure+`AND state = 'parked') AS parked,
		(SELECT count(*) FROM {schema}.inbox WHERE`+messageOfErasure+`AND state = 'dead') AS dead,
		ARRAY (SELECT DISTINCT topic FROM {schema}.outbox_history WHERE`+eventOfErasure+`AND NOT discarded ORDER BY 1) AS topics`,
		e.AggregateID, e.AggregateType, e.Until)
}

// Erase removes the payloads, headers and errors of about most events in history, the same
// and the keys of as many resolved messages, and the state of as many ended sagas. It also
// removes the key from the messages with the ids in applied. A tombstone stays one.
// The days that it touches get a new revision, which outdates their archives.
func (h *History) Erase(ctx context.Context, tx Tx, e Erasure, applied []string, most int) (erased Erased, err error) {
	err = tx.GetContext(ctx, &erased, h.db.sql(`
		WITH events AS (
			UPDATE {schema}.outbox_history SET erased = erased OR payload IS NOT NULL, payload = NULL, headers = NULL, error = NULL
			WHERE`+erasableEvent+`AND seq <= (SELECT max(seq) FROM (
				SELECT seq FROM {schema}.outbox_history WHERE`+erasableEvent+`ORDER BY seq LIMIT $4) batch)
			RETURNING (finished_at AT TIME ZONE 'UTC')::date AS day),
		revised AS (
			INSERT INTO {schema}.history_days AS d (day, revision) SELECT DISTINCT day, 1 FROM events ORDER BY day
			ON CONFLICT (day) DO UPDATE SET revision = d.revision + 1),
		messages AS (
			UPDATE {schema}.inbox SET payload = NULL, headers = NULL, errors = NULL, key = NULL
			WHERE`+erasableMessage+`AND seq <= (SELECT max(seq) FROM (
				SELECT seq FROM {schema}.inbox WHERE`+erasableMessage+`ORDER BY seq LIMIT $4) batch)
			RETURNING 1),
		applied AS (
			UPDATE {schema}.inbox SET applied_key = NULL
			WHERE message_id = ANY ($5::text[]) AND applied_key = $6::text AND resolved_at <=`+surveyed+`
				AND ($2::text = '' OR coalesce(aggregate_type, $2::text) = $2::text)
			RETURNING 1),
		sagas AS (
			UPDATE {schema}.sagas SET data = NULL, other_keys = nullif(array_remove(other_keys, $1::text), '{}')
			WHERE`+erasableSaga+`AND (id, handler_id) IN (SELECT id, handler_id FROM {schema}.sagas WHERE`+erasableSaga+`LIMIT $4)
			RETURNING 1)
		SELECT (SELECT count(*) FROM events) AS events, (SELECT count(*) FROM messages) + (SELECT count(*) FROM applied) AS messages,
			(SELECT count(*) FROM sagas) AS sagas`),
		e.AggregateID, e.AggregateType, e.Until, most, pq.StringArray(applied), text.Identifier(e.AggregateID))
	return erased, err
}

// EraseErrors removes the errors that paused a handler or opened its breaker. Nothing records
// whose message they came from, so one stays only while it applies and does not have the id.
func (c *Controls) EraseErrors(ctx context.Context, tx Tx, e Erasure) error {
	_, err := c.db.execIn(ctx, tx, `
		UPDATE {schema}.handler_controls SET
			throttle_error = CASE WHEN throttled_until > now() AND strpos(throttle_error, $1) = 0 THEN throttle_error END,
			breaker_error = CASE WHEN breaker_until > now() AND strpos(breaker_error, $1) = 0 THEN breaker_error END
		WHERE throttle_error IS NOT NULL OR breaker_error IS NOT NULL`, e.AggregateID)
	return err
}

// WasErased is one row: found, which is true if the audit log has an erase of target.
func WasErased(target string) Query {
	return query(`SELECT EXISTS (SELECT FROM {schema}.audit WHERE action = 'erase' AND target = $1) AS found`, target).by(byScan)
}

// ArchivedDays lists the days of which an archive was ever begun, in order.
func (h *History) ArchivedDays(ctx context.Context) ([]string, error) {
	return get[pq.StringArray](ctx, h.db, `
		SELECT ARRAY (SELECT to_char(day, 'YYYY-MM-DD') FROM {schema}.history_days WHERE archive_begun_at IS NOT NULL ORDER BY day)`)
}
