package header

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
)

// Wrapper is a JSON object that a framework has put around a value, with no header
// to say so.
type Wrapper struct {
	Fields map[string]json.RawMessage
	// ValueField is the field that has the value. Value is nil if it is missing.
	ValueField string
	Value      []byte
	// Type is the value's type, if the wrapper names it.
	Type string
}

// wrapperMarks spare an ordinary payload a second parse.
var wrapperMarks = [][]byte{[]byte(`specversion"`), []byte(`schema"`), []byte(`messageType"`)}

// WrapperOf recognises a structured CloudEvent, and the envelopes of Kafka Connect and
// MassTransit. For any other payload it returns nil.
func WrapperOf(payload []byte) *Wrapper {
	if !slices.ContainsFunc(wrapperMarks, func(mark []byte) bool { return bytes.Contains(payload, mark) }) {
		return nil
	}
	w := &Wrapper{}
	if json.Unmarshal(payload, &w.Fields) != nil {
		return nil
	}
	var classes []string
	switch fields := w.Fields; {
	case fields["specversion"] != nil && json.Unmarshal(fields["type"], &w.Type) == nil:
		w.ValueField = "data"
		if event, ok := structured(payload); ok {
			w.Value = event.Data
		}
	case len(fields) == 2 && fields["schema"] != nil && fields["payload"] != nil:
		w.ValueField, w.Value = "payload", fields["payload"]
	case fields["message"] != nil && json.Unmarshal(fields["messageType"], &classes) == nil && len(classes) > 0:
		w.ValueField, w.Value, w.Type = "message", fields["message"], strings.Join(classes, ";")
	default:
		return nil
	}
	return w
}
