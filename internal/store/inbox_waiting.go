package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"

	"github.com/lib/pq"
)

// A parked row that its taker has no route for waits for an instance that has one.
// It stays first in its lane, with a due_at that never comes and that stands for its
// topic and type. So the index of due rows finds each route's rows at once, and however
// many wait, an instance that lacks the route never reads them.

// never is the earliest such due_at. PostgreSQL cannot subtract from 'infinity'.
const never = `timestamptz '9000-01-01 00:00+00'`

// waitsForRoute is true of such a row.
const waitsForRoute = `due_at >= ` + never + ` AND due_at < ` + untilStart

// waitCode is the seconds from never to the due_at of a route's rows: about 500 years at most.
func (k RouteKey) waitCode() int64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", k))
	return int64(binary.BigEndian.Uint64(sum[:]) >> 30)
}

// Awaited is a route that rows wait for.
type Awaited struct {
	RouteKey
	// Code is what [Take] finds them by.
	Code int64 `json:"code"`
}

type awaitedList []Awaited

// Scan implements sql.Scanner.
func (a *awaitedList) Scan(src any) error { return scanJSON(src, a) }

// awaitedRoutes is a JSON list of what the rows of "handler" wait for, or null. It
// reads one row for each route.
const awaitedRoutes = `(
	WITH RECURSIVE awaited AS (
		(SELECT due_at, topic, event_type FROM {schema}.inbox WHERE handler_id = handler AND ` + waitsForRoute + ` ORDER BY due_at LIMIT 1)
		UNION ALL SELECT next.* FROM awaited a, LATERAL (
			SELECT due_at, topic, event_type FROM {schema}.inbox WHERE handler_id = handler AND due_at > a.due_at AND ` + waitsForRoute + `
			ORDER BY due_at LIMIT 1) next)
	SELECT json_agg(json_build_object('topic', topic, 'type', event_type, 'code', date_part('epoch', due_at - ` + never + `)::bigint)) FROM awaited)`

// Unrouted is a taken row that this instance has no route for.
type Unrouted struct {
	ID    string
	Route RouteKey
	Hold  Hold
	// Errors are the row's, with the cause last.
	Errors Failures
	// Discard gives it up instead. It keeps its bytes until its row expires.
	Discard bool
}

// SetAside leaves rows for an instance that has their route, at no cost in attempts.
// It does nothing to one whose hold has become another's.
func (in *Inbox) SetAside(ctx context.Context, handler int32, rows []Unrouted) error {
	var ids, types, heldIDs pq.StringArray
	var codes, tokens pq.Int64Array
	var discards pq.BoolArray
	failures, lanes := make([]Failures, len(rows)), make([]Lane, len(rows))
	for i, row := range rows {
		ids, types, codes, discards = append(ids, row.ID), append(types, row.Route.Type), append(codes, row.Route.waitCode()), append(discards, row.Discard)
		heldIDs, tokens, failures[i], lanes[i] = append(heldIDs, row.Hold.ID), append(tokens, row.Hold.Token), row.Errors, row.Hold.Lane
	}
	return in.db.short(ctx, func(ctx context.Context, tx Tx) error {
		if err := in.lockLanes(ctx, tx, lanes); err != nil {
			return err
		}
		// Like an applied row, a discarded one keeps its due_at and hold until the hold is released.
		_, err := in.db.execIn(ctx, tx, `
			WITH held AS MATERIALIZED (
				SELECT message_id, hold FROM {schema}.inbox
				WHERE handler_id = $1 AND message_id = ANY ($6::text[]) AND hold = ANY ($7::bigint[]) FOR UPDATE)
			UPDATE {schema}.inbox i SET event_type = m.event_type, errors = m.errors, running = NULL,
				state = CASE WHEN discard THEN 'discarded' ELSE 'parked' END, resolved_at = CASE WHEN discard THEN now() END,
				due_at = CASE WHEN discard THEN i.due_at ELSE `+never+` + make_interval(secs => m.code) END, hold = CASE WHEN discard THEN i.hold END
			FROM unnest($2::text[], $3::text[], $4::bigint[], $5::boolean[], $6::text[], $7::bigint[], $8::jsonb[])
				AS m (id, event_type, code, discard, held_id, token, errors) JOIN held ON (held.message_id, held.hold) = (m.held_id, m.token)
			WHERE i.handler_id = $1 AND i.message_id = ANY ($2::text[]) AND i.message_id = m.id AND i.state = 'parked'`,
			handler, ids, types, codes, discards, heldIDs, tokens, pq.GenericArray{A: failures})
		return err
	})
}

// RouteFilter leaves the rows of some routes out of a take. A row that has no route for
// its very type among Taken is left if it may belong to one of Left.
type RouteFilter struct{ Left, Taken []RouteKey }

// passesFilter is true of the rows that the filter $9 and $10 lets through.
const passesFilter = `(cardinality($9::text[]) = 0 OR state <> 'parked' OR ` + rowRoute + ` = ANY ($10::text[]) OR NOT EXISTS (
	SELECT FROM unnest($9::text[]) AS route WHERE route IN (` + rowRoute + `, topic || ' ')
		OR (` + rowRoute + ` = topic || ' ' AND starts_with(route, topic || ' '))))`

const rowRoute = `topic || ' ' || coalesce(event_type, headers ->> 'ce_type', '')`

// routeNames relies on a topic having no space.
func routeNames(routes []RouteKey) pq.StringArray {
	names := pq.StringArray{}
	for _, r := range routes {
		names = append(names, r.Topic+" "+r.Type)
	}
	return names
}
