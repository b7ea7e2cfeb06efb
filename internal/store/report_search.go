package store

import (
	"time"

	"github.com/lib/pq"

	"github.com/tailrace-go/tailrace/internal/text"
)

// A search lists hits: the id of an event or a message, the term that it has, as which
// field, and its aggregate type.

// messageAggregateType is that of a row of the inbox.
const messageAggregateType = `coalesce(aggregate_type, nullif(headers ->> 'ce_aggregatetype', ''))`

// firstHits keeps the first $2 of a query's hits for each term, field and aggregate type,
// so that a busy order 42 does not hide user 42.
func firstHits(hits, order string) string {
	return `SELECT id, term, field, aggregate_type FROM (
		SELECT *, row_number() OVER (PARTITION BY term, field, aggregate_type ORDER BY ` + order + `) AS n FROM (` + hits + `) hits) ranked
		WHERE n <= $2 ORDER BY n LIMIT 50 * $2`
}

// KnownIDs lists the terms that history, the inbox or the audit log has as an id or a cause.
func KnownIDs(terms []string) Query {
	return query(`
		SELECT term AS id, term, 'id' AS field FROM unnest($1::text[]) AS term
		WHERE (SELECT true FROM {schema}.outbox_history WHERE id = term LIMIT 1) OR (SELECT true FROM {schema}.outbox_history WHERE causation_id = term LIMIT 1)
			OR (SELECT true FROM {schema}.inbox WHERE message_id = term LIMIT 1) OR (SELECT bool_or(true) FROM {schema}.audit WHERE ids @> ARRAY[term])`,
		pq.StringArray(terms))
}

// FinishedHits searches the keys in history, the latest first.
func FinishedHits(terms []string, limit int) Query {
	return query(firstHits(`
		SELECT id, aggregate_id AS term, 'key' AS field, aggregate_type, seq FROM {schema}.outbox_history WHERE aggregate_id = ANY ($1::text[])`,
		`seq DESC`), pq.StringArray(terms), limit)
}

// UnsentHits searches the outbox.
func UnsentHits(terms []string, limit int) Query {
	return query(firstHits(`
		SELECT v.*, aggregate_type, seq FROM {schema}.outbox_events e, LATERAL (VALUES
			(e.id, e.id, 'id'), (causation_id, causation_id, 'id'), (e.id, aggregate_id, 'key'), (e.id, correlation_id, 'correlation')) v (id, term, field)
		WHERE (e.id = ANY ($1::text[]) OR causation_id = ANY ($1::text[]) OR aggregate_id = ANY ($1::text[]) OR correlation_id = ANY ($1::text[]))
			AND term = ANY ($1::text[])`, `seq`), pq.StringArray(terms), limit).by(byScan)
}

// ParkedHits searches the keys of the messages that were ever parked, and the correlation
// ids of those that are unresolved. The unresolved come first, and then the latest.
func ParkedHits(terms []string, limit int) Query {
	return query(firstHits(`
		SELECT message_id AS id, term, 'key' AS field, `+messageAggregateType+` AS aggregate_type, resolved_at, seq
		FROM unnest($1::text[]) AS term JOIN {schema}.inbox ON key IS NOT NULL AND sha256(key) = sha256(convert_to(term, 'UTF8'))
		UNION ALL
		SELECT message_id, headers ->> 'correlation_id', 'correlation', NULL, resolved_at, seq
		FROM {schema}.inbox WHERE resolved_at IS NULL AND headers ->> 'correlation_id' = ANY ($1::text[])`,
		`resolved_at DESC NULLS FIRST, seq`), pq.StringArray(terms), limit)
}

// DaysOfHistory lists the start of each day that history may have events of, the latest first.
func DaysOfHistory() Query {
	return query(`SELECT DISTINCT day::timestamptz AS start FROM {schema}.kept_days() AS day WHERE day <= current_date ORDER BY 1 DESC`)
}

// CorrelatedHits reads a whole day of history for its correlation ids.
func CorrelatedHits(terms []string, limit int, day time.Time) Query {
	return query(firstHits(`
		SELECT id, correlation_id AS term, 'correlation' AS field, NULL AS aggregate_type, seq FROM {schema}.outbox_history
		WHERE correlation_id = ANY ($1::text[]) AND finished_at >= $3::text::timestamptz AND finished_at < $4::text::timestamptz`,
		`seq`), pq.StringArray(terms), limit, instant(day), instant(day.AddDate(0, 0, 1))).by(byScan)
}

// AppliedPage is what a stretch of the inbox has of some keys.
type AppliedPage struct {
	// Rows counts the stretch, and Oldest is where it ends.
	Rows   int       `json:"rows"`
	Oldest time.Time `json:"oldest"`
	// Hits are the latest first.
	Hits []AppliedHit `json:"hits"`
	// Unlabelled is the time of its latest applied message whose row has no Label.
	Unlabelled time.Time `json:"unlabelled"`
}

// AppliedHit is a message that was applied at once.
type AppliedHit struct {
	ID            string `json:"id"`
	AggregateType string `json:"aggregate_type"`
	// Key is the key's place among those that were asked for.
	Key int `json:"key"`
}

// AppliedBefore is one AppliedPage, of about size rows that were resolved before a time, or
// of the latest. No index has these keys: every message would pay for it.
func AppliedBefore(keys []string, before time.Time, size int) Query {
	stored := make(pq.StringArray, len(keys))
	for i, key := range keys {
		stored[i] = text.Identifier(key)
	}
	return query(`
		SELECT count(*) AS rows, min(resolved_at) AS oldest, max(resolved_at) FILTER (WHERE unlabelled) AS unlabelled,
			json_agg(json_build_object('id', message_id, 'aggregate_type', aggregate_type, 'key', array_position($1::text[], applied_key) - 1))
				FILTER (WHERE applied_key = ANY ($1::text[])) AS hits
		FROM (
			SELECT resolved_at, message_id, aggregate_type, applied_key, topic IS NULL AND key IS NULL AND state = 'applied' AS unlabelled
			FROM {schema}.inbox WHERE resolved_at < coalesce($2::text, 'infinity')::timestamptz
			ORDER BY resolved_at DESC FETCH FIRST ($3::integer) ROWS WITH TIES) page`, stored, instant(before), size)
}
