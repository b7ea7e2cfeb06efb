package avro

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/avro"
)

// writtenType is one of the types that a writer's schema has.
type writtenType struct {
	name     string
	schema   *avro.Schema
	resolved sync.Map // by reader, a func() (resolution, error)
}

// resolution reads a writer's values as a reader's.
type resolution struct {
	schema *avro.Schema
	// narrowed is set if the writer has enum symbols or union branches that the reader lacks,
	// and is the writer's schema without them. By Avro's rules only a value that uses one
	// is an error, but the library refuses the whole schema, which why reports.
	narrowed *avro.Schema
	why      error
}

func (t *writtenType) resolve(reader *avro.Schema) (resolution, error) {
	once, known := t.resolved.Load(reader)
	if !known {
		once, _ = t.resolved.LoadOrStore(reader, sync.OnceValues(func() (resolution, error) { return resolve(t.schema, reader) }))
	}
	return once.(func() (resolution, error))()
}

func resolve(writer, reader *avro.Schema) (r resolution, err error) {
	if r.schema, r.why = avro.Resolve(writer, reader); !errors.As(r.why, new(*avro.CompatibilityError)) {
		return r, r.why
	}
	root := writer.Root().ExpandReferences()
	narrow(root, reader.Root().ExpandReferences())
	if r.narrowed, err = root.Schema(); err != nil {
		return r, r.why
	}
	r.schema, err = avro.Resolve(r.narrowed, reader)
	return r, err
}

// bytesFor returns d as r.schema takes it.
func (r resolution) bytesFor(d datum) ([]byte, error) {
	if r.narrowed == nil {
		return d.bytes, nil
	}
	var value any
	if err := decode(d.schema, d.bytes, &value, avro.TaggedUnions()); err != nil {
		return nil, err
	}
	bytes, err := r.narrowed.Encode(value)
	if err != nil {
		return nil, fmt.Errorf("it uses an enum's symbol or a union's branch that the reader's schema lacks: %w", r.why)
	}
	return bytes, nil
}

// narrow takes from w the symbols and branches that reader could not read.
func narrow(w, reader *avro.SchemaNode) {
	if len(w.Branches) > 0 {
		w.Branches = slices.DeleteFunc(w.Branches, func(branch avro.SchemaNode) bool { return counterpart(&branch, reader) == nil })
		for i := range w.Branches {
			narrow(&w.Branches[i], reader)
		}
		return
	}
	switch r := counterpart(w, reader); {
	case r == nil:
	case w.Items != nil && r.Items != nil:
		narrow(w.Items, r.Items)
	case w.Values != nil && r.Values != nil:
		narrow(w.Values, r.Values)
	case w.Type == "enum" && !r.HasEnumDefault:
		w.Symbols = slices.DeleteFunc(slices.Clone(w.Symbols), func(symbol string) bool { return !slices.Contains(r.Symbols, symbol) })
		w.EnumDefault, w.HasEnumDefault = "", false
	default:
		for i := range w.Fields {
			field := &w.Fields[i]
			if j := slices.IndexFunc(r.Fields, func(f avro.SchemaField) bool { return f.Name == field.Name || slices.Contains(f.Aliases, field.Name) }); j >= 0 {
				field.Default, field.HasDefault = nil, false // it may be of what is taken out
				narrow(&field.Type, &r.Fields[j].Type)
			}
		}
	}
}

// promotions are the types that a reader may have in place of the writer's.
var promotions = map[string][]string{
	"int": {"long", "float", "double"}, "long": {"float", "double"}, "float": {"double"}, "string": {"bytes"}, "bytes": {"string"},
}

// counterpart returns the type of r, or its branch, that reads w, or nil.
func counterpart(w, r *avro.SchemaNode) *avro.SchemaNode {
	for i := range r.Branches {
		if branch := counterpart(w, &r.Branches[i]); branch != nil {
			return branch
		}
	}
	if shortName(w) == shortName(r) || slices.Contains(promotions[w.Type], r.Type) ||
		slices.ContainsFunc(r.Aliases, func(alias string) bool { return unqualified(alias) == shortName(w) }) {
		return r
	}
	return nil
}

// shortName is the same for a named type and for a reference to it.
func shortName(node *avro.SchemaNode) string {
	if node.Name != "" {
		return unqualified(node.Name)
	}
	return unqualified(node.Type)
}

func unqualified(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }
