package outbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"

	"github.com/tailrace-go/tailrace/internal/text"
)

// Codec turns values into payloads and back. Its errors reach logs, so they
// should not quote the payload.
type Codec[T any] interface {
	ContentType() string
	Encode(value T) ([]byte, error)
	Decode(payload []byte) (T, error)
}

// Bytes is the codec for payloads that are already encoded. A nil value is a
// tombstone.
func Bytes(contentType string) Codec[[]byte] { return bytesCodec(contentType) }

type bytesCodec string

func (c bytesCodec) ContentType() string                 { return string(c) }
func (bytesCodec) Encode(value []byte) ([]byte, error)   { return value, nil }
func (bytesCodec) Decode(payload []byte) ([]byte, error) { return payload, nil }

// JSON is the codec that a [Definition] has by default.
func JSON[T any]() Codec[T] { return jsonCodec[T]{} }

type jsonCodec[T any] struct{}

func (jsonCodec[T]) ContentType() string { return "application/json" }

func (jsonCodec[T]) Encode(value T) ([]byte, error) {
	payload, err := json.Marshal(value)
	if bytes.Contains(payload, []byte("{}")) {
		err = checkExported(reflect.TypeOf(value))
	}
	return payload, err
}

func (jsonCodec[T]) Decode(payload []byte) (value T, err error) {
	if payload == nil {
		return value, errors.New("it is a tombstone: take such records with outbox.Bytes")
	}
	fields := fieldsOf(reflect.TypeFor[T]())
	if payload = fields.unwrap(payload); payload == nil {
		return value, errors.New("its envelope has no value")
	}
	if err = json.Unmarshal(payload, &value); err == nil {
		if v := reflect.Indirect(reflect.ValueOf(&value).Elem()); v.Kind() == reflect.Struct && v.IsZero() {
			if fields.zeroIsEmpty && len(fields.names) == 0 && !reflect.PointerTo(v.Type()).Implements(reflect.TypeFor[json.Unmarshaler]()) {
				return value, checkExported(v.Type())
			}
			return value, fields.checkZero(payload)
		}
		return value, nil
	}
	return value, text.DecodeError(err)
}
