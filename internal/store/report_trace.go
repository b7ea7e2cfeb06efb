package store

import "github.com/lib/pq"

const traceColumns = `seq, id, topic, event_type AS type, aggregate_type, aggregate_id AS key, causation_id, correlation_id, created_at`

const finishedEvents = `
	SELECT ` + traceColumns + `, CASE WHEN discarded THEN 'discarded' ELSE 'published' END AS state, error,
		CASE WHEN NOT discarded THEN finished_at END AS published_at, broker_partition AS partition, broker_offset AS offset
	FROM {schema}.outbox_history WHERE `

// FinishedByID lists the rows of history that have any of ids.
func FinishedByID(ids []string) Query {
	return query(finishedEvents+`id = ANY ($1::text[])`, pq.StringArray(ids))
}

// FinishedByKey lists the latest rows of history that have any of keys.
func FinishedByKey(keys []string, limit int) Query {
	return query(finishedEvents+`aggregate_id = ANY ($1::text[]) ORDER BY seq DESC LIMIT $2`, pq.StringArray(keys), limit)
}

// FinishedByCause lists the first rows of history that any of ids caused.
func FinishedByCause(ids []string, limit int) Query {
	return query(finishedEvents+`causation_id = ANY ($1::text[]) ORDER BY seq LIMIT $2`, pq.StringArray(ids), limit)
}

// UnsentRelated lists the unsent events that have one of ids as their id or
// cause, or one of keys as their key. Those with one of ids come first. The
// outbox has no index for this, which every writer would pay for.
func UnsentRelated(ids, keys []string, limit int) Query {
	return query(`
		SELECT e.*, CASE WHEN f.error IS NULL THEN 'unsent' ELSE 'failed' END AS state, f.error FROM (
			SELECT `+traceColumns+` FROM {schema}.outbox_events
			WHERE id = ANY ($1::text[]) OR aggregate_id = ANY ($2::text[]) OR causation_id = ANY ($1::text[])
			ORDER BY id = ANY ($1::text[]) DESC, seq LIMIT $3) e
		LEFT JOIN LATERAL (SELECT error FROM {schema}.outbox_failures WHERE seq = e.seq LIMIT 1) f ON true
		ORDER BY id = ANY ($1::text[]) DESC, seq`, pq.StringArray(ids), pq.StringArray(keys), limit).by(byScan)
}

// FailedOfKeys gives the first failed event of each topic and key.
func FailedOfKeys(topics, keys []string) Query {
	return query(`
		SELECT DISTINCT ON (topic, aggregate_id) id, topic, aggregate_id AS key FROM`+failedEvents+`
		WHERE topic = ANY ($1::text[]) AND aggregate_id = ANY ($2::text[])
		ORDER BY topic, aggregate_id, seq`, pq.StringArray(topics), pq.StringArray(keys))
}

// UnresolvedOfKey lists the id of the first unresolved messages that have key.
func UnresolvedOfKey(key string, limit int) Query {
	return query(`
		SELECT message_id AS id FROM {schema}.inbox
		WHERE key IS NOT NULL AND sha256(key) = sha256($1) AND resolved_at IS NULL ORDER BY seq LIMIT $2`, []byte(key), limit)
}

// Deliveries lists every handler's row for each of ids.
func Deliveries(ids []string) Query {
	return query(`
		SELECT i.message_id AS id, h.name AS handler, `+messageState+` AS state, coalesce(i.resolved_at, i.parked_at) AS at,
			i.attempts, i.errors, i.topic, encode(i.key, 'base64') AS raw_key, i.headers ->> 'ce_type' AS type,
			CASE WHEN i.state = 'parked' AND i.due_at < `+never+` THEN i.due_at END AS next_attempt_at,
			CASE WHEN i.state = 'parked' AND i.due_at IS NULL THEN (
				SELECT message_id FROM {schema}.inbox
				WHERE lane = i.lane AND (resolved_at IS NULL OR due_at IS NOT NULL) ORDER BY seq LIMIT 1) END AS held_behind
		FROM {schema}.inbox i JOIN {schema}.handlers h ON h.id = `+routeOwner+`
		WHERE i.message_id = ANY ($1::text[])`, pq.StringArray(ids))
}
