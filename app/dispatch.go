package app

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/middleware"
)

var (
	errNotTaken  = errors.New("this version of the handler does not take the message's type")
	errAmbiguous = middleware.Permanent(errors.New("the message has no type header, and the handler takes several types from its topic"))
)

func (h *handler) routeFor(msg *message.Message) (*route, error) {
	topic, eventType := broker.OriginOf(msg).Topic, header.CloudEventOf(msg).Type
	var rest, typed *route
	typedRoutes := 0
	for _, r := range h.routes {
		switch {
		case r.topic != topic:
		case r.eventType == eventType:
			return r, nil
		case r.eventType == "":
			rest = r
		default:
			typed = r
			typedRoutes++
		}
	}
	switch {
	case rest != nil:
		return rest, nil
	case eventType != "" || typedRoutes == 0:
		return nil, errNotTaken
	case typedRoutes > 1:
		return nil, errAmbiguous
	}
	return typed, nil
}

// passOthers acks the messages of other types, which costs no database work.
func (h *handler) passOthers(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		members, isBatch := broker.BatchOf(msg)
		taken := slices.DeleteFunc(slices.Clone(members), func(m *message.Message) bool {
			_, err := h.routeFor(m)
			return errors.Is(err, errNotTaken)
		})
		switch {
		case len(taken) == 0:
			return nil, nil
		case isBatch:
			return next(broker.NewBatch(msg.Context(), taken))
		}
		return next(msg)
	}
}

type publishedKey struct{}

// dedup is the inbox's Dedup or DedupAfter, whichever the message's route needs.
func (h *handler) dedup(next message.HandlerFunc) message.HandlerFunc {
	inside, outside := h.inbox.Dedup(next), h.inbox.DedupAfter(next)
	return func(msg *message.Message) (_ []*message.Message, err error) {
		var published atomic.Bool
		msg.SetContext(context.WithValue(msg.Context(), publishedKey{}, &published))
		if r, _ := h.routeFor(msg); r != nil && r.outside {
			_, err = outside(msg)
		} else {
			err = h.app.withSlot(msg.Context(), func() error { _, err := inside(msg); return err })
		}
		if err == nil && published.Load() {
			h.app.nudge()
		}
		return nil, err
	}
}

// wrapped returns dispatch inside the user's own middleware.
func (h *handler) wrapped() message.HandlerFunc {
	handle := message.HandlerFunc(h.dispatch)
	for _, wrap := range slices.Backward(h.middleware) {
		handle = wrap(handle)
	}
	return handle
}

// dispatch gives each stretch of messages with one route to that route, in order.
func (h *handler) dispatch(msg *message.Message) ([]*message.Message, error) {
	ctx := msg.Context()
	published, ok := ctx.Value(publishedKey{}).(*atomic.Bool)
	if !ok {
		return nil, errors.New("a middleware replaced the message's context: derive the new one from it")
	}
	members, _ := broker.BatchOf(msg)
	routes, messages := make([]*route, len(members)), make([]incoming, len(members))
	for i, m := range members {
		var err error
		if routes[i], err = h.routeFor(m); err != nil {
			return nil, err
		}
		messages[i] = incoming{m, h.inbox.MessageID(m)}
	}
	if handle := routes[0].handle; handle != nil { // never in a batch
		produced, err := handle(msg)
		published.Store(len(produced) > 0)
		return produced, err
	}
	tx := &Tx{middleware.Tx(ctx), middleware.Conn(ctx), h.app.outbox, published}
	for start, end := 0, 1; start < len(messages); end++ {
		if end < len(messages) && routes[end] == routes[start] {
			continue
		}
		if err := routes[start].apply(ctx, tx, messages[start:end]); err != nil {
			return nil, err
		}
		start = end
	}
	return nil, nil
}
