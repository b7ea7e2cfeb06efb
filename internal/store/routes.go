package store

import (
	"context"
	"math"

	"github.com/lib/pq"
)

// Routes is what the versions of each handler take, and what they have skipped.
type Routes struct{ db *DB }

// RouteKey is a type of event on a topic. In a route, the type "" stands for all.
type RouteKey struct {
	Topic string `db:"topic" json:"topic"`
	Type  string `db:"event_type" json:"type"`
}

// isUnregistered is true of an announced route that no registration has confirmed.
const isUnregistered = `(handler_id, topic, event_type) NOT IN (SELECT handler_id, topic, event_type FROM {schema}.handler_routes)`

// Wanted returns the routes that some version may still run with an inbox, each with
// the number of the newest version that has it.
func (r *Routes) Wanted(ctx context.Context, inbox int32) (map[RouteKey]int32, error) {
	var rows []struct {
		RouteKey
		Version int32
	}
	err := r.db.short(ctx, func(ctx context.Context, tx Tx) error {
		return tx.SelectContext(ctx, &rows, r.db.sql(`
			SELECT topic, event_type, version FROM {schema}.handler_routes WHERE inbox_id = $1 AND state <> 'dropped'
			UNION ALL
			SELECT topic, event_type, $2::integer FROM {schema}.announced_routes WHERE inbox_id = $1 AND `+isUnregistered),
			inbox, math.MaxInt32)
	})
	wanted := make(map[RouteKey]int32, len(rows))
	for _, row := range rows {
		wanted[row.RouteKey] = row.Version
	}
	return wanted, err
}

// Announce makes running instances keep a type for handlers that have yet to register
// their route for it. It reports whether that holds even if tx is rolled back.
func (r *Routes) Announce(ctx context.Context, tx Execer, handlers []string, route RouteKey) (bool, error) {
	result, err := tx.ExecContext(ctx, r.db.sql(`SELECT 1 WHERE {schema}.announce_route($1::text[], $2, $3)`),
		pq.StringArray(handlers), route.Topic, route.Type)
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

// Groups returns the consumer groups that subscribe to a topic, or are about to.
func (r *Routes) Groups(ctx context.Context, topic string) ([]string, error) {
	return get[pq.StringArray](ctx, r.db, `
		SELECT array_agg(consumer_group) FROM {schema}.handlers h
		WHERE retired_at IS NULL AND consumer_group IS NOT NULL AND h.id IN (
			SELECT handler_id FROM {schema}.handler_topics WHERE topic = $1 AND NOT retired
			UNION ALL SELECT inbox_id FROM {schema}.announced_routes WHERE topic = $1 AND `+isUnregistered+`)`, topic)
}

const (
	// MaxSkippedTypes bounds the types that are counted apart for one handler: any
	// publisher can name a new one.
	MaxSkippedTypes = 100
	// OtherTypes stands for the rest.
	OtherTypes = "(other)"
)

// CountSkipped adds to a handler's counts of skipped messages.
func (r *Routes) CountSkipped(ctx context.Context, handler int32, counts map[RouteKey]int64) error {
	var topics, types pq.StringArray
	var messages pq.Int64Array
	for key, n := range counts {
		topics, types, messages = append(topics, key.Topic), append(types, key.Type), append(messages, n)
	}
	// In order, so that two instances cannot deadlock.
	_, err := r.db.exec(ctx, `
		WITH known AS (SELECT topic, event_type FROM {schema}.skipped_types WHERE handler_id = $1),
		counts AS (
			SELECT *, (topic, event_type) IN (SELECT * FROM known) AS is_known
			FROM unnest($2::text[], $3::text[], $4::bigint[]) AS c (topic, event_type, messages)),
		bounded AS (
			SELECT topic, messages, CASE WHEN is_known OR (SELECT count(*) FROM known) + row_number() OVER (PARTITION BY is_known) <= $5
				THEN event_type ELSE $6 END AS event_type FROM counts)
		INSERT INTO {schema}.skipped_types AS s (handler_id, topic, event_type, messages)
		SELECT $1, topic, event_type, sum(messages) FROM bounded GROUP BY 2, 3 ORDER BY 2, 3
		ON CONFLICT (handler_id, topic, event_type) DO UPDATE SET messages = s.messages + excluded.messages, last_at = now()`,
		handler, topics, types, messages, MaxSkippedTypes, OtherTypes)
	return err
}
