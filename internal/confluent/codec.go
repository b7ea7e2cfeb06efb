package confluent

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/tailrace-go/tailrace/internal/schemas"
)

// Options are a codec's.
type Options struct {
	// Subject returns the subject for a topic and a type's full name.
	Subject    func(topic, name string) string
	Aliases    []string
	References []*Source
}

// Schema is a codec's own schema, and its link to a registry.
type Schema struct {
	Options
	Format *Format
	Source *Source
	// Name is the full name of the type, or "".
	Name string
	// Indexes come after the id, for Protobuf.
	Indexes []int
	// Err is what is wrong with the definition. Start-up reports it.
	Err error
	// Reads, if set, says why values of a writer's schema would not decode.
	Reads func(Writer) (isSameType bool, err error)

	client     atomic.Pointer[Client]
	registered atomic.Pointer[registered]
}

type registered struct {
	origin string
	prefix []byte
}

// Codec is an [outbox.Codec].
type Codec[T any] struct {
	Schema
	// Append adds an encoded value to the prefix.
	Append func(prefix []byte, value T) ([]byte, error)
	// Read gets only values of its own format.
	Read func(Value) (T, error)
}

// NewCodec returns a codec for its format's package to complete.
func NewCodec[T any, O ~func(*Options)](format *Format, text string, options []O) *Codec[T] {
	schemas.Defined.Store(true)
	c := &Codec[T]{Schema: Schema{Format: format}}
	c.Subject = func(topic, _ string) string { return topic + "-value" }
	for _, option := range options {
		option(&c.Options)
	}
	c.Source = &Source{Text: text, Refs: c.References}
	return c
}

var (
	errUnregistered = errors.New("its schema has no id yet: pass its definition to registry.Register at start-up")
	errUnconnected  = &schemas.Unavailable{Err: errors.New("the codec has none: pass its definition to registry.Connect at start-up"), Pause: refusalMemory}
)

// ContentType implements [outbox.Codec].
func (s *Schema) ContentType() string { return s.Format.ContentType }

// Encode never asks the registry.
func (c *Codec[T]) Encode(value T) ([]byte, error) {
	if c.Err != nil {
		return nil, c.Err
	}
	r := c.registered.Load()
	if r == nil {
		return nil, errUnregistered
	}
	return c.Append(slices.Clone(r.prefix), value)
}

// Decode implements [outbox.Codec].
func (c *Codec[T]) Decode(payload []byte) (T, error) {
	return c.DecodeRecord(c.Registry(), schemas.Record{Payload: payload})
}

// DecodeRecord implements [schemas.Decoder].
func (c *Codec[T]) DecodeRecord(in schemas.Registry, r schemas.Record) (none T, err error) {
	if c.Err != nil {
		return none, c.Err
	}
	id, body, err := split(r)
	if err != nil {
		return none, err
	}
	client, connected := in.(*Client)
	if !connected {
		return none, errUnconnected
	}
	w, err := client.lookUp(id).glance()
	if err != nil {
		return none, err
	}
	if w.format != c.Format {
		return none, fmt.Errorf("schema %s is %s, and the codec reads %s", id, w.format.Name, c.Format.Name)
	}
	encoded, err := w.Open(body)
	if err != nil {
		return none, fmt.Errorf("by schema %s, %w", id, err)
	}
	value, err := c.Read(encoded)
	if err != nil {
		return none, fmt.Errorf("by schema %s, %w", id, err)
	}
	return value, nil
}

// Takes implements [schemas.Codec].
func (s *Schema) Takes(name string) bool {
	return s.Name == "" || name == s.Name || slices.Contains(s.Aliases, name)
}

// Registry implements [schemas.Codec].
func (s *Schema) Registry() schemas.Registry {
	if c := s.client.Load(); c != nil {
		return c
	}
	return nil
}

// Origin implements [schemas.Codec].
func (s *Schema) Origin() string {
	if r := s.registered.Load(); r != nil {
		return r.origin
	}
	return ""
}

// SchemaOf returns the schema of a [Codec], or nil for any other codec.
func SchemaOf(codec interface{ ContentType() string }) *Schema {
	if own, ok := codec.(interface{ schema() *Schema }); ok {
		return own.schema()
	}
	return nil
}

func (s *Schema) schema() *Schema { return s }
