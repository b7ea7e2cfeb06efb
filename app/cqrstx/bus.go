package cqrstx

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/outbox/protobuf"
)

// NewEventBus returns a bus that stores each event in the transaction of its context,
// and returns [ErrNoTx] if there is none. The marshaler's name for an event is its type.
//
// An event's key is its metadata "partition_key", or else comes from the first of keys
// that fits it. One with no key has no order.
func NewEventBus(to Outbox, config cqrs.EventBusConfig, keys ...Key) (*cqrs.EventBus, error) {
	config.Marshaler = labelled(config.Marshaler, keys)
	return cqrs.NewEventBusWithConfig(publisher{to}, config)
}

// NewCommandBus is [NewEventBus] for commands.
func NewCommandBus(to Outbox, config cqrs.CommandBusConfig, keys ...Key) (*cqrs.CommandBus, error) {
	config.Marshaler = labelled(config.Marshaler, keys)
	return cqrs.NewCommandBusWithConfig(publisher{to}, config)
}

// Key finds the aggregate of some of a bus's messages. Make one with [KeyedBy].
type Key struct {
	aggregateType string
	id            func(value any) (id string, fits bool)
}

// KeyedBy is [outbox.KeyedBy] for a bus. T is a type of event or command, or an
// interface that several have. A value and a pointer to it count as the same.
func KeyedBy[T any](aggregateType string, id func(T) string) Key {
	return Key{aggregateType, func(value any) (string, bool) {
		typed, fits := value.(T)
		if !fits {
			typed, fits = otherForm(value).(T)
		}
		if !fits {
			return "", false
		}
		return id(typed), true
	}}
}

// otherForm returns what value points to, or else a pointer to a copy of it.
func otherForm(value any) any {
	v := reflect.ValueOf(value)
	switch {
	case !reflect.Indirect(v).IsValid():
		return nil
	case v.Kind() == reflect.Pointer:
		return v.Elem().Interface()
	}
	pointer := reflect.New(v.Type())
	pointer.Elem().Set(v)
	return pointer.Interface()
}

// labelled has m set the metadata that fills an event's fields.
func labelled(m cqrs.CommandEventMarshaler, keys []Key) cqrs.CommandEventMarshaler {
	if m == nil {
		return nil // cqrs reports it
	}
	contentType := contentTypeOf(m)
	return cqrs.CommandEventMarshalerDecorator{CommandEventMarshaler: m, DecorateFunc: func(value any, msg *message.Message) error {
		msg.Metadata.Set(outbox.MetadataType, m.Name(value))
		msg.Metadata.Set(outbox.MetadataContentType, cmp.Or(msg.Metadata.Get(outbox.MetadataContentType), contentType))
		for _, key := range keys {
			id, fits := key.id(value)
			if !fits {
				continue
			}
			if id = cmp.Or(msg.Metadata.Get(outbox.MetadataAggregateID), id); id == "" {
				return fmt.Errorf("%w: the aggregate id of %s is empty, so it would lose its order: set the field that KeyedBy reads", outbox.ErrRefused, m.Name(value))
			}
			msg.Metadata.Set(outbox.MetadataAggregateType, key.aggregateType)
			msg.Metadata.Set(outbox.MetadataAggregateID, id)
			break
		}
		return nil
	}}
}

func contentTypeOf(m cqrs.CommandEventMarshaler) string {
	switch m := m.(type) {
	case cqrs.JSONMarshaler, *cqrs.JSONMarshaler:
		return "application/json"
	case cqrs.ProtoMarshaler, *cqrs.ProtoMarshaler, cqrs.ProtobufMarshaler, *cqrs.ProtobufMarshaler:
		return protobuf.ContentType
	case cqrs.CommandEventMarshalerDecorator:
		return contentTypeOf(m.CommandEventMarshaler)
	}
	return ""
}

type publisher struct{ to Outbox }

func (p publisher) Publish(topic string, messages ...*message.Message) error {
	var errs []error
	for _, msg := range messages { // a bus gives one
		e := outbox.FromMessage(topic, msg)
		if e.Headers[header.Name] == e.Type {
			delete(e.Headers, header.Name) // every record gets it, so it need not be stored
		}
		if strings.Contains(e.Type, ".") {
			e.Headers[header.Qualified] = "true"
		}
		if e.AggregateID != "" { // handlers may read it, as they did
			e.Headers[outbox.MetadataAggregateID] = e.AggregateID
		}
		errs = append(errs, publish(msg.Context(), p.to, e))
	}
	return errors.Join(errs...)
}

func (publisher) Close() error { return nil }
