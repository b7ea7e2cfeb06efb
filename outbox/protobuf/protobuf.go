// Package protobuf is the [outbox.Codec] for Protocol Buffers. The payload is the
// message in the binary wire format, with no schema registry's prefix.
package protobuf

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tailrace-go/tailrace/outbox"
)

// ContentType is the content type of the payloads.
const ContentType = "application/protobuf"

// Codec returns the codec for the generated message type M. Its values are
// pointers: Codec[pb.Order]() is for a Definition[*pb.Order].
func Codec[M any, P message[M]]() outbox.Codec[P] { return codec[M, P]{} }

type message[M any] interface {
	*M
	proto.Message
}

type codec[M any, P message[M]] struct{}

func (codec[M, P]) ContentType() string { return ContentType }

// Encode gives a message with no field set an empty payload, not a nil one, which
// would be a tombstone.
func (codec[M, P]) Encode(value P) ([]byte, error) {
	if value == nil {
		return nil, errors.New("the message is nil: publish a tombstone as an outbox.Event with no payload")
	}
	return proto.MarshalOptions{}.MarshalAppend([]byte{}, value)
}

func (codec[M, P]) Decode(payload []byte) (P, error) {
	if payload == nil {
		return nil, errors.New("it is a tombstone: take such records with outbox.Bytes")
	}
	value := P(new(M))
	if err := proto.Unmarshal(payload, value); err != nil {
		return nil, err
	}
	if err := checkUnknown(value.ProtoReflect()); err != nil {
		return nil, err
	}
	return value, nil
}

// checkUnknown refuses what is plainly another message. The wire format has no names,
// so one whose fields have the same numbers and wire types passes.
func checkUnknown(m protoreflect.Message) error {
	unknown, fields := m.GetUnknown(), m.Descriptor().Fields()
	if len(unknown) == 0 || fields.Len() == 0 {
		return nil
	}
	for len(unknown) > 0 {
		number, _, size := protowire.ConsumeField(unknown)
		if size < 0 {
			return protowire.ParseError(size)
		}
		// A closed enum keeps a value that it does not know here too.
		if field := fields.ByNumber(number); field != nil && field.Enum() == nil {
			return fmt.Errorf("field %d does not fit %s: tell the types apart with app.MessageType", number, field.FullName())
		}
		unknown = unknown[size:]
	}
	for range m.Range {
		return nil
	}
	return fmt.Errorf("it has none of the fields of %s: update the generated code, or tell the types apart with app.MessageType", m.Descriptor().FullName())
}
