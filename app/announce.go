package app

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/outbox"
)

// announcer is what running instances have been told of this process's routes.
type announcer struct {
	service   atomic.Pointer[string] // set once Run has registered
	announced sync.Map               // the routes that running instances already know
}

// announce covers the time before Run has registered, which for a process that only
// publishes is its whole life. An older instance would skip an event that this version
// takes, so the route commits together with the event.
func (a *App) announce(ctx context.Context, tx outbox.Tx, events []outbox.Event) error {
	if a.announcer.service.Load() != nil {
		return nil
	}
	for route, handlers := range a.unannouncedRoutes(events) {
		announced, err := a.store.Routes.Announce(ctx, tx, handlers, route)
		if err != nil {
			return fmt.Errorf("publish: tell running instances of a route for topic %s: %w", route.Topic, err)
		}
		if announced {
			a.announcer.announced.Store(route, true)
		}
	}
	return nil
}

// unannouncedRoutes returns the routes that take events, with the names of their handlers.
func (a *App) unannouncedRoutes(events []outbox.Event) map[store.RouteKey][]string {
	a.mu.Lock()
	defer a.mu.Unlock()
	routes := map[store.RouteKey][]string{}
	for _, h := range a.handlers {
		for _, r := range h.spec.Routes {
			takes := func(e outbox.Event) bool { return e.Topic == r.Topic && (e.Type == r.Type || r.Type == "") }
			if _, announced := a.announcer.announced.Load(keyOf(r)); !announced && slices.ContainsFunc(events, takes) {
				routes[keyOf(r)] = slices.Concat(routes[keyOf(r)], h.formerNames, []string{h.spec.Name})
			}
		}
	}
	return routes
}
