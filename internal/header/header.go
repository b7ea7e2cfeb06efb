// Package header names the headers of Tailrace's records.
package header

import "strings"

// Headers that Tailrace sets from an event's fields.
const (
	UUID          = "_watermill_message_uuid"
	ID            = "ce_id"
	Type          = "ce_type"
	Source        = "ce_source"
	SpecVersion   = "ce_specversion"
	Time          = "ce_time"
	AggregateType = "ce_aggregatetype"
	Sequence      = "ce_sequence"
	ContentType   = "content-type"
	// Packed holds an event's own headers as JSON, in a record that Debezium sent.
	Packed = "tailrace_headers"
)

// Headers that travel by themselves, and that a publisher may also set.
const (
	CorrelationID = "correlation_id"
	CausationID   = "causation_id"
	Traceparent   = "traceparent"
	Tracestate    = "tracestate"
)

// Name is where Watermill's cqrs looks for a message's type. It repeats [Type], unless
// the publisher sets it.
const Name = "name"

// Qualified marks a [Type] that a cqrs bus has named, and that may start with a package.
// It matches a route with or without that, as it did when it came only in [Name].
const Qualified = "tailrace_qualified"

// Resent marks a copy from a resend that named no ids. Its value is the event's id.
const Resent = "tailrace_resent"

// Follows names the records of a topic's other partitions that must be read before this one.
const Follows = "tailrace_follows"

// Reserved reports whether a publisher may not set the header.
func Reserved(name string) bool {
	switch strings.ToLower(name) {
	case UUID, ID, Type, Source, SpecVersion, Time, AggregateType, Sequence, ContentType, Packed:
		return true
	}
	return false
}
