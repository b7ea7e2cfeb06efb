package store

import (
	"time"

	"github.com/lib/pq"
)

// Stuck chooses among failed events and unresolved messages. A zero field other
// than States matches all.
type Stuck struct {
	States                   []string
	IDs                      []string
	Handler                  int32
	Topic, Key, Error, Group string
	Since, Until             time.Time
}

// An event has handler 0. A group is blind to the words that have a digit, which
// are what differs between two reports of one fault.
const stuckRows = ` FROM (
	SELECT *, left(lpad(to_hex(hashtextextended(concat_ws(' ', state, topic, owner,
		regexp_replace(left(error, 300) COLLATE "C", '[\w-]*\d[\w-]*', '#', 'g')), 0)), 16, '0'), 10) AS "group"
	FROM (
		SELECT 0 AS handler_id, 0 AS owner, seq, id, 'failed' AS state, topic, convert_to(aggregate_id, 'UTF8') AS key, event_type AS type,
			failed_at AS at, attempts, error, NULL::jsonb AS errors, NULL::integer AS broker_partition, NULL::bigint AS broker_offset,
			headers, payload
		FROM` + failedEvents + `
		UNION ALL
		SELECT handler_id, ` + routeOwner + `, seq, message_id, ` + messageState + `, topic, key, coalesce(nullif(event_type, ''), headers ->> 'ce_type'),
			coalesce((errors -> -1 ->> 'at')::timestamptz, parked_at), attempts, errors -> -1 ->> 'error', errors, broker_partition, broker_offset,
			headers, payload
		FROM {schema}.inbox i WHERE resolved_at IS NULL) both_sides) stuck
	WHERE state = ANY ($1::text[]) AND (coalesce(cardinality($2::text[]), 0) = 0 OR id = ANY ($2::text[]))
		AND ($3::integer = 0 OR owner = $3::integer) AND ($4::text = '' OR topic = $4::text)
		AND ($5::text = '' OR key = convert_to($5::text, 'UTF8')) AND ($6::text = '' OR strpos(lower(error), lower($6::text)) > 0)
		AND ($7::text = '' OR "group" = $7::text)
		AND ($8::text IS NULL OR at >= $8::text::timestamptz) AND ($9::text IS NULL OR at < $9::text::timestamptz) `

const (
	handlerName = `(SELECT name FROM {schema}.handlers h WHERE h.id = owner) AS handler`
	itemColumns = `handler_id, seq, id, state, topic, ` + handlerName + `, encode(key, 'base64') AS raw_key, type, at, attempts, error, "group"`
)

func (f Stuck) query(columns, rest string, more ...any) Query {
	return query(`SELECT `+columns+stuckRows+rest, append([]any{pq.StringArray(f.States), pq.StringArray(f.IDs), f.Handler,
		f.Topic, f.Key, f.Error, f.Group, instant(f.Since), instant(f.Until)}, more...)...)
}

// Groups lists the largest groups, each with the total of all groups.
func (f Stuck) Groups(limit int) Query {
	return f.query(`"group" AS id, state, topic, `+handlerName+`, min(error) AS error, count(*) AS count,
		min(at) AS first_at, max(at) AS last_at, (sum(count(*)) OVER ())::bigint AS total`,
		`GROUP BY "group", state, topic, owner ORDER BY count(*) DESC, "group" LIMIT $10`, limit)
}

// Items lists those that come after a handler and number.
func (f Stuck) Items(handler int32, seq int64, limit int) Query {
	return f.query(itemColumns, `AND (handler_id, seq) > ($10::integer, $11::bigint) ORDER BY handler_id, seq LIMIT $12`, handler, seq, limit)
}

// Details is Items with the headers, the payload and every error.
func (f Stuck) Details() Query {
	return f.query(itemColumns+`, broker_partition AS partition, broker_offset AS offset, errors,
		headers AS stored_headers, encode(payload, 'base64') AS payload`, `ORDER BY handler_id, seq`)
}

// Targets lists what a change needs to know of each, in order.
func (f Stuck) Targets() Query { return f.query(`handler_id, seq, id`, `ORDER BY handler_id, seq`) }

// HandlerNames lists every name that a handler has had.
func HandlerNames() Query {
	return query(`
		SELECT n.name, n.handler_id, n.name = h.name AS latest, h.retired_at IS NOT NULL AS retired
		FROM {schema}.handler_names n JOIN {schema}.handlers h ON h.id = n.handler_id ORDER BY n.name`)
}
