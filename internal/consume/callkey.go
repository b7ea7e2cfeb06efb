package consume

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

// CallKeys says how the idempotency keys of a handler's outside calls are made.
type CallKeys struct {
	// Group makes them the handler's own. It stays the same through a rename.
	Group string
	// From is set for a handler that the first release has run, whose key was the message's
	// id. A message from before then keeps that key, as its call may have been made.
	From time.Time
}

// hasOwnKey is stored with a parked message, whose row lacks the broker's timestamp.
func (h *Handler) hasOwnKey(m *Message) bool {
	switch {
	case m.row != nil:
		return m.row.OwnKey
	case h.callKeys.Group == "":
		return false
	case h.callKeys.From.IsZero():
		return true
	}
	// A resend has a new timestamp, and the first ce_time.
	sent, err := time.Parse(time.RFC3339Nano, m.content.event.Time)
	if err != nil || !m.Time.IsZero() && m.Time.Before(sent) {
		sent = m.Time
	}
	return sent.After(h.callKeys.From)
}

// callKeyOf is a UUID, which fits every provider's limits. It does not depend on which
// of the messages that share an id came first. A change here can repeat a payment.
func (h *Handler) callKeyOf(m *Message) string {
	if !h.hasOwnKey(m) {
		return m.ID
	}
	id := strings.TrimSuffix(m.given.id, m.given.fingerprint.Variant(""))
	return uuid.NewHash(sha256.New(), uuid.Nil, fmt.Appendf(nil, "%s %d %s", h.callKeys.Group, m.given.fingerprint, id), 8).String()
}

// MakesCalls reports whether any of peers has a route for an outside call.
func MakesCalls(peers []*Handler) bool {
	return slices.ContainsFunc(peers, func(h *Handler) bool {
		return slices.ContainsFunc(h.spec.Routes, func(r *Route) bool { return r.Outside })
	})
}
