package store

// routeOwner is the handler that a row of the inbox, called i, now belongs to: a moved
// route's rows keep the id of its first handler. Only those handlers' rows cost a lookup.
const routeOwner = `coalesce(CASE WHEN i.handler_id = ANY (ARRAY (SELECT inbox_id FROM {schema}.handler_routes WHERE inbox_id <> handler_id)) THEN (
	SELECT r.handler_id FROM {schema}.handler_routes r, coalesce(i.event_type, i.headers ->> 'ce_type', '') AS own_type
	WHERE r.inbox_id = i.handler_id AND r.topic = i.topic AND r.state <> 'dropped' AND (r.event_type IN (own_type, '') OR own_type = '')
	ORDER BY r.event_type = own_type DESC, r.handler_id LIMIT 1) END, i.handler_id)`

// WaitingRoutes counts the keys that wait for an instance with a route for their next message.
func WaitingRoutes() Query {
	return query(`
		SELECT (SELECT name FROM {schema}.handlers WHERE id = owner) AS handler, topic, event_type AS type, count(*) AS keys, min(parked_at) AS since
		FROM (SELECT ` + routeOwner + ` AS owner, topic, event_type, parked_at FROM {schema}.inbox i
			WHERE handler_id = ANY (ARRAY (SELECT id FROM {schema}.handlers)) AND ` + waitsForRoute + `) waiting
		GROUP BY owner, topic, event_type ORDER BY 1, 2, 3`)
}

// SkippedTypes lists what the running handlers have had no route for.
func SkippedTypes() Query {
	return query(`
		SELECT h.name AS handler, topic, event_type AS type, messages, last_at
		FROM {schema}.skipped_types JOIN {schema}.handlers h ON h.id = handler_id WHERE h.retired_at IS NULL ORDER BY 1, 2, 3`)
}

// MovedRoutes lists the routes that use another handler's consumer group and inbox rows.
func MovedRoutes() Query {
	return query(`
		SELECT h.name AS handler, topic, event_type AS type, first.name AS "from"
		FROM {schema}.handler_routes r JOIN {schema}.handlers h ON h.id = r.handler_id JOIN {schema}.handlers first ON first.id = r.inbox_id
		WHERE r.state = 'current' AND r.inbox_id <> r.handler_id ORDER BY 1, 2, 3`)
}

// HandlerRoutes lists what a handler's latest start took. The first release recorded only each topic's types.
func HandlerRoutes(handler int32) Query {
	return query(`
		SELECT topic, event_type AS type, (SELECT name FROM {schema}.handlers WHERE id = inbox_id AND id <> handler_id) AS "from"
		FROM {schema}.handler_routes WHERE handler_id = $1 AND state = 'current'
		UNION ALL
		SELECT topic, event_type, NULL FROM {schema}.handler_topics, unnest(coalesce(event_types, ARRAY[''])) AS event_type
		WHERE handler_id = $1 AND NOT retired AND NOT EXISTS (SELECT FROM {schema}.handler_routes WHERE $1 IN (handler_id, inbox_id))
		ORDER BY 1, 2`, handler)
}
