package admin

import (
	"encoding/json"
	"time"

	"github.com/tailrace-go/tailrace/internal/text"
)

// List is the stuck events and messages that fit a [Filter].
type List struct {
	// Total counts them on all pages. Groups sums up all pages too, but has only
	// the 100 largest of TotalGroups, the largest first.
	Total       int     `json:"total"`
	Groups      []Group `json:"groups"`
	TotalGroups int     `json:"total_groups"`
	// Items is one page. Skipped counts those on the pages before it.
	Items   []Item `json:"items"`
	Skipped int    `json:"skipped"`
	// Next is the [Page.After] of the following page, and Previous the [Page.Before] of
	// the one before, if there is one.
	Next     string `json:"next,omitempty"`
	Previous string `json:"previous,omitempty"`
	// Handlers are all that a filter can name, and Topics those of all pages.
	Handlers []string `json:"handlers,omitempty"`
	Topics   []string `json:"topics,omitempty"`
}

// Group is the items of one state, topic and handler whose errors differ only in
// addresses, ids and numbers other than status codes.
type Group struct {
	// ID is for [Filter.Group].
	ID      string `json:"id"`
	State   State  `json:"state"`
	Topic   string `json:"topic"`
	Handler string `json:"handler,omitempty"`
	// Error is that of one of them; the audit log keeps none. Pattern is what their errors
	// share, with # for what varies. Summary is one line that tells it from the other groups.
	Error   string    `json:"error"`
	Pattern string    `json:"pattern,omitempty"`
	Summary string    `json:"summary,omitempty"`
	Count   int       `json:"count"`
	FirstAt time.Time `json:"first_at,omitzero"`
	LastAt  time.Time `json:"last_at,omitzero"`
}

// Item is a failed event or, if it has a handler, a dead, parked or held message.
type Item struct {
	ID      string `json:"id"`
	State   State  `json:"state"`
	Topic   string `json:"topic"`
	Handler string `json:"handler,omitempty"`
	// Key has U+FFFD in place of bytes that are not text.
	Key  string `json:"key,omitempty"`
	Type string `json:"type,omitempty"`
	// At is the time of the latest failure, and Error its text.
	At       time.Time `json:"at"`
	Attempts int       `json:"attempts"`
	Error    string    `json:"error,omitempty"`
	Group    string    `json:"group"`
	// NextAttemptAt is set for a parked message that waits for its time.
	NextAttemptAt time.Time `json:"next_attempt_at,omitzero"`
}

// Details is what is stuck under one id: a failed event, or a message once for each
// handler that has it unresolved.
type Details struct {
	Items []Detail `json:"items"`
}

// Detail is an [Item] in full.
type Detail struct {
	Item
	// Name is that of a scheduled event, whose NextAttemptAt is its due time.
	Name      string            `json:"name,omitempty"`
	Partition *int32            `json:"partition,omitempty"`
	Offset    *int64            `json:"offset,omitempty"`
	Headers   map[string]string `json:"headers,omitempty"`
	// Payload is base64 in JSON, and nil for a tombstone.
	Payload []byte `json:"payload"`
	// Decoded is a payload in a schema registry's format, as JSON, and Schema names its
	// writer's schema. If it cannot be decoded, DecodeError says why.
	Decoded     json.RawMessage `json:"decoded,omitempty"`
	Schema      string          `json:"schema,omitempty"`
	DecodeError string          `json:"decode_error,omitempty"`
	Errors      []Failure       `json:"errors,omitempty"`
	// HeldBehind is the first unresolved message of its key, if that is another.
	// HoldsBack counts the later events or messages of its key, which wait for it.
	HeldBehind string `json:"held_behind,omitempty"`
	HoldsBack  int    `json:"holds_back"`
	// Running is set once an attempt has begun, and AwaitsRoute while no instance has a route for it.
	Running     bool `json:"running,omitempty"`
	AwaitsRoute bool `json:"awaits_route,omitempty"`
	// Blocks are what keeps its handler from all messages.
	Blocks []Block `json:"blocks,omitempty"`
}

// NextAttempt says when it is tried next, in words that follow "next attempt:".
func (d Detail) NextAttempt() string {
	const layout = "2006-01-02 15:04:05Z"
	when := d.NextAttemptAt.UTC().Format(layout)
	switch wait := time.Until(d.NextAttemptAt); {
	case d.State == StateFailed, d.State == StateDead:
		return "none, until it is replayed"
	case d.Running:
		return "one has begun"
	case d.State == StateHeld:
		when = "once the earlier messages of its key are applied or discarded"
	case d.AwaitsRoute:
		when = "once an instance runs that has a route for its type"
	case wait > 0:
		when += ", in " + text.Roughly(wait)
	default:
		when = "due since " + when
	}
	if len(d.Blocks) > 0 {
		when += ", but the handler is " + d.Blocks[0].String()
	}
	return when
}
