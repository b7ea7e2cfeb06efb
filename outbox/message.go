package outbox

import (
	"context"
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

type eventKey struct{}

// Message returns e as a Watermill message that remembers its topic, for a
// Watermill handler to return.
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
