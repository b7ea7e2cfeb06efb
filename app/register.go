package app

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tailrace-go/tailrace/internal/store"
)

// ErrHandlerIdentity means that starting the handlers as they are named could
// apply messages twice or skip them. The error says how to declare what is meant.
var ErrHandlerIdentity = errors.New("a handler's identity is in doubt")

// register records the handlers. The version has their registrations in their order,
// and then those of handlers that are gone but whose consumer groups still serve a route.
func (a *App) register(ctx context.Context) (*store.Version, error) {
	if err := a.bindDeadlines(ctx); err != nil {
		return nil, err
	}
	v := &store.Version{Service: a.cfg.Service, Retired: a.retired}
	for _, h := range a.handlers {
		r := &store.Registration{Name: h.spec.Name, Dropped: h.spec.Dropped, Types: store.TopicTypes{}, FromNow: h.fromNow}
		for _, route := range h.spec.Routes {
			r.Routes = append(r.Routes, store.Route{RouteKey: keyOf(route)})
		}
		v.Handlers = append(v.Handlers, r)
	}
	err := a.store.Handlers.Register(ctx, v, func(names []store.KnownName, routes []store.KnownRoute) error {
		if err := (&deploy{Version: v, handlers: a.handlers, names: names, routes: routes}).plan(); err != nil {
			return fmt.Errorf("%w: %w", ErrHandlerIdentity, err)
		}
		return nil
	})
	if err != nil && !errors.Is(err, ErrHandlerIdentity) {
		return nil, fmt.Errorf("register the handlers: %w", err)
	}
	if err == nil {
		a.announcer.service.Store(&v.Service)
	}
	return v, err
}

// deploy is a version that is starting, and all that has run before it.
type deploy struct {
	*store.Version
	handlers []*handler
	names    []store.KnownName
	routes   []store.KnownRoute
}

// plan finds which known handler each registration is, and where each route is read.
func (d *deploy) plan() (err error) {
	taken := map[int32]string{}
	for i, r := range d.Handlers {
		if r.Handler, err = d.handlers[i].identity(d.Service, d.names); err != nil {
			return err
		}
		if other, twice := taken[r.Handler]; twice && r.Handler != 0 {
			return fmt.Errorf("%q and %q are names of one handler: give one of them a name that has never been used", other, r.Name)
		}
		taken[r.Handler] = r.Name
	}
	if err := d.placeRoutes(); err != nil {
		return err
	}
	if err := d.checkSagas(); err != nil {
		return err
	}
	if !d.IsNew { // it has passed before, so this is a restart or a rollback
		return nil
	}
	for _, old := range d.routes {
		if err := d.checkSuccessors(old); err != nil {
			return err
		}
	}
	return nil
}

// registration returns that of a known handler, or nil if the version lacks it.
func (d *deploy) registration(handler int32) *store.Registration {
	if i := slices.IndexFunc(d.Handlers, func(r *store.Registration) bool { return r.Handler == handler }); i >= 0 {
		return d.Handlers[i]
	}
	return nil
}

// latestName returns the zero name for a handler that is new.
func (d *deploy) latestName(handler int32) store.KnownName {
	if i := slices.IndexFunc(d.names, func(k store.KnownName) bool { return k.Handler == handler && k.Latest }); i >= 0 {
		return d.names[i]
	}
	return store.KnownName{}
}

// isGivenUp reports whether the version declares that a route is gone for good.
func (d *deploy) isGivenUp(old store.KnownRoute) bool {
	if r := d.registration(old.Handler); r != nil && len(r.Routes) > 0 {
		return slices.Contains(r.Dropped, old.RouteKey)
	}
	return slices.ContainsFunc(d.names, func(k store.KnownName) bool { return k.Handler == old.Handler && slices.Contains(d.Retired, k.Name) })
}

// tookBefore reports whether a handler's consumer group has had a type already.
func (d *deploy) tookBefore(handler int32, key store.RouteKey) bool {
	return d.latestName(handler).Types.Takes(key) || slices.ContainsFunc(d.routes, func(k store.KnownRoute) bool {
		return k.Inbox == handler && !k.Dropped && k.Topic == key.Topic && (k.Type == key.Type || k.Type == "")
	})
}

// checkSuccessors refuses a version in which another handler seems to take over a
// route undeclared. It has an inbox of its own, so it would apply the messages again.
func (d *deploy) checkSuccessors(old store.KnownRoute) error {
	name, kept := d.latestName(old.Handler), d.registration(old.Inbox)
	if old.Dropped || !name.LastRanIn(d.Service) || d.isGivenUp(old) {
		return nil
	}
	for _, r := range d.Handlers {
		types, reads := r.Types[old.Topic]
		if reads && kept == nil && r.Handler == 0 {
			return fmt.Errorf("%[1]q is new on topic %[2]s, and %[3]q is gone from it. "+
				"If it was renamed, add app.RenamedFrom(%[3]q), or it would apply every message again. "+
				"After a split or a merge, add app.MovedFrom(%[3]q). "+
				"If %[3]q is gone for good, call Retire(%[3]q). "+
				"If %[3]q runs in another program, give each program its own TAILRACE_SERVICE", r.Name, old.Topic, name.Name)
		}
		for _, t := range append(slices.Clone(types), old.Type) {
			key := store.RouteKey{Topic: old.Topic, Type: t}
			isLost := (t == old.Type || old.Type == "") && (kept == nil || !kept.Types.Takes(key))
			if isLost && r.Types.Takes(key) && !d.tookBefore(r.Handler, key) {
				return d.undeclaredMove(old, t, r)
			}
		}
	}
	return nil
}

func (d *deploy) undeclaredMove(old store.KnownRoute, eventType string, to *store.Registration) error {
	from := d.latestName(old.Handler).Name
	giveUp := fmt.Sprintf("call Retire(%q)", from)
	if r := d.registration(old.Handler); r != nil && len(r.Routes) > 0 {
		giveUp = fmt.Sprintf("add app.Dropped(%q, %q) to %q", old.Topic, old.Type, r.Name)
	}
	return fmt.Errorf("the route for type %[4]q of topic %[2]s has moved from %[3]q to %[1]q. "+
		"If it does the same work, give its new handler app.MovedFrom(%[3]q) and a route for just that type, "+
		"or it would apply the messages again. If it does other work, %[5]s", to.Name, old.Topic, from, eventType, giveUp)
}

// identity returns the id of the known handler that h is, or 0 if it is new.
func (h *handler) identity(service string, known []store.KnownName) (id int32, err error) {
	var as string
	for _, k := range known {
		declared := slices.Contains(h.formerNames, k.Name)
		switch {
		case k.Name != h.spec.Name && !declared:
			continue
		case id != 0 && id != k.Handler:
			return 0, fmt.Errorf("%q and %q have run as two handlers, whose inboxes cannot be joined: remove RenamedFrom", as, k.Name)
		case !declared && len(k.Services) > 0 && !slices.Contains(k.Services, service):
			return 0, fmt.Errorf("%[1]q is a handler of service %[2]s, and this is %[3]s. "+
				"If they are two handlers, give this one another name, or the service its own TAILRACE_SCHEMA. "+
				"If the handler has moved or the service was renamed, add app.RenamedFrom(%[1]q)", k.Name, k.Services[len(k.Services)-1], service)
		}
		id, as = k.Handler, k.Name
	}
	return id, nil
}
