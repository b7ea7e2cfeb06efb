package app

import (
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/middleware"
)

// slots are the connections that one handler's transactions may take. Together the
// handlers get three quarters of the pool, so that slow ones cannot starve the
// forwarder and the service's own requests. Each has one to itself, so that a
// stuck handler cannot stop the others. The zero slots set no limit.
type slots struct{ own, shared chan struct{} }

func (a *App) shareConnections() {
	pool := a.db.Stats().MaxOpenConnections
	if pool == 0 {
		return
	}
	shared := make(chan struct{}, max(pool*3/4-len(a.handlers), 0))
	for _, h := range a.handlers {
		h.slots = slots{make(chan struct{}, 1), shared}
	}
}

// inSlot holds a slot during each attempt that opens a transaction. With patience,
// it gives up the wait for one after that long.
func (h *handler) inSlot(patience time.Duration) message.HandlerMiddleware {
	return func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			if h.slots.own == nil || h.callsOutside(msg) {
				return next(msg)
			}
			taken, err := h.slots.take(msg.Context().Done(), patience)
			if err != nil {
				return nil, err
			}
			defer func() { <-taken }()
			return next(msg)
		}
	}
}

var errNoSlot = fmt.Errorf("%w: other attempts hold the database's connections", middleware.ErrUnavailable)

func (s slots) take(stop <-chan struct{}, patience time.Duration) (chan struct{}, error) {
	select {
	case s.own <- struct{}{}:
		return s.own, nil
	default:
	}
	var late <-chan time.Time
	if patience > 0 {
		late = time.After(patience)
	}
	select {
	case s.own <- struct{}{}:
		return s.own, nil
	case s.shared <- struct{}{}:
		return s.shared, nil
	case <-stop:
	case <-late:
	}
	return nil, errNoSlot
}
