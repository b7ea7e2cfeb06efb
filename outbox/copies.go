package outbox

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/tailrace-go/tailrace/internal/store"
)

// An Event is a value, so its copies have one id, and consumers would apply only one
// of those that differ in a header or in their time.

// family is shared by the copies of an event that [Definition.New] made.
type family struct {
	id    string
	first atomic.Pointer[Event] // the first to be published
	// registry is the URL of the schema registry whose id the payload has.
	registry string
}

// ownID gives a copy that differs from the first an id of its own. The id depends on
// the content alone, so publishing that copy again is a repeat.
func (e Event) ownID() string {
	if e.family == nil || e.family.id != e.ID {
		return e.ID
	}
	first := e.family.first.Load()
	if first == nil {
		kept := e
		kept.Headers, kept.family = maps.Clone(e.Headers), nil // the caller may change the map
		if e.family.first.CompareAndSwap(nil, &kept) {
			return e.ID
		}
		first = e.family.first.Load()
	}
	if content := e.content(); content != first.content() {
		return uuid.NewHash(sha256.New(), uuid.Nil, fmt.Appendf(nil, "%s %s", e.ID, content), 8).String()
	}
	return e.ID
}

// content leaves out the topic, which consumers tell apart, and correlation, causation
// and trace, which a repeat need not share.
func (e Event) content() string {
	headers, _ := ownHeaders(e.Headers) // Publish reports the error
	return fmt.Sprintf("%q %q %x %q", e.Type, e.AggregateID, sha256.Sum256(e.Payload), map[string]string(headers)) + e.timing.String()
}

var errSharedID = errors.New("an earlier event of this call has the same id and topic, and other content: give each its own id, or leave it unset")

// findSharedID returns the place of the first row that has the id of a different one, or -1.
func findSharedID(rows []*store.Event) int {
	if len(rows) == 1 {
		return -1
	}
	earlier := make(map[[2]string]*store.Event, len(rows))
	return slices.IndexFunc(rows, func(row *store.Event) bool {
		key := [2]string{row.ID, row.Topic}
		other := earlier[key]
		earlier[key] = row
		return other != nil && (row.Type != other.Type || row.AggregateID != other.AggregateID ||
			!bytes.Equal(row.Payload, other.Payload) || !maps.Equal(row.Headers, other.Headers) || !reflect.DeepEqual(row.Timing, other.Timing))
	})
}
