package app

import (
	"fmt"
	"slices"

	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// MovedFrom says that the handler takes over routes from other handlers of its service,
// as after a split or a merge. Each such route goes on where it was, with its parked
// messages and dead letters, and old and new instances can run side by side.
//
// A moved route keeps the consumer group and the key order of the handler that it
// began in. It takes all its settings from this one.
func MovedFrom(handlers ...string) HandlerOption {
	return func(h *handler) { h.movedFrom = append(h.movedFrom, handlers...) }
}

// Dropped says that the handler's route for a type, or for every type if that is "", is
// gone for good. Its messages are skipped, and those that are parked are discarded. It is
// needed only where the removal looks like a rollback, or leaves messages parked.
func Dropped(topic, eventType string) HandlerOption {
	return func(h *handler) {
		h.spec.Dropped = append(h.spec.Dropped, store.RouteKey{Topic: topic, Type: eventType})
	}
}

func keyOf(r *consume.Route) store.RouteKey { return store.RouteKey{Topic: r.Topic, Type: r.Type} }

func (h *handler) hasRoute(key store.RouteKey) bool {
	return slices.ContainsFunc(h.spec.Routes, func(r *consume.Route) bool { return keyOf(r) == key })
}

func (h *handler) checkChanges() error {
	for _, name := range h.movedFrom {
		if err := text.CheckName(name); err != nil {
			return fmt.Errorf("the name %q in app.MovedFrom is not legal: %w", name, err)
		}
	}
	for _, key := range h.spec.Dropped {
		if err := text.CheckTopic(key.Topic); err != nil {
			return fmt.Errorf("the topic %q in app.Dropped is not legal: %w", key.Topic, err)
		}
		if h.hasRoute(key) {
			return fmt.Errorf("it has a route for type %q of topic %s, and app.Dropped for it: remove one", key.Type, key.Topic)
		}
	}
	return nil
}
