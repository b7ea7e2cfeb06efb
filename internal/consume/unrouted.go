package consume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// minLookGap keeps a steady stream of skipped records from costing a query each.
const minLookGap = 5 * time.Millisecond

// versions decides what becomes of a message that this version of a handler has no
// route for: it is kept if another version takes it, and skipped otherwise.
//
// Invariant: a record is skipped only by a look at the routes that began after it was
// fetched. A version registers a route before it publishes its type, so that look sees it.
type versions struct {
	handler *Handler
	own     int32 // the number of this process's version

	begun  atomic.Int64 // the looks so far
	wanted atomic.Pointer[map[store.RouteKey]int32]

	turn chan struct{} // guards the rest
	last int64         // the number of the look that gave wanted
	at   time.Time
}

func newVersions(h *Handler, own int32) *versions {
	v := &versions{handler: h, own: own, turn: make(chan struct{}, 1)}
	v.wanted.Store(&map[store.RouteKey]int32{})
	return v
}

func (m *Message) routeKey() store.RouteKey {
	return store.RouteKey{Topic: m.Topic, Type: text.Clip(m.eventType, 1024)}
}

// look makes sure that the routes are those of a look that began after each of
// messages was read. Partitions share their looks.
func (v *versions) look(ctx context.Context, messages []*Message) error {
	select {
	case v.turn <- struct{}{}:
		defer func() { <-v.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if !slices.ContainsFunc(messages, func(m *Message) bool { return m.unrouted && m.looksBefore >= v.last }) {
		return nil
	}
	h := v.handler
	wait.Sleep(ctx, minLookGap-time.Since(v.at))
	if err := h.bookkeeping.acquire(ctx); err != nil {
		return err
	}
	defer h.bookkeeping.release()
	number := v.begun.Add(1)
	wanted, err := h.store.Routes.Wanted(ctx, h.id.Load())
	if err != nil {
		return err
	}
	v.wanted.Store(&wanted)
	v.last, v.at = number, time.Now()
	return nil
}

// verdict reports whether another version takes a type, and whether this one has
// declared it dropped since. A declaration does not count against a newer version's route.
func (v *versions) verdict(key store.RouteKey) (taken, dropped bool) {
	wanted := *v.wanted.Load()
	for _, route := range []store.RouteKey{key, {Topic: key.Topic}} {
		version, known := wanted[route]
		declared := slices.ContainsFunc(v.handler.peers, func(peer *Handler) bool { return slices.Contains(peer.spec.Dropped, route) })
		if known && (!declared || version > v.own) {
			return true, false
		}
		dropped = dropped || declared
	}
	return false, dropped
}

// sift is the handler's sifter.
func (w *runner) sift(ctx context.Context, messages []*Message) (skipped []*Message, err error) {
	for _, m := range messages {
		if err := w.awaitSchema(ctx, m); err != nil {
			return nil, err
		}
	}
	if err := w.handler.versions.look(ctx, messages); err != nil {
		return nil, w.trouble(ctx, "cannot look up the routes of other versions", err)
	}
	var unrouted []*Message
	for _, m := range messages {
		if m.isElsewhere {
			skipped = append(skipped, m)
		}
		if !m.unrouted {
			continue
		}
		w.handler.versions.respell(m)
		if taken, _ := w.handler.versions.verdict(m.routeKey()); !taken {
			skipped, unrouted = append(skipped, m), append(unrouted, m)
		}
	}
	w.skips.add(unrouted)
	return skipped, nil
}

// keep stores a job of messages that have no route, so that they hold their keys for
// an instance that has one. It stands in for the chain: they have no attempt to make.
func (w *runner) keep(job *Job) error {
	h, ctx := w.handler, job.first().ctx
	if job.first().row == nil {
		kept, err := h.withoutStale(ctx, job.Messages, h.store.Inbox.ReadHorizon)
		if err == nil {
			err = h.forget(ctx, job)
		}
		if err == nil {
			err = h.parkHeld(ctx, kept, h.parks.do)
		}
		return w.trouble(ctx, "cannot keep a message for another version", err)
	}
	return w.trouble(ctx, "cannot leave a parked message to another version", w.setAside(ctx, job.Messages))
}

// setAside has parked rows wait for their route, unless it is declared dropped.
func (w *runner) setAside(ctx context.Context, messages []*Message) error {
	h := w.handler
	if err := h.versions.look(ctx, messages); err != nil {
		return err
	}
	var rows []store.Unrouted
	var discarded []*Message
	waiting := map[*hold]store.RouteKey{}
	for _, m := range messages {
		if _, isBehind := waiting[m.hold]; isBehind || !m.hold.valid() {
			continue
		}
		h.versions.respell(m)
		row := store.Unrouted{ID: m.ID, Route: m.routeKey(), Hold: m.hold.Hold, Errors: m.row.Errors}
		cause := errors.New("its route has been dropped")
		if _, row.Discard = h.versions.verdict(row.Route); row.Discard {
			discarded = append(discarded, m)
		} else {
			cause, waiting[m.hold] = waitsFor(row.Route), row.Route
		}
		if n := len(row.Errors); n == 0 || row.Errors[n-1].Error != cause.Error() {
			row.Errors = row.Errors.With(cause)
		}
		rows = append(rows, row)
	}
	if err := w.asides.do(ctx, rows...); err != nil {
		return err
	}
	for held, route := range waiting {
		held.end()
		if w.warned.isNew(route) {
			h.log.Warn("messages are kept for another version of the handler, and hold their keys", "cause", waitsFor(route))
		}
	}
	w.skips.add(discarded)
	return nil
}

func waitsFor(route store.RouteKey) error {
	return fmt.Errorf("it waits for an instance with a route for type %[2]q of topic %[1]s: deploy one, "+
		"or add app.Dropped(%[1]q, %[2]q) to the handler if the route is gone for good", route.Topic, route.Type)
}

// trouble reports err, if any, and returns it. The caller tries again.
func (w *runner) trouble(ctx context.Context, what string, err error) error {
	if store.Misconfigured(err) {
		w.fail(err)
	} else if err != nil && ctx.Err() == nil {
		w.handler.log.Warn(what, "error", err)
	}
	return err
}

// noteAwaited wakes the handler if rows wait for a route that it has, or has dropped.
// A handler on a user's own router takes every type.
func (h *Handler) noteAwaited(routes []store.Awaited) {
	routes = slices.DeleteFunc(slices.Clone(routes), func(a store.Awaited) bool {
		if _, err := h.routeFor(a.Topic, a.Type); h.versions == nil || !errors.Is(err, errNoRoute) {
			return false
		}
		_, dropped := h.versions.verdict(a.RouteKey)
		return !dropped
	})
	if h.awaited.Store(&routes); len(routes) > 0 {
		h.due.Send()
	}
}
