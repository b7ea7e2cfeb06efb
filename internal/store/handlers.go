package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"time"

	"github.com/lib/pq"
)

// Handlers is the handlers, their names and the topics that they subscribe to.
type Handlers struct{ db *DB }

// ID returns the id of a handler's name, and records the name if it is new.
func (h *Handlers) ID(ctx context.Context, name string) (int32, error) {
	return get[int32](ctx, h.db, `SELECT {schema}.handler_id($1)`, name)
}

// KnownName is a name that a handler has, or has had.
type KnownName struct {
	Name     string         `db:"name"`
	Handler  int32          `db:"handler_id"`
	Services pq.StringArray `db:"services"`
	// Latest is set for the name of a handler's latest registration. Types is what its
	// consumer group then took, and Retired is set if its service has since started without it.
	Latest  bool       `db:"latest"`
	Retired bool       `db:"retired"`
	Types   TopicTypes `db:"types"`
}

// LastRanIn reports whether service is the latest that has used the name.
func (k KnownName) LastRanIn(service string) bool {
	return len(k.Services) > 0 && k.Services[len(k.Services)-1] == service
}

// TopicTypes has the event types that a handler takes from each topic; nil for all.
type TopicTypes map[string][]string

// Scan implements sql.Scanner.
func (t *TopicTypes) Scan(src any) error { return scanJSON(src, t) }

// Add makes t take a route's type.
func (t TopicTypes) Add(route RouteKey) {
	if list, reads := t[route.Topic]; route.Type == "" {
		t[route.Topic] = nil
	} else if list != nil || !reads {
		t[route.Topic] = append(list, route.Type)
	}
}

// Takes reports whether t has a route for a type.
func (t TopicTypes) Takes(route RouteKey) bool {
	list, reads := t[route.Topic]
	return reads && (list == nil || slices.Contains(list, route.Type))
}

func (t TopicTypes) routes() (routes []Route) {
	for topic, types := range t {
		if types == nil {
			types = []string{""}
		}
		for _, eventType := range types {
			routes = append(routes, Route{RouteKey: RouteKey{topic, eventType}})
		}
	}
	return routes
}

// Registration is a handler as one process runs it.
type Registration struct {
	Name string
	// Handler is the id of the handler that this one is, or 0 for a new one.
	Handler int32
	// Routes are those that it runs, and Dropped those that it declares gone for good.
	Routes  []Route
	Dropped []RouteKey
	// Types is what its consumer group takes, whichever handlers run the routes.
	Types   TopicTypes
	FromNow bool

	// Register fills in these, as they were fixed the first time.
	Group   string
	StartAt map[string]time.Time // by topic, where it skips the past
	// OwnKeysFrom is in microseconds: 0 for a handler that this release made, and null before FixOwnKeys.
	OwnKeysFrom sql.NullInt64
}

// Register records a version of a service, and retires that service's other handlers.
// With no other registration under way, it first calls plan, which refuses the version
// or sets the Handler and Types of each registration. It may add some that have no routes.
func (h *Handlers) Register(ctx context.Context, v *Version, plan func([]KnownName, []KnownRoute) error) error {
	return h.db.short(ctx, func(ctx context.Context, tx Tx) error {
		if _, err := h.db.execIn(ctx, tx, `SELECT {schema}.lock_handlers()`); err != nil {
			return err
		}
		if err := tx.GetContext(ctx, &v.Service, h.db.sql(`SELECT coalesce(nullif($1, ''), {schema}.default_service())`), v.Service); err != nil {
			return err
		}
		var known []KnownName
		err := tx.SelectContext(ctx, &known, h.db.sql(`
			SELECT n.name, n.handler_id, n.services, h.name = n.name AS latest, h.retired_at IS NOT NULL AS retired,
				(SELECT jsonb_object_agg(topic, event_types) FROM {schema}.handler_topics t WHERE t.handler_id = h.id AND NOT t.retired) AS types
			FROM {schema}.handler_names n JOIN {schema}.handlers h ON h.id = n.handler_id ORDER BY n.name`))
		if err != nil {
			return err
		}
		routes, err := h.knownRoutes(ctx, tx)
		if err != nil {
			return err
		}
		if err := h.number(ctx, tx, v, known); err != nil {
			return err
		}
		if err := plan(known, routes); err != nil {
			return err
		}
		present := pq.Int32Array{}
		for _, r := range v.Handlers {
			if err := h.register(ctx, tx, v.Service, r); err != nil {
				return err
			}
			present = append(present, r.Handler)
		}
		_, err = h.db.execIn(ctx, tx, `
			UPDATE {schema}.handlers h SET retired_at = now() FROM {schema}.handler_names n
			WHERE n.name = h.name AND n.services[cardinality(n.services)] = $1 AND h.id <> ALL ($2) AND h.retired_at IS NULL`, v.Service, present)
		if err != nil {
			return err
		}
		return h.recordRoutes(ctx, tx, v)
	})
}

