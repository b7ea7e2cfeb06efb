package outbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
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

type jsonCodec[T any] struct{}

func (jsonCodec[T]) ContentType() string { return "application/json" }

func (jsonCodec[T]) Encode(value T) ([]byte, error) {
	payload, err := json.Marshal(value)
	if bytes.Contains(payload, []byte("{}")) {
		err = checkExported(reflect.TypeOf(value))
	}
	return payload, err
}

// Decode words its own errors, because those of encoding/json quote the input.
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
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return value, fmt.Errorf("it is not JSON, at byte %d", syntax.Offset)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		kind, _, _ := strings.Cut(mismatch.Value, " ")
		return value, fmt.Errorf("field %q has a JSON %s that does not fit %s", mismatch.Field, kind, mismatch.Type)
	}
	return value, fmt.Errorf("a field's own decoder refused its value, with a %T", err)
}
