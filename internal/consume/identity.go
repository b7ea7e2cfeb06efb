package consume

import (
	"errors"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// The second of two such messages may be new, or the first one encoded again.
var errIDReused = Permanent(errors.New("an earlier message of this topic had the same id, and another key, type or payload: " +
	"replay this one if it is new, or discard it; to let an id decide alone, give the handler app.MessageID"))

// identity is how a message is told from others.
type identity struct {
	id          string // as the record gives it, which other messages may share
	fingerprint store.Fingerprint
	// unique is set for a kind of id that its producer must not reuse.
	unique bool
}

// identityOf must find the same id as earlier releases did, or it would miss their rows.
func (h *Handler) identityOf(msg *message.Message, c content, origin Origin) identity {
	if own := h.ownID(msg); own != "" {
		return identity{id: text.Identifier(own)}
	}
	if row, ok := adoptedIdentity(msg, c, origin); ok {
		return row
	}
	found, scope := identity{}, origin.Topic
	switch {
	case msg.UUID != "":
		found = identity{id: msg.UUID, unique: true}
	case c.event.ID != "":
		found = identity{id: c.event.Source + " " + c.event.ID, unique: true} // a source is a URI, so it has no space
	case msg.Metadata["id"] != "":
		found.id = msg.Metadata["id"]
	case origin.Offset >= 0:
		// A topic that is made again has the same offsets, and another id.
		found.id, scope = fmt.Sprintf("%s/%d/%d", origin.Topic, origin.Partition, origin.Offset), origin.TopicID
	}
	// Other headers are left out: a true repeat can have another time or trace.
	found.id, found.fingerprint = text.Identifier(found.id), store.FingerprintOf(scope, origin.Key, c.statedType, c.event.Data)
	return found
}

// ownID treats a panic as "", or one bad body would crash the process.
func (h *Handler) ownID(msg *message.Message) (id string) {
	if h.spec.MessageID == nil {
		return ""
	}
	defer func() {
		if recover() != nil {
			h.log.Error("the handler's id function panicked; using the message's headers")
		}
	}()
	return h.spec.MessageID(cloneFor(msg.Context(), msg))
}

func (h *Handler) candidateOf(m *Message) store.Candidate {
	return store.Candidate{ID: m.given.id, Fingerprint: m.given.fingerprint, Lane: h.laneOf(m), Era: m.era(), Label: m.label()}
}

func (m *Message) label() store.Label {
	return store.Label{
		Topic: text.Clip(m.Topic, 1024), Type: m.routeKey().Type,
		AggregateType: text.Identifier(m.original.Metadata[header.AggregateType]), Key: text.Identifier(string(m.Key)),
	}
}

func (h *Handler) candidatesOf(messages []*Message) []store.Candidate {
	candidates := make([]store.Candidate, len(messages))
	for i, m := range messages {
		candidates[i] = h.candidateOf(m)
	}
	return candidates
}

// judged takes over what the inbox has found out about m.
func (m *Message) judged(as store.Candidate) {
	if m.ID != as.ID { // an abandoned function may be reading it
		m.ID = as.ID
	}
	m.reusesID = as.Reused && m.given.unique
}
