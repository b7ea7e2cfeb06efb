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

// callsOutside reports whether msg is for a route that has no transaction.
func (h *handler) callsOutside(msg *message.Message) bool {
	if !slices.ContainsFunc(h.routes, func(r *route) bool { return r.outside }) {
		return false // without routing, which may have to parse the payload
	}
	r, _ := h.routeFor(msg)
	return r != nil && r.outside
}

type publishedKey struct{}

// dedup is the inbox's Dedup or DedupAfter, whichever the message's route needs.
func (h *handler) dedup(next message.HandlerFunc) message.HandlerFunc {
	inside, outside := h.inbox.Dedup(next), h.inbox.DedupAfter(next)
	return func(msg *message.Message) ([]*message.Message, error) {
		var published atomic.Bool
		msg.SetContext(context.WithValue(msg.Context(), publishedKey{}, &published))
		apply := inside
		if h.callsOutside(msg) {
			apply = outside
		}
		for _, part := range h.byRoute(msg) {
			if _, err := apply(part); err != nil {
				return nil, err
			}
			if published.Swap(false) {
				h.app.nudge()
			}
		}
		return nil, nil
	}
}

// byRoute splits a batch into batches of one route, each for a transaction of its
// own: two functions in one could not take their locks in a fixed order.
//
// Invariant: a message never goes in an earlier part than the one before it of its
// key, or of its route.
func (h *handler) byRoute(msg *message.Message) []*message.Message {
	members, isBatch := broker.BatchOf(msg)
	if !isBatch || len(h.routes) == 1 {
		return []*message.Message{msg}
	}
	var parts [][]*message.Message
	ofRoute, ofKey := map[*route]int{}, map[string]int{}
	for _, m := range members {
		r, _ := h.routeFor(m) // dispatch reports one that has none
		key := string(broker.OriginOf(m).Key)
		i, open := ofRoute[r]
		if !open || key != "" && i < ofKey[key] {
			i, parts = len(parts), append(parts, nil)
		}
		parts[i], ofRoute[r], ofKey[key] = append(parts[i], m), i, i
	}
	batches := make([]*message.Message, len(parts))
	for i, part := range parts {
		batches[i] = broker.NewBatch(msg.Context(), part)
	}
	return batches
}

// wrapped returns dispatch inside the user's own middleware.
func (h *handler) wrapped() message.HandlerFunc {
	handle := message.HandlerFunc(h.dispatch)
	for _, wrap := range slices.Backward(h.middleware) {
		handle = wrap(handle)
	}
	return handle
}

// dispatch gives a message, or a batch of one route, to that route.
func (h *handler) dispatch(msg *message.Message) ([]*message.Message, error) {
	ctx := msg.Context()
	published, ok := ctx.Value(publishedKey{}).(*atomic.Bool)
	if !ok {
		return nil, errors.New("a middleware replaced the message's context: derive the new one from it")
	}
	members, _ := broker.BatchOf(msg)
	r, err := h.routeFor(members[0])
	if err != nil {
		return nil, err
	}
	envelopes := make([]Envelope, len(members))
	for i, m := range members {
		envelopes[i] = newEnvelope(h.inbox.MessageID(m), m)
	}
	if r.apply != nil {
		return nil, r.apply(ctx, &Tx{middleware.Tx(ctx), middleware.Conn(ctx), h.app.outbox, published}, envelopes)
	}
	msg.SetContext(withEnvelope(ctx, envelopes[0])) // never a batch
	produced, err := r.handle(msg)
	published.Store(len(produced) > 0)
	return produced, err
}
