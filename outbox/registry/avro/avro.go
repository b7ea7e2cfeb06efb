// Package avro is the [outbox.Codec] for Avro in Confluent's wire format. See package
// [registry] for start-up.
package avro

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tailrace-go/tailrace/internal/confluent"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/outbox/registry"
)

// ContentType is the content type of the payloads.
const ContentType = "application/vnd.confluent.avro"

var format = confluent.AddFormat(confluent.Format{Type: sr.TypeAvro, Name: "Avro", ContentType: ContentType, Parse: parseWriter})

// Codec returns the codec for schema, which is Avro's JSON. T has a field for each of the
// schema's, named by an `avro:"name"` tag, as in github.com/twmb/avro.
//
// A record that was written with another schema is resolved to this one by Avro's rules.
func Codec[T any](schema string, options ...registry.Option) outbox.Codec[T] {
	c := confluent.NewCodec[T](format, schema, options)
	own, err := parse(c.Source)
	if err != nil {
		c.Err = fmt.Errorf("its Avro schema is not valid: %w", err)
		return c
	}
	root := own.Root()
	c.Name = fullName(root)
	for _, alias := range root.Aliases {
		c.Aliases = append(c.Aliases, qualify(root.Namespace, alias))
	}
	if c.Err = checkFields(root, reflect.TypeFor[T]()); c.Err != nil {
		return c
	}
	c.Append = func(prefix []byte, value T) ([]byte, error) {
		payload, err := own.AppendEncode(prefix, &value)
		return payload, reword(err)
	}
	c.Read = func(encoded confluent.Value) (value T, err error) {
		v := encoded.(datum)
		resolved, err := v.resolve(own)
		if err == nil {
			v.bytes, err = resolved.bytesFor(v)
		}
		if err == nil {
			err = decode(resolved.schema, v.bytes, &value)
		}
		return value, err
	}
	c.Reads = func(w confluent.Writer) (bool, error) {
		for _, t := range w.(*writer).types {
			if c.Takes(t.name) {
				_, err := t.resolve(own)
				return true, err
			}
		}
		return false, nil
	}
	return c
}

// checkFields finds at start-up a struct that lacks a field of the record. It decodes a
// record of the same fields, all null, which takes no bytes.
func checkFields(root *avro.SchemaNode, t reflect.Type) error {
	if t.Kind() != reflect.Struct || root.Type != "record" {
		return nil
	}
	names := avro.SchemaNode{Type: "record", Name: "names"}
	for _, field := range root.Fields {
		names.Fields = append(names.Fields, avro.SchemaField{Name: field.Name, Type: avro.SchemaNode{Type: "null"}})
	}
	probe, err := names.Schema()
	if err == nil {
		_, err = probe.Decode(nil, reflect.New(t).Interface())
	}
	if err != nil {
		return fmt.Errorf("%s does not fit its Avro schema: %w: tag each field with `avro:\"name\"`", t, err)
	}
	return nil
}

func decode[T any](schema *avro.Schema, bytes []byte, into *T, options ...avro.Opt) error {
	rest, err := schema.Decode(bytes, into, options...)
	if err == nil && len(rest) > 0 {
		return fmt.Errorf("%d bytes are left after the value", len(rest))
	}
	return reword(err)
}

// reword leaves out the library's own detail, which can quote a value.
func reword(err error) error {
	if err == nil {
		return nil
	}
	place := "the value"
	semantic, isSemantic := errors.AsType[*avro.SemanticError](err)
	if isSemantic && semantic.Field != "" {
		place = fmt.Sprintf("field %.200s", semantic.Field)
	}
	if _, short := errors.AsType[*avro.ShortBufferError](err); short {
		return fmt.Errorf("%s is cut short", place)
	}
	if isSemantic && semantic.AvroType != "" && semantic.GoType != nil {
		return fmt.Errorf("%s does not convert between Avro's %s and %s", place, semantic.AvroType, semantic.GoType)
	}
	return fmt.Errorf("%s does not fit the schema, or is nested over 1000 deep", place)
}
