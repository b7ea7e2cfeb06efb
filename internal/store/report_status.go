package store

import (
	"fmt"

	"github.com/lib/pq"
)

// LeaseState is one row: the database's time, the lease and its holder's report.
func LeaseState() Query {
	return query(`
		SELECT now() AS at, coalesce(expires_at > clock_timestamp(), false) AS active, holder,
			CASE WHEN holder IS NOT NULL THEN acquired_at END AS acquired_at, expires_at,
			report -> 'source' AS source, report -> 'source_trouble' AS source_trouble, report -> 'paused' AS paused,
			report -> 'repeats' AS repeats, report -> 'released_at' AS released_at
		FROM {schema}.lease`)
}

// FailedKeys is one row: the keys that have a failed event, bare and after their topic.
func FailedKeys() Query {
	return query(`
		SELECT array_agg(aggregate_id) AS keys, array_agg(topic || ' ' || aggregate_id) AS places
		FROM` + failedEvents + `WHERE aggregate_id IS NOT NULL`)
}

// Backlog counts the outbox by topic, in one pass. It takes the answer to
// FailedKeys, which the server hashes; a join could be planned the wrong way round.
func Backlog(keys, places []string) Query {
	return query(`
		WITH failures AS MATERIALIZED (SELECT topic, count(*) AS failed, count(aggregate_id) AS keyed, min(failed_at) AS failed_since FROM`+failedEvents+`GROUP BY topic)
		SELECT topic, unsent, coalesce(failed, 0) AS failed, of_failed_keys - coalesce(keyed, 0) AS held, oldest_unsent_age_seconds, failed_since FROM (
			SELECT topic, count(*) AS unsent,
				count(*) FILTER (WHERE aggregate_id = ANY ($1::text[]) AND topic || ' ' || aggregate_id = ANY ($2::text[])) AS of_failed_keys,
				greatest(date_part('epoch', now() - min(created_at)), 0) AS oldest_unsent_age_seconds
			FROM {schema}.outbox_events GROUP BY topic) tally
		LEFT JOIN failures USING (topic)`, append(pq.StringArray{}, keys...), append(pq.StringArray{}, places...)).by(byTally)
}

// History has no index on time, but it is only appended to, so the last pages of
// today's partition hold its newest rows. A range of ctid reads just those.
const (
	tailPages = 4096
	today     = `finished_at >= date_trunc('day', now())`
)

// HistoryTail is one row: first_page, where the tail of today's history begins.
func HistoryTail() Query {
	return query(`
		SELECT greatest(pg_relation_size(to_regclass('{schema}.outbox_history_' || to_char(now(), 'YYYYMMDD')))
			/ current_setting('block_size')::integer - $1, 0) AS first_page`, tailPages)
}

// RateWindow is one row: the seconds that the tail covers, a minute at most.
func RateWindow(firstPage int64) Query {
	return query(`
		SELECT greatest(date_part('epoch', now() - greatest(now() - interval '1 minute', date_trunc('day', now()), max(finished_at))), 0.001) AS seconds
		FROM {schema}.outbox_history WHERE $1 AND ctid >= $2::text::tid AND ctid < $3::text::tid AND `+today,
		firstPage > 0, pageStart(firstPage), pageStart(firstPage+1))
}

// Throughput gives each topic's rate and latency over the last seconds.
func Throughput(firstPage int64, seconds float64) Query {
	return query(`
		SELECT topic, n / $2::float8 AS rate_per_second, latency[1] AS latency_p50_seconds, latency[2] AS latency_p99_seconds FROM (
			SELECT topic, count(*) AS n,
				percentile_disc(ARRAY[0.5, 0.99]) WITHIN GROUP (ORDER BY greatest(date_part('epoch', finished_at - created_at), 0)) AS latency
			FROM {schema}.outbox_history
			WHERE ctid >= $1::text::tid AND `+today+` AND finished_at >= now() - make_interval(secs => $2::float8) AND NOT discarded
			GROUP BY topic) recent`, pageStart(firstPage), seconds)
}

func pageStart(page int64) string { return fmt.Sprintf("(%d,0)", page) }

// Subscriptions lists what each running handler reads.
func Subscriptions() Query {
	return query(`
		SELECT h.name AS handler, h.id AS handler_id, h.consumer_group AS "group", t.topic, t.event_types, t.start_at, t.start_offsets
		FROM {schema}.handlers h JOIN {schema}.handler_topics t ON t.handler_id = h.id
		WHERE h.retired_at IS NULL AND NOT t.retired ORDER BY h.name, t.topic`)
}

// messageState tells a held row of the inbox, called i, from a parked one.
const messageState = `CASE WHEN i.state = 'parked' AND i.due_at IS NULL THEN 'held' ELSE i.state END`

// HandlerBacklog counts each handler's unresolved messages.
func HandlerBacklog() Query {
	return query(`
		WITH waiting AS MATERIALIZED (
			SELECT handler_id, count(*) FILTER (WHERE state = 'parked') AS parked, count(*) FILTER (WHERE state = 'held') AS held,
				count(*) FILTER (WHERE state = 'dead') AS dead, min(parked_at) FILTER (WHERE state = 'held') AS held_since,
				min(parked_at) FILTER (WHERE state = 'parked') AS parked_since, min(parked_at) FILTER (WHERE state = 'dead') AS dead_since,
				min(ARRAY[seq, lane]) FILTER (WHERE state = 'held') AS oldest
			FROM (SELECT ` + routeOwner + ` AS handler_id, seq, lane, parked_at, ` + messageState + ` AS state FROM {schema}.inbox i WHERE resolved_at IS NULL) unresolved
			GROUP BY handler_id)
		SELECT h.name AS handler, h.consumer_group, h.retired_at IS NOT NULL AS retired, parked, held, dead,
			ARRAY(SELECT topic FROM {schema}.handler_topics t WHERE t.handler_id = h.id AND NOT t.retired ORDER BY 1) AS topics,
			CASE WHEN held > 0 THEN greatest(date_part('epoch', now() - held_since), 0) END AS oldest_held_age_seconds,
			greatest(date_part('epoch', now() - parked_since), 0) AS oldest_parked_age_seconds,
			greatest(date_part('epoch', now() - dead_since), 0) AS oldest_dead_age_seconds,
			(SELECT max(saved_at) FROM {schema}.positions p WHERE p.handler_id = h.id) AS moved_at,
			(SELECT message_id FROM {schema}.inbox WHERE lane = oldest[2] AND seq = oldest[1] AND resolved_at IS NULL) AS oldest_held_id
		FROM {schema}.handlers h LEFT JOIN waiting w ON w.handler_id = h.id
		WHERE h.retired_at IS NULL OR w.handler_id IS NOT NULL ORDER BY h.name`)
}

// CleanupFailure is one row, of nulls unless the cleanup's latest pass has failed.
func CleanupFailure() Query { return query(`SELECT failing_since, failure FROM {schema}.housekeeping`) }

// ReplicationSlots lists the slots of this database.
func ReplicationSlots() Query {
	return query(`
		SELECT slot_name AS name, plugin, active, temporary, wal_status,
			greatest(wal.lsn - confirmed_flush_lsn, 0)::bigint AS lag_bytes, greatest(wal.lsn - restart_lsn, 0)::bigint AS retained_bytes
		FROM pg_catalog.pg_replication_slots,
			(SELECT CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END AS lsn) wal
		WHERE database = current_database() ORDER BY 1`)
}
