package store

import (
	"slices"
	"strconv"
	"time"

	"github.com/lib/pq"
)

// Outbox is the events that wait to be sent, and the failures that hold some back.
type Outbox struct {
	db     *DB
	lease  *Lease
	topics *Topics
}

// Event is a row of outbox_events. An empty string stands for null.
type Event struct {
	Seq           int64
	CreatedAt     time.Time
	ID            string
	Topic         string
	AggregateType string
	AggregateID   string
	Type          string
	Source        string
	ContentType   string
	CorrelationID string
	CausationID   string
	Traceparent   string
	Headers       Headers
	Payload       []byte // nil for a tombstone
	// Timing is set on an event that is published for later.
	Timing *Timing
}

// Size is about the number of bytes that the event takes, in memory or on the wire.
func (e *Event) Size() int {
	const fixed = 400 // the struct, the short columns and the headers made from them
	size := fixed + len(e.AggregateID) + len(e.Payload)
	for name, value := range e.Headers {
		size += len(name) + len(value)
	}
	return size
}

// MaxInsertRows keeps an insert well under PostgreSQL's 65,535 parameters.
const MaxInsertRows = 500

var insertColumns = [...]string{"id", "topic", "aggregate_type", "aggregate_id", "event_type", "source",
	"content_type", "correlation_id", "causation_id", "traceparent", "headers", "payload"}

// insertValues has an argument for each of insertColumns, or nil for its default.
func (e *Event) insertValues() (values [len(insertColumns)]any, err error) {
	for i, s := range [...]string{e.ID, e.Topic, e.AggregateType, e.AggregateID, e.Type, e.Source,
		e.ContentType, e.CorrelationID, e.CausationID, e.Traceparent} {
		if s != "" {
			values[i] = s
		}
	}
	if e.Payload != nil {
		values[len(values)-1] = e.Payload
	}
	values[len(values)-2], err = e.Headers.Value()
	return values, err
}

// InsertEvents returns the statement that stores events, numbered in their
// order. It uses only plain parameters, which every driver and pooler takes. The
// server plans it for each call, so it names no column that no event has.
func InsertEvents(schema string, events []*Event) (query string, args []any, err error) {
	rows := make([][len(insertColumns)]any, len(events))
	for i, e := range events {
		if rows[i], err = e.insertValues(); err != nil {
			return "", nil, err
		}
	}
	q := append(make([]byte, 0, 256), "INSERT INTO "+pq.QuoteIdentifier(schema)+".outbox_events ("...)
	used := make([]int, 0, len(insertColumns))
	for column, name := range insertColumns {
		if slices.ContainsFunc(rows, func(row [len(insertColumns)]any) bool { return row[column] != nil }) {
			used, q = append(used, column), append(append(q, name...), ',')
		}
	}
	q, args = append(q[:len(q)-1], ") VALUES "...), make([]any, 0, len(used)*len(rows))
	for _, row := range rows {
		q = append(q, '(')
		for _, column := range used {
			if row[column] == nil {
				q = append(q, "DEFAULT,"...)
				continue
			}
			args = append(args, row[column])
			q = append(strconv.AppendInt(append(q, '$'), int64(len(args)), 10), ',')
		}
		q = append(q[:len(q)-1], "),"...)
	}
	return string(q[:len(q)-1]), args, nil
}
