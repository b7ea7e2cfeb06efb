package consume

import (
	"bytes"
	"container/list"
	"context"
	"maps"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/store"
)

// Message is a record, and all that is found out about it at the edge.
type Message struct {
	Origin
	// ID is what the inbox knows it by, or "" if it has no id. It becomes a variant
	// of the given id if a different message has that.
	ID        string
	given     identity
	reusesID  bool // a different message of its topic has its id, which should be unique
	content   content
	eventType string
	route     *Route   // nil on a user's own router, and where no route fits
	handler   *Handler // the peer that has the route
	// unrouted is set if this version takes no such type. looksBefore then counts the
	// looks at other versions' routes that had begun when it was read.
	unrouted    bool
	looksBefore int64
	isElsewhere bool // its schema has shown that another part of its handler takes it
	// publishTopic is where a user's own router sends what the handler returns.
	publishTopic string

	original *message.Message // never handed to a user, so it is parked as it came
	ctx      context.Context  // ends when work on it must stop

	// Of an outside call.
	store      StoreFunc // set once it has a result to store
	callFailed atomic.Bool
	deferred   atomic.Bool // the breaker has sent it back to its queue

	wokeOthers atomic.Bool // it has started a saga that parked messages wait for

	quiet bool // a rebuild applies it again, so it publishes nothing

	// Of a message that came from the inbox.
	row  *store.Parked
	hold *hold

	// These belong to its partition.
	queue    string   // messages that share it run in order; "" for none
	next     *Message // in its queue
	arrival  uint64
	size     int
	readyAt  int // its place in the heap of ready ones, from 1
	inJob    bool
	listed   *list.Element
	whenDone func(finished bool)
}

func newMessage(msg *message.Message) *Message {
	origin := OriginOf(msg)
	return &Message{Origin: origin, original: msg, ctx: msg.Context(), queue: string(origin.Key)}
}

// parse identifies and routes msg.
func (h *Handler) parse(msg *message.Message) *Message {
	m := newMessage(msg)
	m.content = h.read(msg, m.Topic)
	m.given = h.identityOf(msg, m.content, m.Origin)
	m.ID, m.eventType = m.given.id, m.content.event.Type
	m.route, _ = h.routeFor(m.Topic, m.eventType) // dispatch reports the error
	if m.queue == "" {
		m.queue = m.ID // so that a repeat does not run beside its original
	}
	return m
}

// MessageID returns the id by which the inbox knows msg.
func (h *Handler) MessageID(msg *message.Message) string {
	if job := jobFrom(msg.Context()); job != nil && job.handler == h && job.first().original.UUID == msg.UUID {
		return job.first().ID
	}
	return h.parse(msg).ID
}

// laneOf is the inbox's name for m's key.
func (h *Handler) laneOf(m *Message) store.Lane {
	if h.spec.Unordered {
		return 0
	}
	return store.LaneOf(h.id.Load(), m.Topic, m.Key)
}

func idsOf(messages []*Message) []string {
	ids := make([]string, len(messages))
	for i, m := range messages {
		ids[i] = m.ID
	}
	return ids
}

// copyFor returns a copy of msg for ctx. It shares the payload's bytes.
func copyFor(ctx context.Context, msg *message.Message) *message.Message {
	copied := message.NewMessageWithContext(ctx, msg.UUID, msg.Payload)
	if len(msg.Metadata) > 0 {
		copied.Metadata = maps.Clone(msg.Metadata) // several times as fast as Copy, which sets each key
	}
	return copied
}

// cloneFor is copyFor with a payload of its own, so that what a user's code does to
// it reaches no later attempt and no dead letter.
func cloneFor(ctx context.Context, msg *message.Message) *message.Message {
	msg = copyFor(ctx, msg)
	msg.Payload = bytes.Clone(msg.Payload)
	return msg
}
