// Package jsonschema is the [outbox.Codec] for JSON with a JSON Schema, in Confluent's wire
// format. See package [registry] for start-up.
package jsonschema

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tailrace-go/tailrace/internal/confluent"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/outbox/registry"
)

// ContentType is the content type of the payloads.
const ContentType = "application/vnd.confluent.json"

var format = confluent.AddFormat(confluent.Format{Type: sr.TypeJSON, Name: "JSON", ContentType: ContentType, Parse: parseWriter})

// Codec returns the codec for schema, which is of draft 7 unless it says otherwise. T is
// encoded as by encoding/json. A value must fit this schema, to be published and to be
// handled. A $ref to another document needs [registry.References]: none is fetched.
func Codec[T any](schema string, options ...registry.Option) outbox.Codec[T] {
	c := confluent.NewCodec[T](format, schema, options)
	own, err := compile(c.Source)
	if err != nil {
		c.Err = fmt.Errorf("its JSON Schema is not valid: %w", err)
		return c
	}
	c.Name = titleOf(schema)
	plain := outbox.JSON[T]()
	c.Append = func(prefix []byte, value T) ([]byte, error) {
		document, err := plain.Encode(value)
		if err != nil {
			return nil, err
		}
		return append(prefix, document...), validate(own, document)
	}
	c.Read = func(encoded confluent.Value) (none T, err error) {
		document := encoded.(datum).document
		if err := validate(own, document); err != nil {
			return none, err
		}
		return plain.Decode(document)
	}
	return c
}

// title is all that is read of a writer's schema, so nothing in one can cost a reader
// time or send it to a URL.
type title string

func parseWriter(source *confluent.Source) (confluent.Writer, error) {
	return title(titleOf(source.Text)), nil
}

func titleOf(schema string) string {
	var root struct{ Title string }
	_ = json.Unmarshal([]byte(schema), &root) // a schema can also be true or false
	return root.Title
}

func (t title) Open(body []byte) (confluent.Value, error) { return datum{string(t), body}, nil }

type datum struct {
	name     string
	document []byte
}

func (d datum) Name() string { return d.name }

func (d datum) JSON() (json.RawMessage, error) {
	if !json.Valid(d.document) {
		return nil, errors.New("it is not JSON")
	}
	_, err := parseDocument(d.document)
	return d.document, err
}
