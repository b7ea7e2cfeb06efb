package consume

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// saveSkipsEvery is the shortest time between two writes of a handler's counts.
const saveSkipsEvery = time.Second

// SkipObserver is told how many messages of a type a handler has skipped. It is given
// a bounded number of different types.
type SkipObserver func(topic, eventType string, messages int)

// skips counts the messages that a handler has had no route for.
type skips struct {
	handler *Handler
	seen    typeSet
	changed wait.Signal

	mu      sync.Mutex
	unsaved map[store.RouteKey]int64
}

func (s *skips) add(messages []*Message) {
	h, counts := s.handler, map[store.RouteKey]int64{}
	for _, m := range messages {
		if !slices.ContainsFunc(h.peers, func(peer *Handler) bool { return peer.hasRouteElsewhere(m) }) {
			counts[store.RouteKey{Topic: m.Topic, Type: text.Clip(m.eventType, 200)}]++
		}
	}
	for key, n := range counts {
		if s.seen.isNew(key) {
			h.log.Warn("the handler has no route for a type, and skips its messages", "topic", key.Topic, "type", key.Type)
		} else if !s.seen.has(key) {
			key.Type = store.OtherTypes
		}
		if h.spec.ObserveSkips != nil {
			h.spec.ObserveSkips(key.Topic, key.Type, int(n))
		}
		s.note(key, n)
	}
}

func (s *skips) note(key store.RouteKey, n int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unsaved == nil {
		s.unsaved = map[store.RouteKey]int64{}
	}
	s.unsaved[key] += n
	s.changed.Send()
}

// keepSaved writes the counts until ctx ends, and once more then.
func (s *skips) keepSaved(ctx context.Context) {
	saving, cancel := wait.Linger(ctx, s.handler.consumer.cfg.ShutdownTimeout/10)
	defer cancel()
	for ctx.Err() == nil {
		select {
		case <-s.changed:
			s.save(saving)
			wait.Sleep(ctx, saveSkipsEvery)
		case <-ctx.Done():
		}
	}
	s.save(saving)
}

func (s *skips) save(ctx context.Context) {
	s.mu.Lock()
	counts := s.unsaved
	s.unsaved = nil
	s.mu.Unlock()
	if len(counts) == 0 {
		return
	}
	h := s.handler
	if err := h.store.Routes.CountSkipped(ctx, h.id.Load(), counts); err != nil {
		h.log.Debug("cannot store the counts of skipped messages yet", "error", err)
		for key, n := range counts {
			s.note(key, n)
		}
	}
}

// typeSet is the first types that a process has met.
type typeSet struct {
	mu    sync.Mutex
	known map[store.RouteKey]bool
}

// isNew adds key, unless it is there or the set is full.
func (t *typeSet) isNew(key store.RouteKey) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.known[key] || len(t.known) == store.MaxSkippedTypes {
		return false
	}
	if t.known == nil {
		t.known = map[store.RouteKey]bool{}
	}
	t.known[key] = true
	return true
}

func (t *typeSet) has(key store.RouteKey) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.known[key]
}
