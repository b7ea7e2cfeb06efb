package app

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// maxStateBytes bounds a saga's state as JSON. Each step reads and writes all of it.
const maxStateBytes = 256 << 10

// decodeState fills data from stored, which is nil for a new saga. It returns the function
// that encodes data again, with the fields that only another version's type has.
func decodeState[S any](stored []byte, data *S) (encode func() ([]byte, error), err error) {
	var known []byte
	if stored != nil {
		if err = json.Unmarshal(stored, data); err == nil {
			known, err = json.Marshal(data)
		}
		if err != nil { // not permanent: an instance of another version may read it
			return nil, fmt.Errorf("the saga's stored state does not fit %T: %w: give a field that changes its type a new name", *data, err)
		}
	}
	return func() ([]byte, error) {
		encoded, err := json.Marshal(data)
		if err != nil {
			return nil, fmt.Errorf("the saga's state does not encode: %w", err)
		}
		if encoded = keepUnknown(stored, known, encoded); len(encoded) > maxStateBytes {
			return nil, fmt.Errorf("the saga's state has %d bytes, over the limit of %d: keep large data in a table of your own", len(encoded), maxStateBytes)
		}
		return encoded, nil
	}, nil
}

// keepUnknown adds to next what decoding stored has lost: the fields, at any depth, that
// known lacks. Known is nil for a value that was left out as empty.
func keepUnknown(stored, known, next json.RawMessage) json.RawMessage {
	if bytes.Equal(stored, known) {
		return next
	}
	if bytes.HasPrefix(next, []byte("[")) {
		return keepUnknownInList(stored, known, next)
	}
	var was, read, now map[string]json.RawMessage
	if json.Unmarshal(stored, &was) != nil || known != nil && json.Unmarshal(known, &read) != nil || json.Unmarshal(next, &now) != nil || now == nil {
		return next
	}
	taken := map[string]bool{} // encoding/json matches a name in any letter case
	for _, fields := range []map[string]json.RawMessage{read, now} {
		for name := range fields {
			taken[strings.ToLower(name)] = true
		}
	}
	for name, value := range was {
		if !taken[strings.ToLower(name)] {
			now[name] = value
		} else if now[name] != nil {
			now[name] = keepUnknown(value, read[name], now[name])
		}
	}
	merged, _ := json.Marshal(now) // all of it has been parsed
	return merged
}

// keepUnknownInList knows an element that has not changed by its value, and one that has
// by its place.
func keepUnknownInList(stored, known, next json.RawMessage) json.RawMessage {
	var was, read, now []json.RawMessage
	if json.Unmarshal(stored, &was) != nil || json.Unmarshal(known, &read) != nil || json.Unmarshal(next, &now) != nil || len(was) != len(read) {
		return next
	}
	stays := func(i int) bool { return i < min(len(read), len(now)) && bytes.Equal(read[i], now[i]) }
	places := map[string][]int{}
	for i, value := range read {
		if !stays(i) {
			places[string(value)] = append(places[string(value)], i)
		}
	}
	origin, moved := map[int]int{}, map[int]bool{}
	for i, value := range now {
		if same := places[string(value)]; !stays(i) && len(same) > 0 {
			pick := 0
			if before, found := origin[i-1]; found { // of equal ones, the next that follows its neighbour
				pick, _ = slices.BinarySearch(same, before)
				pick %= len(same)
			}
			origin[i], moved[same[pick]] = same[pick], true
			places[string(value)] = slices.Delete(same, pick, pick+1)
		}
	}
	for i := range now {
		if from, found := origin[i]; found {
			now[i] = keepUnknown(was[from], read[from], now[i])
		} else if i < len(was) && !moved[i] {
			now[i] = keepUnknown(was[i], read[i], now[i])
		}
	}
	merged, _ := json.Marshal(now) // all of it has been parsed
	return merged
}

// checkStateType refuses a type of which JSON would lose a part, with no error.
func checkStateType(t reflect.Type) error {
	if t.Kind() != reflect.Struct {
		return fmt.Errorf("the saga's state is a %s: use a struct", t)
	}
	if err := checkRoundTrip(t, t.String(), map[reflect.Type]bool{}); err != nil {
		return fmt.Errorf("the saga's state is stored as JSON, but %w", err)
	}
	return nil
}

func checkRoundTrip(t reflect.Type, path string, seen map[reflect.Type]bool) error {
	if seen[t] {
		return nil
	}
	seen[t] = true
	if writes, reads := marshalsItself(t); writes != reads {
		return fmt.Errorf("%s has a method for only one of encoding and decoding: give %s both, or neither", path, t)
	} else if writes {
		return checkEmbedded(t, path)
	}
	switch t.Kind() {
	case reflect.Interface, reflect.Func, reflect.Chan, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf("%s is of type %s, which does not come back as it was: use a struct, a number, a string or json.RawMessage", path, t)
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return checkRoundTrip(t.Elem(), path, seen)
	case reflect.Struct:
		return checkFields(t, path, seen)
	default:
		return nil
	}
}

func checkFields(t reflect.Type, path string, seen map[reflect.Type]bool) error {
	for f := range t.Fields() {
		if f.Tag.Get("json") == "-" || f.Name == "_" {
			continue
		}
		if lendsFields := f.Anonymous && f.Type.Kind() == reflect.Struct; !f.IsExported() && !lendsFields {
			return fmt.Errorf("%s.%s is not exported, and would be lost: start its name with a capital", path, f.Name)
		}
		if err := checkRoundTrip(f.Type, path+"."+f.Name, seen); err != nil {
			return err
		}
	}
	return checkNames(t, path, map[string]string{}, nil)
}

// checkNames refuses two fields with one name in JSON, of which one or both would be left out.
func checkNames(t reflect.Type, path string, taken map[string]string, outer []reflect.Type) error {
	if slices.Contains(outer, t) {
		return fmt.Errorf("%s embeds its own type, and would be left out: give that field a name", path)
	}
	for f := range t.Fields() {
		tag, inner := f.Tag.Get("json"), f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		name, _, _ := strings.Cut(tag, ",")
		switch place := path + "." + f.Name; {
		case tag == "-" || f.Name == "_":
		case name == "" && f.Anonymous && inner.Kind() == reflect.Struct:
			if err := checkNames(inner, place, taken, append(outer, t)); err != nil {
				return err
			}
		case taken[cmp.Or(name, f.Name)] != "":
			return fmt.Errorf("%s and %s have one name there: rename one", taken[cmp.Or(name, f.Name)], place)
		default:
			taken[cmp.Or(name, f.Name)] = place
		}
	}
	return nil
}

// checkEmbedded refuses a struct whose methods come from one of its fields, and write only that.
func checkEmbedded(t reflect.Type, path string) error {
	if t.Kind() != reflect.Struct || t.NumField() < 2 {
		return nil
	}
	for f := range t.Fields() {
		if writes, _ := marshalsItself(f.Type); writes && f.Anonymous {
			return fmt.Errorf("%s embeds %s, whose methods would leave the other fields out: give that field a name", path, f.Type)
		}
	}
	return nil
}

func marshalsItself(t reflect.Type) (writes, reads bool) {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[json.Marshaler]()) || p.Implements(reflect.TypeFor[encoding.TextMarshaler]()),
		p.Implements(reflect.TypeFor[json.Unmarshaler]()) || p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}
