package avro

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"strings"

	"github.com/twmb/avro"

	"github.com/tailrace-go/tailrace/internal/confluent"
)

func parse(source *confluent.Source) (schema *avro.Schema, err error) {
	var named avro.SchemaCache
	err = source.Walk(func(s *confluent.Source) (err error) {
		schema, err = named.Parse(s.Text)
		return err
	})
	if err != nil {
		return nil, err
	}
	return schema, checkDensity(schema.Root())
}

// writer has one type, unless it is a union of records: that is how a topic keeps
// several under one subject.
type writer struct {
	types   []*writtenType
	isUnion bool
}

func parseWriter(source *confluent.Source) (confluent.Writer, error) {
	schema, err := parse(source)
	if err != nil {
		return nil, err
	}
	root := schema.Root()
	if len(root.Branches) == 0 {
		return &writer{types: []*writtenType{{name: fullName(root), schema: schema}}}, nil
	}
	w := &writer{isUnion: true}
	for i := range root.Branches {
		branch, err := root.Branches[i].Schema()
		if err != nil {
			return nil, err
		}
		w.types = append(w.types, &writtenType{name: fullName(branch.Root()), schema: branch})
	}
	return w, nil
}

func (w *writer) Open(body []byte) (confluent.Value, error) {
	if !w.isUnion {
		return datum{w.types[0], body}, nil
	}
	branch, size := binary.Varint(body)
	if size <= 0 || branch < 0 || branch >= int64(len(w.types)) {
		return nil, errors.New("it is none of the union's types")
	}
	return datum{w.types[branch], body[size:]}, nil
}

type datum struct {
	*writtenType
	bytes []byte
}

func (d datum) Name() string { return d.name }

func (d datum) JSON() (json.RawMessage, error) {
	var value any
	if err := decode(d.schema, d.bytes, &value); err != nil {
		return nil, err
	}
	described, err := d.schema.EncodeJSON(value)
	return described, reword(err)
}

func fullName(node *avro.SchemaNode) string { return qualify(node.Namespace, node.Name) }

func qualify(namespace, name string) string {
	if namespace == "" || name == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}
