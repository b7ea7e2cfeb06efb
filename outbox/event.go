package outbox

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	"github.com/google/uuid"

	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// ErrRefused marks an event that cannot be published as it is. Nothing was
// stored, and the transaction is still usable.
var ErrRefused = errors.New("the outbox refused an event")

// The SQL functions have the same limits. An event that reaches all of them, with
// the default largest payload, still fits Kafka's default max.message.bytes.
const (
	maxNameBytes    = 255
	maxKeyBytes     = 1024
	maxHeadersBytes = 32 << 10
	maxHeaders      = 1000 // each takes some bytes on the wire beyond its name and value
)

// Event is one event to publish. Only Topic is required. [Definition.New] fills
// one in from a typed value.
type Event struct {
	// ID is what consumers deduplicate by. Unset, it is a new UUID.
	ID    string
	Topic string
	// Type tells the kinds of event on one topic apart.
	Type          string
	AggregateType string
	// AggregateID is the record's key. Events with one topic and key stay in
	// order. An event without one has no order.
	AggregateID string
	ContentType string
	// Payload is the record's value, byte for byte. Nil is a tombstone.
	Payload []byte
	// Headers are added to the record's. The names that Tailrace sets from the
	// fields above are refused.
	Headers map[string]string

	err    error // why Definition.New could not make the event
	family *family
	timing timing
}

// WithHeader returns a copy of e with one more header. If copies of one event from
// [Definition.New] are published with different content, the first keeps the id and
// the others get their own.
func (e Event) WithHeader(name, value string) Event {
	headers := make(map[string]string, len(e.Headers)+1)
	maps.Copy(headers, e.Headers)
	headers[name] = value
	e.Headers = headers
	return e
}

// newID is time-ordered, which keeps the indexes on ids cheap.
func newID() string { return uuid.Must(uuid.NewV7()).String() }

func (e Event) describe(i, of int) string {
	name := fmt.Sprintf("topic %q", text.Clip(e.Topic, 260))
	if of > 1 {
		return fmt.Sprintf("event %d of %d, %s", i+1, of, name)
	}
	return name
}

// row checks e and makes its row. It refuses whatever PostgreSQL would, because
// PostgreSQL's refusal would abort the caller's transaction.
func (e Event) row(from origin, maxPayload int) (*store.Event, error) {
	if e.err != nil {
		return nil, e.err
	}
	if err := text.CheckTopic(e.Topic); err != nil {
		return nil, fmt.Errorf("the topic is not legal: %w", err)
	}
	if len(e.Payload) > maxPayload {
		return nil, fmt.Errorf("the payload has %d bytes, over the limit of %d: "+
			"publish a reference to the data, or raise TAILRACE_MAX_PAYLOAD_BYTES", len(e.Payload), maxPayload)
	}
	headers, err := ownHeaders(e.Headers)
	if err != nil {
		return nil, err
	}
	row := &store.Event{
		ID: e.ownID(), Topic: e.Topic, Type: e.Type, AggregateType: e.AggregateType, AggregateID: e.AggregateID,
		ContentType: e.ContentType, Payload: e.Payload, Headers: headers, Source: from.service,
		CorrelationID: cmp.Or(e.Headers[header.CorrelationID], from.correlationID),
		CausationID:   cmp.Or(e.Headers[header.CausationID], from.causationID),
		Traceparent:   e.Headers[header.Traceparent],
	}
	if row.Timing, err = e.timing.check(); err != nil {
		return nil, err
	}
	if row.ID == "" {
		row.ID = newID()
	}
	if row.Traceparent == "" {
		from.trace(row)
	}
	return row, checkColumns(row)
}

// ownHeaders returns the headers that have no column of their own.
func ownHeaders(given map[string]string) (store.Headers, error) {
	if len(given) > maxHeaders {
		return nil, fmt.Errorf("there are over %d headers: move data into the payload", maxHeaders)
	}
	var own store.Headers
	size := 0
	for name, value := range given {
		switch size += len(name) + len(value); {
		case size > maxHeadersBytes:
			return nil, fmt.Errorf("the headers are over %d bytes: move data into the payload", maxHeadersBytes)
		case name == "":
			return nil, errors.New("a header has no name: name it")
		case header.Reserved(name):
			return nil, fmt.Errorf("header %q is reserved: Tailrace sets it, so use another name", name)
		case name == header.CorrelationID || name == header.CausationID || name == header.Traceparent:
			continue
		case own == nil:
			own = make(store.Headers, len(given))
		}
		own[name] = value
	}
	return own, nil
}

func checkColumns(row *store.Event) error {
	for _, column := range [...]struct {
		name, value string
		limit       int
	}{
		{"the id", row.ID, maxNameBytes},
		{"the event type", row.Type, maxNameBytes},
		{"the aggregate type", row.AggregateType, maxNameBytes},
		{"the aggregate id", row.AggregateID, maxKeyBytes},
		{"the content type", row.ContentType, maxNameBytes},
		{"header correlation_id", row.CorrelationID, maxNameBytes},
		{"header causation_id", row.CausationID, maxNameBytes},
		{"header traceparent", row.Traceparent, maxNameBytes},
	} {
		if len(column.value) > column.limit {
			return fmt.Errorf("%s is over %d bytes: use a shorter one", column.name, column.limit)
		}
		if !text.Storable(column.value) {
			return fmt.Errorf("%s holds NUL or is not UTF-8: encode it as text, in hex for example", column.name)
		}
	}
	return nil
}
