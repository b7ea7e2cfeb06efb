package app

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/middleware"
)

// slots are the connections that one handler's transactions may take. Together the
// handlers get three quarters of the pool, so that slow ones cannot starve the
// forwarder and the service's own requests. The zero slots set no limit.
type slots struct {
	own    chan struct{} // so that a stuck handler cannot stop this one
	parked chan struct{} // for all drainers, so that a backlog cannot stop them
	shared chan struct{}
	stop   context.Context
}

func (a *App) shareConnections(stop context.Context) {
	pool := a.db.Stats().MaxOpenConnections
	if pool == 0 {
		return
	}
	writers := slices.DeleteFunc(slices.Clone(a.handlers), func(h *handler) bool {
		return !slices.ContainsFunc(h.routes, func(r *route) bool { return !r.outside })
	})
	spare := max(pool*3/4-len(writers), 0)
	if spare == 0 && len(writers) > 0 {
		a.cfg.Logger.Warn("the pool is so small that each handler has one transaction at a time: raise it with SetMaxOpenConns",
			"connections", pool, "handlers", len(writers))
	}
	parked := make(chan struct{}, min(spare/2, 1))
	shared := make(chan struct{}, spare-cap(parked))
	for _, h := range writers {
		h.slots = slots{make(chan struct{}, 1), parked, shared, stop}
	}
}

// routerSlot goes outside Guard, so the wait for a slot is no part of an attempt.
func (h *handler) routerSlot(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) { return h.inSlot(msg, nil, nil, next) }
}

// drainerSlot is inside Guard, where Drain puts it. So it soon leaves the message
// for later, and the attempt keeps most of its time.
func (h *handler) drainerSlot(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		return h.inSlot(msg, h.slots.parked, time.After(h.cfg.Handler.Timeout/10), next)
	}
}

var (
	errNoSlot   = fmt.Errorf("%w: other attempts hold the database's connections", middleware.ErrUnavailable)
	errStopping = fmt.Errorf("%w: %w", middleware.ErrUnavailable, context.Canceled) // the router does not log this one
)

// inSlot calls next while it holds one of the handler's slots, or extra.
func (h *handler) inSlot(msg *message.Message, extra chan struct{}, late <-chan time.Time, next message.HandlerFunc) ([]*message.Message, error) {
	if h.slots.own == nil || h.callsOutside(msg) {
		return next(msg)
	}
	taken := h.slots.own
	select {
	case taken <- struct{}{}:
	default:
		select {
		case taken <- struct{}{}:
		case h.slots.shared <- struct{}{}:
			taken = h.slots.shared
		case extra <- struct{}{}:
			taken = extra
		case <-late:
			return nil, errNoSlot
		case <-h.slots.stop.Done():
			return nil, errStopping
		case <-msg.Context().Done():
			return nil, errStopping
		}
	}
	defer func() { <-taken }()
	if h.slots.stop.Err() != nil {
		return nil, errStopping
	}
	return next(msg)
}