func (h *Handlers) register(ctx context.Context, tx Tx, service string, r *Registration) error {
	if r.Handler == 0 {
		if err := tx.GetContext(ctx, &r.Handler, h.db.sql(`SELECT {schema}.handler_id($1)`), r.Name); err != nil {
			return err
		}
	}
	err := tx.QueryRowContext(ctx, h.db.sql(`
		WITH named AS (
			INSERT INTO {schema}.handler_names AS n (name, handler_id, services) VALUES ($2::text, $1, ARRAY[$3::text])
			ON CONFLICT (name) DO UPDATE SET services = array_remove(n.services, $3::text) || $3::text),
		dropped AS (UPDATE {schema}.handler_topics SET retired = true WHERE handler_id = $1)
		UPDATE {schema}.handlers SET name = $2::text, retired_at = NULL,
			consumer_group = coalesce(consumer_group, $3::text || '.' || $2::text),
			own_keys_from = CASE WHEN registered_at = now() THEN 'epoch' ELSE own_keys_from END
		WHERE id = $1 RETURNING consumer_group, `+micros("own_keys_from")), r.Handler, r.Name, service).Scan(&r.Group, &r.OwnKeysFrom)
	if err != nil {
		return err
	}
	r.StartAt = map[string]time.Time{}
	for topic, types := range r.Types {
		var start sql.NullInt64
		err := tx.GetContext(ctx, &start, h.db.sql(`
			INSERT INTO {schema}.handler_topics (handler_id, topic, event_types, start_at) VALUES ($1, $2, $3, CASE WHEN $4 THEN now() END)
			ON CONFLICT (handler_id, topic) DO UPDATE SET event_types = excluded.event_types, retired = false
			RETURNING `+micros("start_at")), r.Handler, topic, pq.StringArray(types), r.FromNow)
		if err != nil {
			return err
		}
		if start.Valid {
			r.StartAt[topic] = time.UnixMicro(start.Int64)
		}
	}
	return nil
}

// FixOwnKeys has a handler's own idempotency keys start after a delay, unless their
// start is fixed already. It returns that start, in microseconds.
func (h *Handlers) FixOwnKeys(ctx context.Context, handler int32, delay time.Duration) (int64, error) {
	return get[int64](ctx, h.db, `
		UPDATE {schema}.handlers SET own_keys_from = coalesce(own_keys_from, now() + make_interval(secs => $2))
		WHERE id = $1 RETURNING `+micros("own_keys_from"), handler, delay.Seconds())
}

// FixStart stores the offsets at which a handler starts on a topic, unless some
// are stored already, and returns those that are.
func (h *Handlers) FixStart(ctx context.Context, handler int32, topic string, offsets map[int32]int64) (fixed map[int32]int64, err error) {
	proposed, err := json.Marshal(offsets)
	if err != nil {
		return nil, err
	}
	stored, err := get[[]byte](ctx, h.db, `
		UPDATE {schema}.handler_topics SET start_offsets = coalesce(start_offsets, $3)
		WHERE handler_id = $1 AND topic = $2 RETURNING start_offsets`, handler, topic, string(proposed))
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(stored, &fixed)
	return fixed, err
}
