// Package schemas is what the consumer and the operations know of a schema registry.
// It links no client: internal/confluent has that, and only its codecs import it.
package schemas

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"github.com/tailrace-go/tailrace/config"
)

// Open returns a client, which has not connected yet. It is nil in a program that links
// no registry's codec.
var Open func(config.SchemaRegistry) (Registry, error)

// Defined is set once the program has made a registry's codec.
var Defined atomic.Bool

// Started is set once the program has called registry.Register.
var Started atomic.Bool

// ErrNoURL is the error for settings that name no registry.
var ErrNoURL = errors.New("TAILRACE_SCHEMA_REGISTRY_URL (Config.SchemaRegistry.URL) is not set")

// Record is a payload that may name its writer's schema.
type Record struct {
	Payload []byte
	// Header has the schema's id, if the producer put it there and not before the payload.
	Header string
}

// RecordOf returns the record of a message's payload.
func RecordOf(headers map[string]string, payload []byte) Record {
	return Record{payload, headers["__value_schema_id"]}
}

// IsFramed reports whether r seems to be in Confluent's wire format. No text or plain
// Protobuf starts with a zero byte.
func (r Record) IsFramed() bool {
	return r.Payload != nil && r.Header != "" || len(r.Payload) >= 5 && r.Payload[0] == 0
}

// Registry finds the writers' schemas of records, and keeps them.
type Registry interface {
	// NameOf returns the full name of r's type, or "" if its schema gives none. It never
	// waits: the error is an [*Unavailable] until Fetch has an answer.
	NameOf(r Record) (string, error)
	// Fetch waits for the registry's answer about r, which may be that it has no such
	// schema. Its error is an [*Unavailable].
	Fetch(ctx context.Context, r Record) error
	// Glance is Fetch for a caller that holds something, and can wait only a moment.
	Glance(r Record) error
	// Describe decodes r by its writer's schema alone.
	Describe(ctx context.Context, r Record) (Description, error)
}

// Description is a record as a person can read it.
type Description struct {
	// Schema has the format, the type's name and the schema's id.
	Schema string
	Value  json.RawMessage
}

// Codec is the part of a registry's codec that does not depend on its Go type.
type Codec interface {
	// Takes reports whether the codec is for the type that has this full name. One whose
	// schema has no name takes every type.
	Takes(name string) bool
	// Registry returns the one that registry.Register or Connect gave it, or nil.
	Registry() Registry
	// Origin returns the URL of the registry whose id it writes.
	Origin() string
	// CheckReader asks whether it can read what topic's subject has. A warning is for the
	// latest version; an error says that it can read none.
	CheckReader(ctx context.Context, in Registry, topic string) (warning, err error)
}

// Decoder is a [Codec] of T.
type Decoder[T any] interface {
	DecodeRecord(in Registry, r Record) (T, error)
}

// Unavailable says that the registry has not answered, which is no fault of a message.
type Unavailable struct {
	Err error
	// Pause is how soon to ask again.
	Pause time.Duration
}

func (e *Unavailable) Error() string { return "the schema registry is unavailable: " + e.Err.Error() }
func (e *Unavailable) Unwrap() error { return e.Err }

// IsUnavailable reports whether err is an [*Unavailable].
func IsUnavailable(err error) bool {
	_, is := errors.AsType[*Unavailable](err)
	return is
}
