package outbox

import (
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/tailrace-go/tailrace/internal/header"
)

// encoding/json drops what does not fit, with no error. This file finds the cases in
// which it drops everything.

// fieldSet is what a struct looks like in JSON.
type fieldSet struct {
	names map[string]bool // in lower case, as encoding/json matches in any
	// zeroIsEmpty is set if the zero value is written as {}.
	zeroIsEmpty bool
}

var fieldSets sync.Map // by reflect.Type

// fieldsOf has no names for a type that is not a struct or a pointer to one.
func fieldsOf(t reflect.Type) fieldSet {
	if known, ok := fieldSets.Load(t); ok {
		return known.(fieldSet)
	}
	set, object := fieldSet{names: map[string]bool{}}, t
	if object.Kind() == reflect.Pointer {
		object = object.Elem()
	}
	if object.Kind() == reflect.Struct {
		for _, f := range reflect.VisibleFields(object) {
			if name := jsonName(f); name != "" {
				set.names[strings.ToLower(name)] = true
			}
		}
		written, isObject := writtenZero(object)
		for name := range written { // its own MarshalJSON may use other names
			set.names[strings.ToLower(name)] = true
		}
		set.zeroIsEmpty = isObject && len(written) == 0
	}
	fieldSets.Store(t, set)
	return set
}

func writtenZero(t reflect.Type) (fields map[string]json.RawMessage, isObject bool) {
	defer func() { _ = recover() }() // a MarshalJSON need not expect the zero value
	encoded, err := json.Marshal(reflect.New(t).Interface())
	isObject = err == nil && json.Unmarshal(encoded, &fields) == nil
	return fields, isObject
}

// jsonName is "" for a field that is left out, or only lends its own fields.
func jsonName(f reflect.StructField) string {
	tag := f.Tag.Get("json")
	name, _, _ := strings.Cut(tag, ",")
	inner := f.Type
	if inner.Kind() == reflect.Pointer {
		inner = inner.Elem()
	}
	switch {
	case tag == "-":
		return ""
	case f.Anonymous && inner.Kind() == reflect.Struct:
		return name
	case !f.IsExported():
		return ""
	}
	return cmp.Or(name, f.Name)
}

func (s fieldSet) shared(object map[string]json.RawMessage) (n int) {
	for name := range object {
		if s.names[strings.ToLower(name)] {
			n++
		}
	}
	return n
}

// unwrap returns the value inside a framework's wrapper, unless the struct describes
// the wrapper itself.
func (s fieldSet) unwrap(payload []byte) []byte {
	if len(s.names) == 0 {
		return payload
	}
	w := header.WrapperOf(payload)
	if w == nil {
		return payload
	}
	value := w.Value
	if text := ""; json.Unmarshal(value, &text) == nil && text != "" { // as Debezium sends a JSON column
		value = []byte(text)
	}
	var inside map[string]json.RawMessage
	_ = json.Unmarshal(value, &inside) // what is not an object shares no field
	if s.names[w.ValueField] && s.shared(w.Fields) >= s.shared(inside) {
		return payload
	}
	return value
}

// checkZero refuses a payload that has decoded to the zero value because it is about
// something else.
func (s fieldSet) checkZero(payload []byte) error {
	var object map[string]json.RawMessage
	if len(s.names) == 0 || json.Unmarshal(payload, &object) != nil { //nolint:nilerr // the type's own decoder took it
		return nil
	}
	if s.shared(object) > 0 || s.zeroIsEmpty && object != nil && len(object) == 0 {
		return nil
	}
	return errors.New("it has none of the type's fields: check the json tags, or tell the types apart with app.MessageType")
}

var hiddenStructs sync.Map // by reflect.Type, what checkExported returns

// checkExported refuses a type that is, or holds, a struct with only unexported fields.
func checkExported(t reflect.Type) error {
	hidden, ok := hiddenStructs.Load(t)
	if !ok {
		hidden = findHidden(t, false, map[reflect.Type]bool{})
		hiddenStructs.Store(t, hidden)
	}
	if hidden == nil {
		return nil
	}
	return fmt.Errorf("%s has only unexported fields, which JSON leaves out: export them, or give it a MarshalJSON method with a value receiver", hidden)
}

// findHidden needs addressable, since only then does encoding/json call a pointer's methods.
func findHidden(t reflect.Type, addressable bool, seen map[reflect.Type]bool) reflect.Type {
	if seen[t] || marshalsItself(t) || addressable && marshalsItself(reflect.PointerTo(t)) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice:
		return findHidden(t.Elem(), true, seen)
	case reflect.Array, reflect.Map:
		return findHidden(t.Elem(), addressable && t.Kind() == reflect.Array, seen)
	case reflect.Struct:
		written, unexported := false, false
		for _, f := range reflect.VisibleFields(t) {
			if jsonName(f) == "" {
				unexported = unexported || !f.IsExported() && f.Name != "_" && f.Type.Size() > 0
			} else if written = true; !isUnderLeftOut(t, f) {
				if hidden := findHidden(f.Type, addressable || len(f.Index) > 1, seen); hidden != nil {
					return hidden
				}
			}
		}
		if unexported && !written {
			return t
		}
	}
	return nil
}

// isUnderLeftOut reports whether f comes from an embedded struct with the tag "-".
func isUnderLeftOut(t reflect.Type, f reflect.StructField) bool {
	return t.Field(f.Index[0]).Tag.Get("json") == "-"
}

func marshalsItself(t reflect.Type) bool {
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}
