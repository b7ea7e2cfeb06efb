package app

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/tailrace-go/tailrace/internal/store"
)

// placeRoutes gives each route its inbox: the handler whose consumer group reads it,
// and under whose id its messages are recorded.
//
// Invariant: a route's inbox stays the same in every handler that it moves to. Two
// groups would each have a position and an order of their own, with no safe moment for
// going from one to the other while versions run side by side.
func (d *deploy) placeRoutes() (err error) {
	for i, h := range d.handlers {
		r := d.Handlers[i]
		for j, route := range r.Routes {
			if r.Routes[j].Inbox, err = d.knownInbox(h, r, route.RouteKey); err != nil {
				return err
			}
		}
	}
	for _, r := range d.Handlers[:len(d.handlers)] {
		for j, route := range r.Routes {
			if route.Inbox == 0 {
				r.Routes[j].Inbox = d.inboxForNew(r, route.RouteKey)
			}
			if err := d.addToReader(r, r.Routes[j]); err != nil {
				return err
			}
		}
	}
	return nil
}

// knownInbox returns 0 for a route that is new. A route for the type itself counts before
// one for every type, and one that may still run before one that was dropped.
func (d *deploy) knownInbox(h *handler, r *store.Registration, key store.RouteKey) (int32, error) {
	isOwn := func(k store.KnownRoute) bool { return k.Handler == r.Handler && k.RouteKey == key }
	if i := slices.IndexFunc(d.routes, isOwn); i >= 0 && !d.IsNew { // a rollback declares nothing
		return d.routes[i].Inbox, nil
	}
	all := store.RouteKey{Topic: key.Topic}
	for _, want := range []struct {
		key     store.RouteKey
		dropped bool
	}{{key, false}, {all, false}, {key, true}} {
		var moved *store.KnownRoute
		var rival error
		for _, k := range d.routes {
			switch {
			case k.RouteKey != want.key || k.Dropped != want.dropped:
			case k.Handler == r.Handler:
				return k.Inbox, nil
			case !d.givesUp(k.Handler, key, h):
			case moved != nil && moved.Inbox != k.Inbox && !k.Dropped:
				rival = fmt.Errorf("%q and %q both took type %q of topic %s, and %q has one route for it: "+
					"leave that route's other handler out of app.MovedFrom, and keep or retire it",
					d.latestName(moved.Handler).Name, d.latestName(k.Handler).Name, key.Type, key.Topic, r.Name)
			default:
				moved = &k
			}
		}
		if moved != nil {
			return moved.Inbox, rival
		}
	}
	return 0, nil
}

// givesUp reports whether h declares a move from a handler that no longer has the route.
// If that still has it, the two each take the type.
func (d *deploy) givesUp(from int32, key store.RouteKey, h *handler) bool {
	declared := slices.ContainsFunc(d.names, func(k store.KnownName) bool { return k.Handler == from && slices.Contains(h.movedFrom, k.Name) })
	r := d.registration(from)
	return declared && (r == nil || !slices.ContainsFunc(r.Routes, func(route store.Route) bool { return route.RouteKey == key }))
}

// inboxForNew puts a new route beside its handler's others of the topic, so that they
// share each key's order. announce_route makes the same choice.
func (d *deploy) inboxForNew(r *store.Registration, key store.RouteKey) (inbox int32) {
	for _, beside := range r.Routes {
		switch {
		case beside.Topic != key.Topic || beside.Inbox == 0:
		case beside.Inbox == r.Handler || key.Type == "":
			return r.Handler
		case !d.isTakenIn(beside.Inbox, key):
			inbox = min(cmp.Or(inbox, beside.Inbox), beside.Inbox)
		}
	}
	return cmp.Or(inbox, r.Handler)
}

// isTakenIn reports whether an inbox gives a type to some route, or is about to.
func (d *deploy) isTakenIn(inbox int32, key store.RouteKey) bool {
	return slices.ContainsFunc(d.Handlers, func(r *store.Registration) bool {
		return slices.ContainsFunc(r.Routes, func(route store.Route) bool {
			return cmp.Or(route.Inbox, r.Handler) == inbox && route.Topic == key.Topic && (route.Type == key.Type || route.Type == "")
		})
	})
}

// addToReader has the consumer group of a route's inbox take its type.
func (d *deploy) addToReader(r *store.Registration, route store.Route) error {
	reader := r
	if route.Inbox != r.Handler {
		first := d.latestName(route.Inbox)
		if reader = d.registration(route.Inbox); reader == nil && !first.LastRanIn(d.Service) {
			return fmt.Errorf("the route of %q for type %q of topic %s began in %q, which is not a handler of service %s: "+
				"a route moves only within a service, so move that handler too, with app.RenamedFrom", r.Name, route.Type, route.Topic, first.Name, d.Service)
		} else if reader == nil {
			reader = &store.Registration{Name: first.Name, Handler: first.Handler, Types: store.TopicTypes{}}
			d.Handlers = append(d.Handlers, reader)
		}
	}
	for _, other := range d.Handlers {
		if other != r && route.Inbox != 0 && slices.Contains(other.Routes, route) {
			return fmt.Errorf("%q and %q would both go on with the route of %q for type %q of topic %s: "+
				"keep it in one of them, and put the other's in a new handler without app.MovedFrom", r.Name, other.Name, reader.Name, route.Type, route.Topic)
		}
	}
	reader.Types.Add(route.RouteKey)
	return nil
}
