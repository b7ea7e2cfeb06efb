package admin

import "time"

// List is the stuck events and messages that fit a [Filter].
type List struct {
	// Total counts them on all pages, and Groups sums up all pages too: the 100
	// largest groups, the largest first.
	Total  int     `json:"total"`
	Groups []Group `json:"groups"`
	Items  []Item  `json:"items"`
	// Next is the [Page.After] of the following page, if there is one.
	Next string `json:"next,omitempty"`
}

// Group is the items of one state, topic and handler whose errors differ only in
// their numbers and ids.
type Group struct {
	// ID is for [Filter.Group].
	ID      string `json:"id"`
	State   State  `json:"state"`
	Topic   string `json:"topic"`
	Handler string `json:"handler,omitempty"`
	// Error is that of one of them.
	Error   string    `json:"error"`
	Count   int       `json:"count"`
	FirstAt time.Time `json:"first_at"`
	LastAt  time.Time `json:"last_at"`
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
}

// Details is what is stuck under one id: a failed event, or a message once for each
// handler that has it unresolved.
type Details struct {
	Items []Detail `json:"items"`
}

// Detail is an [Item] in full.
type Detail struct {
	Item
	Partition *int32            `json:"partition,omitempty"`
	Offset    *int64            `json:"offset,omitempty"`
	Headers   map[string]string `json:"headers,omitempty"`
	// Payload is base64 in JSON, and nil for a tombstone.
	Payload []byte    `json:"payload"`
	Errors  []Failure `json:"errors,omitempty"`
}
