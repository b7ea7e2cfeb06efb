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

// register records the handlers, and returns their registrations in their order.
func (a *App) register(ctx context.Context) ([]*store.Registration, error) {
	set := make([]*store.Registration, len(a.handlers))
	for i, h := range a.handlers {
		set[i] = &store.Registration{Name: h.spec.Name, Types: h.types(), FromNow: h.fromNow}
	}
	err := a.store.Handlers.Register(ctx, a.cfg.Service, set, func(service string, known []store.KnownName) error {
		if err := a.identify(set, service, known); err != nil {
			return fmt.Errorf("%w: %w", ErrHandlerIdentity, err)
		}
		return nil
	})
	if err != nil && !errors.Is(err, ErrHandlerIdentity) {
		return nil, fmt.Errorf("register the handlers: %w", err)
	}
	return set, err
}

// identify finds which known handler each of set is.
func (a *App) identify(set []*store.Registration, service string, known []store.KnownName) (err error) {
	taken := map[int32]string{}
	for i, r := range set {
		if r.Handler, err = a.handlers[i].identity(service, known); err != nil {
			return err
		}
		if other, twice := taken[r.Handler]; twice && r.Handler != 0 {
			return fmt.Errorf("%q and %q are names of one handler: give one of them a name that has never been used", other, r.Name)
		}
		taken[r.Handler] = r.Name
	}
	for _, old := range known {
		_, present := taken[old.Handler]
		if old.Current && lastRanIn(old, service) && (present || !slices.Contains(a.retired, old.Name)) {
			if err := checkSuccessors(old, set, known); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkSuccessors refuses a set in which another handler seems to take over old's
// work. It has an inbox of its own, so it would apply old's messages again.
func checkSuccessors(old store.KnownName, set []*store.Registration, known []store.KnownName) error {
	var kept map[string][]string // nil if old is gone
	if i := slices.IndexFunc(set, func(r *store.Registration) bool { return r.Handler == old.Handler }); i >= 0 {
		kept = set[i].Types
	}
	for _, r := range set {
		var before map[string][]string
		if i := slices.IndexFunc(known, func(k store.KnownName) bool { return k.Handler == r.Handler }); i >= 0 {
			before = known[i].Types
		}
		for topic, types := range r.Types {
			if _, read := old.Types[topic]; read && kept == nil && r.Handler == 0 {
				return fmt.Errorf("%[1]q is new on topic %[2]s, and %[3]q is gone from it. "+
					"If it was renamed, add app.RenamedFrom(%[3]q), or it would apply every message again. "+
					"If %[3]q is gone for good, call Retire(%[3]q). "+
					"If %[3]q runs in another program, give each program its own TAILRACE_SERVICE", r.Name, topic, old.Name)
			}
			for _, t := range slices.Concat(types, old.Types[topic], []string{""}) {
				if takes(old.Types, topic, t) && !takes(kept, topic, t) && takes(r.Types, topic, t) && !takes(before, topic, t) {
					return fmt.Errorf("the route for type %[4]q of topic %[2]s has moved from %[3]q to %[1]q. "+
						"If it does the same work, keep it in %[3]q: %[1]q does not know what has been applied, and a new handler "+
						"starts from the oldest record unless it has app.FromNow. "+
						"Only if it does other work, drop the old route in one deploy and add the new one in the next, "+
						"or call Retire(%[3]q) if that handler is gone for good", r.Name, topic, old.Name, t)
				}
			}
		}
	}
	return nil
}

func takes(types map[string][]string, topic, eventType string) bool {
	list, reads := types[topic]
	return reads && (list == nil || slices.Contains(list, eventType))
}

func lastRanIn(name store.KnownName, service string) bool {
	return len(name.Services) > 0 && name.Services[len(name.Services)-1] == service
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
