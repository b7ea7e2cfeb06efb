package outbox

import (
	"errors"
	"fmt"
)

// Definition names one kind of event, for those who publish it and those who
// handle it. T is the type of its payload.
type Definition[T any] struct {
	topic, eventType, aggregateType string
	key                             func(T) string
	codec                           Codec[T]
}

// Option adjusts a [Definition].
type Option[T any] func(*Definition[T])

// Define names a kind of event. Its payload is JSON unless [WithCodec] says
// otherwise, and it has no key and no order unless [KeyedBy] gives it one.
func Define[T any](topic, eventType string, options ...Option[T]) Definition[T] {
	d := Definition[T]{topic: topic, eventType: eventType, codec: jsonCodec[T]{}}
	for _, option := range options {
		option(&d)
	}
	return d
}

// KeyedBy says which aggregate an event is about. Events with one topic and
// aggregate id reach the broker, and each handler, in order.
func KeyedBy[T any](aggregateType string, id func(T) string) Option[T] {
	return func(d *Definition[T]) { d.aggregateType, d.key = aggregateType, id }
}

// WithCodec replaces JSON.
func WithCodec[T any](codec Codec[T]) Option[T] {
	return func(d *Definition[T]) { d.codec = codec }
}

// Topic is where events of this kind go.
func (d Definition[T]) Topic() string { return d.topic }

// Type is the name of this kind of event, as in the ce_type header.
func (d Definition[T]) Type() string { return d.eventType }

// New makes an event of value, with a new id. If value cannot be encoded,
// publishing the event returns the error.
func (d Definition[T]) New(value T) Event {
	e := Event{ID: newID(), Topic: d.topic, Type: d.eventType, AggregateType: d.aggregateType, ContentType: d.codec.ContentType()}
	e.family = &family{id: e.ID, registry: registryOf(d.codec)}
	var err error
	if e.Payload, err = d.codec.Encode(value); err != nil {
		e.err = fmt.Errorf("the payload of %s does not encode: %w", d.eventType, err)
	}
	if d.key != nil {
		if e.AggregateID = d.key(value); e.AggregateID == "" {
			e.err = errors.New("the aggregate id is empty, so the event would lose its order: set the field that KeyedBy reads")
		}
	}
	return e
}

// Decode reads the payload of an event of this kind.
func (d Definition[T]) Decode(payload []byte) (T, error) {
	value, err := d.codec.Decode(payload)
	if err != nil {
		return value, fmt.Errorf("the payload does not decode as %s: %w", d.eventType, err)
	}
	return value, nil
}
