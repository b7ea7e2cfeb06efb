// Package confluent is the client of a schema registry, and what the codecs for its wire
// format share. The packages under outbox/registry are the public ways in.
//
//	format.go    what Avro, Protobuf and JSON Schema each provide
//	wire.go      the id before a payload
//	client.go    the connection, and what its errors mean
//	cache.go     writers' schemas by id
//	read.go      a record's schema, for the consumer and for operators
//	codec.go     the outbox.Codec
//	register.go  start-up
package confluent

import (
	"encoding/json"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/schemas"
)

func init() {
	schemas.Open = func(cfg config.SchemaRegistry) (schemas.Registry, error) {
		c, err := NewClient(cfg)
		if err != nil {
			return nil, err
		}
		return c, nil
	}
}

// Source is a schema's text, with those that it refers to.
type Source struct {
	// Name is what the referring schema calls it.
	Name    string
	Subject string
	Text    string
	Refs    []*Source
}

// Walk visits s after all that it refers to, and each source once.
func (s *Source) Walk(visit func(*Source) error) error { return s.walk(map[*Source]bool{}, visit) }

func (s *Source) walk(seen map[*Source]bool, visit func(*Source) error) error {
	if seen[s] {
		return nil
	}
	seen[s] = true
	for _, ref := range s.Refs {
		if err := ref.walk(seen, visit); err != nil {
			return err
		}
	}
	return visit(s)
}

// Writer is a schema that the registry has, parsed.
type Writer interface {
	// Open reads what comes between the id and the value.
	Open(body []byte) (Value, error)
}

// Value is an encoded value with its type. No error of its quotes the bytes.
type Value interface {
	// Name is the type's full name, or "".
	Name() string
	JSON() (json.RawMessage, error)
}

// Format is one language of schemas.
type Format struct {
	Type        sr.SchemaType
	Name        string
	ContentType string
	Parse       func(*Source) (Writer, error)
}

// formats are those that the program links.
var formats = map[sr.SchemaType]*Format{}

// AddFormat is for a package's variables.
func AddFormat(f Format) *Format {
	formats[f.Type] = &f
	return &f
}

func formatOf(t sr.SchemaType) (*Format, error) {
	if f := formats[t]; f != nil {
		return f, nil
	}
	return nil, fmt.Errorf("it is of type %s, and this program has no codec for that", t)
}
