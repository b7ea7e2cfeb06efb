package outbox

import (
	"context"
	"errors"
	"maps"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/header"
)

// The metadata of a Watermill message that fills the fields of an [Event].
const (
	MetadataType          = header.Type
	MetadataAggregateType = header.AggregateType
	MetadataAggregateID   = "partition_key"
	MetadataContentType   = header.ContentType
)

// metadataScheduled marks a message whose time is in its context, which a copy lacks.
const metadataScheduled = "tailrace_scheduled"

type eventKey struct{}

// Message returns e as a Watermill message that remembers its topic and its time,
// for a Watermill handler to return.
func (e Event) Message() *message.Message {
	if e.ID == "" {
		e.ID = newID()
	}
	msg := message.NewMessageWithContext(context.WithValue(context.Background(), eventKey{}, e), e.ID, e.Payload)
	maps.Copy(msg.Metadata, e.Headers)
	for name, field := range e.metadataFields() {
		if *field != "" {
			msg.Metadata[name] = *field
		}
	}
	if e.timing != (timing{}) {
		msg.Metadata[metadataScheduled] = "true"
	}
	return msg
}

// FromMessage returns msg as an event for topic. The UUID is its id, the
// Metadata keys above fill its fields, and the other metadata are its headers.
// With an empty topic, a message from [Event.Message] keeps its own.
func FromMessage(topic string, msg *message.Message) Event {
	was, _ := msg.Context().Value(eventKey{}).(Event)
	if topic == "" {
		topic = was.Topic
	}
	e := Event{ID: msg.UUID, Topic: topic, Payload: msg.Payload, Headers: maps.Clone(msg.Metadata), err: was.err, family: was.family, timing: was.timing}
	for name, field := range e.metadataFields() {
		*field = e.Headers[name]
		delete(e.Headers, name)
	}
	if e.Headers[metadataScheduled] != "" && e.timing == (timing{}) {
		e.err = errors.New("the message was scheduled, and has lost its time with its context: derive a new context from the message's own")
	}
	delete(e.Headers, metadataScheduled)
	return e
}

func (e *Event) metadataFields() map[string]*string {
	return map[string]*string{
		MetadataType:          &e.Type,
		MetadataAggregateType: &e.AggregateType,
		MetadataAggregateID:   &e.AggregateID,
		MetadataContentType:   &e.ContentType,
	}
}
