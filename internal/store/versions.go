package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/lib/pq"
)

// Version is all the handlers of a service, as one process runs them.
type Version struct {
	Service  string // Register fills in the default
	Handlers []*Registration
	// Retired names handlers that are gone for good.
	Retired []string
	// Number is filled in by Register. Versions count up in the order of their first
	// starts, and IsNew is set for that start.
	Number int32
	IsNew  bool
}

// Route is a route of a handler, and the handler whose consumer group and inbox rows it uses.
type Route struct {
	RouteKey
	Inbox int32 `db:"inbox_id"` // in a Registration, 0 for the handler's own
}

// KnownRoute is a route that some version of a handler has had.
type KnownRoute struct {
	Route
	Handler int32 `db:"handler_id"`
	Dropped bool  `db:"dropped"`
}

// fingerprint goes by the types that each handler takes, which schema 1 has kept too.
func (v *Version) fingerprint() []byte {
	var lines []string
	for _, r := range v.Handlers {
		for _, route := range r.Routes {
			coversAll := func(other Route) bool { return other.RouteKey == RouteKey{Topic: route.Topic} }
			if coversAll(route) || !slices.ContainsFunc(r.Routes, coversAll) {
				lines = append(lines, fmt.Sprintf("%q takes %q", r.Name, route.RouteKey))
			}
		}
		for _, key := range r.Dropped {
			lines = append(lines, fmt.Sprintf("%q drops %q", r.Name, key))
		}
	}
	for _, name := range v.Retired {
		lines = append(lines, fmt.Sprintf("%q retires", name))
	}
	slices.Sort(lines)
	sum := sha256.Sum256(fmt.Append(nil, lines))
	return sum[:]
}

// number finds v among the service's versions, or adds it.
func (h *Handlers) number(ctx context.Context, tx Tx, v *Version, known []KnownName) error {
	// A service's first version is the one that ran before versions were recorded.
	before := &Version{}
	for _, k := range known {
		if k.Latest && !k.Retired && k.LastRanIn(v.Service) {
			before.Handlers = append(before.Handlers, &Registration{Name: k.Name, Routes: k.Types.routes()})
		}
	}
	_, err := h.db.execIn(ctx, tx, `
		INSERT INTO {schema}.service_versions (service, fingerprint, number)
		SELECT $1, $2, 0 WHERE NOT EXISTS (SELECT FROM {schema}.service_versions WHERE service = $1)`, v.Service, before.fingerprint())
	if err != nil {
		return err
	}
	// Numbers rise across services, since a handler can move to another.
	return tx.QueryRowContext(ctx, h.db.sql(`
		WITH added AS (
			INSERT INTO {schema}.service_versions (service, fingerprint, number)
			SELECT $1, $2, max(number) + 1 FROM {schema}.service_versions ON CONFLICT DO NOTHING RETURNING number)
		SELECT number, true FROM added
		UNION ALL SELECT number, false FROM {schema}.service_versions WHERE (service, fingerprint) = ($1, $2)`),
		v.Service, v.fingerprint()).Scan(&v.Number, &v.IsNew)
}

// knownRoutes first adds the routes that were registered only as a topic's types, as
// the first release does.
func (h *Handlers) knownRoutes(ctx context.Context, tx Tx) (routes []KnownRoute, err error) {
	_, err = h.db.execIn(ctx, tx, `
		INSERT INTO {schema}.handler_routes (handler_id, topic, event_type, inbox_id, state, version)
		SELECT h.id, topic, event_type, h.id, CASE WHEN t.retired OR h.retired_at IS NOT NULL THEN 'dropped' ELSE 'current' END, 0
		FROM {schema}.handlers h JOIN {schema}.handler_topics t ON t.handler_id = h.id, unnest(coalesce(event_types, ARRAY[''])) AS event_type
		WHERE (h.id, topic, event_type) NOT IN (SELECT inbox_id, r.topic, r.event_type FROM {schema}.handler_routes r)
		ON CONFLICT DO NOTHING`)
	if err != nil {
		return nil, err
	}
	err = tx.SelectContext(ctx, &routes, h.db.sql(`
		SELECT handler_id, topic, event_type, inbox_id, state = 'dropped' AS dropped FROM {schema}.handler_routes ORDER BY 1, 2, 3`))
	return routes, err
}

// routeColumns are the arrays of a list of routes, as parameters.
type routeColumns struct {
	handlers, inboxes pq.Int32Array
	topics, types     pq.StringArray
}

func (c *routeColumns) add(handler int32, route Route) {
	if route.Inbox == 0 {
		route.Inbox = handler
	}
	c.handlers, c.inboxes = append(c.handlers, handler), append(c.inboxes, route.Inbox)
	c.topics, c.types = append(c.topics, route.Topic), append(c.types, route.Type)
}

// recordRoutes makes v's routes the current ones of its service.
//
// Invariant: only the first start of a version drops a route, and only one that the
// start before it had, or that it declares gone. Anything else may be a rollback, or a
// late restart beside a newer version, whose messages must be kept.
func (h *Handlers) recordRoutes(ctx context.Context, tx Tx, v *Version) error {
	var has, drops routeColumns
	for _, r := range v.Handlers {
		for _, route := range r.Routes {
			has.add(r.Handler, route)
		}
		for _, key := range r.Dropped {
			drops.add(r.Handler, Route{RouteKey: key})
		}
	}
	_, err := h.db.execIn(ctx, tx, `
		WITH ours AS (
			SELECT h.id FROM {schema}.handlers h JOIN {schema}.handler_names n ON n.name = h.name WHERE n.services[cardinality(n.services)] = $1),
		retired AS (SELECT handler_id FROM {schema}.handler_names WHERE name = ANY ($3::text[]) AND handler_id <> ALL ($4::integer[])),
		drops AS (SELECT * FROM unnest($8::integer[], $9::text[], $10::text[])),
		registered AS (DELETE FROM {schema}.announced_routes WHERE $2 AND handler_id IN (SELECT id FROM ours)
			AND (handler_id, topic, event_type) IN (SELECT * FROM drops UNION ALL SELECT * FROM unnest($4::integer[], $6::text[], $7::text[])))
		UPDATE {schema}.handler_routes SET state = CASE
			WHEN (inbox_id, topic, event_type) IN (SELECT * FROM unnest($5::integer[], $6::text[], $7::text[])) THEN 'dropped'
			WHEN $2 AND (state = 'current' OR handler_id IN (SELECT * FROM retired)
				OR (handler_id, topic, event_type) IN (SELECT * FROM drops) OR (inbox_id, topic, event_type) IN (SELECT * FROM drops)) THEN 'dropped'
			ELSE 'absent' END
		WHERE state <> 'dropped' AND handler_id IN (SELECT id FROM ours)`,
		v.Service, v.IsNew, pq.StringArray(v.Retired), has.handlers, has.inboxes, has.topics, has.types, drops.handlers, drops.topics, drops.types)
	if err != nil {
		return err
	}
	_, err = h.db.execIn(ctx, tx, `
		INSERT INTO {schema}.handler_routes AS r (handler_id, inbox_id, topic, event_type, state, version)
		SELECT *, 'current', $5 FROM unnest($1::integer[], $2::integer[], $3::text[], $4::text[])
		ON CONFLICT (handler_id, topic, event_type) DO UPDATE
		SET inbox_id = excluded.inbox_id, state = 'current', version = greatest(r.version, excluded.version)`,
		has.handlers, has.inboxes, has.topics, has.types, v.Number)
	return err
}
