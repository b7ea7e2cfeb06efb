package header

import (
	"encoding/json"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"
)

// CloudEvent is what a message says of itself, in either of CloudEvents' modes.
// A message that is no CloudEvent has only Data, its payload.
type CloudEvent struct {
	ID, Source, Type, Time string
	Data                   []byte
	// Structured is set if all this is from the payload.
	Structured bool
}

// CloudEventOf reads msg's headers or, in structured mode, its payload.
func CloudEventOf(msg *message.Message) CloudEvent {
	binary := CloudEvent{ID: msg.Metadata[ID], Source: msg.Metadata[Source], Type: msg.Metadata[Type], Time: msg.Metadata[Time], Data: msg.Payload}
	mediaType, _, _ := strings.Cut(msg.Metadata[ContentType], ";")
	if !strings.EqualFold(strings.TrimSpace(mediaType), "application/cloudevents+json") {
		return binary
	}
	if event, ok := structured(msg.Payload); ok {
		return event
	}
	return binary // its handler will report the payload
}

func structured(payload []byte) (CloudEvent, bool) {
	var envelope struct {
		ID          string          `json:"id"`
		Source      string          `json:"source"`
		Type        string          `json:"type"`
		Time        string          `json:"time"`
		ContentType string          `json:"datacontenttype"`
		Data        json.RawMessage `json:"data"`
		DataBase64  []byte          `json:"data_base64"`
	}
	if json.Unmarshal(payload, &envelope) != nil {
		return CloudEvent{}, false
	}
	event := CloudEvent{ID: envelope.ID, Source: envelope.Source, Type: envelope.Type, Time: envelope.Time, Data: envelope.Data, Structured: true}
	var plain string
	switch {
	case envelope.DataBase64 != nil:
		event.Data = envelope.DataBase64
	case envelope.ContentType != "" && !strings.Contains(strings.ToLower(envelope.ContentType), "json") &&
		json.Unmarshal(envelope.Data, &plain) == nil:
		event.Data = []byte(plain) // data that is not JSON comes as a string
	}
	return event, true
}
