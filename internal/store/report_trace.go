package store

import "github.com/lib/pq"

// ownName is the name of a service, or null for one that goes by the database's default.
func ownName(service string) string { return `nullif(` + service + `, {schema}.default_service())` }

// serviceOf is the service that last ran the handler with a name.
func serviceOf(handler string) string {
	return `(SELECT ` + ownName(`services[cardinality(services)]`) + ` FROM {schema}.handler_names
		WHERE name = ` + handler + ` AND services[cardinality(services)] <> 'tailrace.claim')`
}

var traceColumns = `seq, id, topic, event_type AS type, aggregate_type, aggregate_id AS key, causation_id, correlation_id, created_at, ` +
	ownName(`source`) + ` AS service`

var finishedEvents = `
	SELECT ` + traceColumns + `, CASE WHEN discarded THEN 'discarded' ELSE 'published' END AS state, error,
		CASE WHEN NOT discarded THEN finished_at END AS published_at, broker_partition AS partition, broker_offset AS offset
	FROM {schema}.outbox_history WHERE `

// FinishedByID lists the rows of history that have any of ids.
func FinishedByID(ids []string) Query {
	return query(finishedEvents+`id = ANY ($1::text[])`, pq.StringArray(ids))
}

// FinishedByCause lists the first rows of history that any of ids caused.
func FinishedByCause(ids []string, limit int) Query {
	return query(finishedEvents+`causation_id = ANY ($1::text[]) ORDER BY seq LIMIT $2`, pq.StringArray(ids), limit)
}

// UnsentRelated lists the unsent events that have one of ids as their id, and then those
// that have one as their cause. The outbox has no index for this, which every writer would pay for.
func UnsentRelated(ids []string, limit int) Query {
	return query(`
		SELECT e.*, CASE WHEN f.error IS NULL THEN 'unsent' ELSE 'failed' END AS state, f.error FROM (
			SELECT `+traceColumns+` FROM {schema}.outbox_events
			WHERE id = ANY ($1::text[]) OR causation_id = ANY ($1::text[])
			ORDER BY id = ANY ($1::text[]) DESC, seq LIMIT $2) e
		LEFT JOIN LATERAL (SELECT error FROM {schema}.outbox_failures WHERE seq = e.seq LIMIT 1) f ON true
		ORDER BY id = ANY ($1::text[]) DESC, seq`, pq.StringArray(ids), limit).by(byScan)
}

// FailedOfKeys gives the first failed event of each topic and key.
func FailedOfKeys(topics, keys []string) Query {
	return query(`
		SELECT DISTINCT ON (topic, aggregate_id) id, topic, aggregate_id AS key FROM`+failedEvents+`
		WHERE topic = ANY ($1::text[]) AND aggregate_id = ANY ($2::text[])
		ORDER BY topic, aggregate_id, seq`, pq.StringArray(topics), pq.StringArray(keys))
}

// Deliveries lists every handler's row for each of ids.
func Deliveries(ids []string) Query {
	return query(`
		SELECT i.message_id AS id, h.name AS handler, `+serviceOf(`h.name`)+` AS service, `+messageState+` AS state,
			coalesce(i.resolved_at, i.parked_at) AS at, i.attempts, i.errors, i.topic,
			encode(coalesce(i.key, convert_to(i.applied_key, 'UTF8')), 'base64') AS raw_key,
			coalesce(nullif(i.event_type, ''), i.headers ->> 'ce_type') AS type, `+messageAggregateType+` AS aggregate_type,
			CASE WHEN i.state = 'parked' AND i.due_at < `+never+` THEN i.due_at END AS next_attempt_at,
			CASE WHEN i.state = 'parked' AND i.due_at IS NULL THEN (
				SELECT message_id FROM {schema}.inbox
				WHERE lane = i.lane AND (resolved_at IS NULL OR due_at IS NOT NULL) ORDER BY seq LIMIT 1) END AS held_behind
		FROM {schema}.inbox i JOIN {schema}.handlers h ON h.id = `+routeOwner+`
		WHERE i.message_id = ANY ($1::text[])`, pq.StringArray(ids))
}

// Readers lists what each running handler reads, with its service.
func Readers() Query {
	return query(`SELECT handler, ` + serviceOf(`handler`) + ` AS service, topic, event_types AS types, start_at FROM (` + Subscriptions().text + `) s`)
}

// Whereabouts is one row: the database's name, its service if all its handlers have the same, and
// a digest that only this schema of this running server has, and no copy of it.
func Whereabouts() Query {
	return query(`
		SELECT current_database() AS name,
			(SELECT ` + ownName(`min(service)`) + ` FROM {schema}.handler_names, unnest(services) AS service
				WHERE service <> 'tailrace.claim' HAVING count(DISTINCT service) = 1) AS service,
			encode(sha256(convert_to(concat_ws(' ', pg_postmaster_start_time(), current_database(), {schema}.default_service()), 'UTF8')), 'hex') AS id`)
}

// Published lists the services, topics and types among the first unsent events, and among
// those in history with the highest ids, which as a rule are the latest.
func Published(sample int) Query {
	return query(`
		SELECT `+ownName(`source`)+` AS service, topic, event_type AS type FROM (
			(SELECT source, topic, event_type FROM {schema}.outbox_history ORDER BY id DESC LIMIT $1)
			UNION (SELECT source, topic, event_type FROM {schema}.outbox_events ORDER BY seq LIMIT $1)) recent`, sample)
}
