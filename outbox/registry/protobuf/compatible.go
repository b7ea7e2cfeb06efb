package protobuf

import (
	"fmt"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// compatible refuses a writer's message that has given a field's number another type.
// Protobuf would read such a field as unset, or as another value, and report nothing.
func compatible(w *written, reader protoreflect.MessageDescriptor) error {
	once, known := w.checked.Load(reader)
	if !known {
		once, _ = w.checked.LoadOrStore(reader, sync.OnceValue(func() error {
			return compareFields(w, reader, map[[2]protoreflect.FullName]bool{})
		}))
	}
	return once.(func() error)()
}

func compareFields(writer, reader protoreflect.MessageDescriptor, seen map[[2]protoreflect.FullName]bool) error {
	pair := [2]protoreflect.FullName{writer.FullName(), reader.FullName()}
	if seen[pair] {
		return nil
	}
	seen[pair] = true
	for i := range reader.Fields().Len() {
		ours := reader.Fields().Get(i)
		theirs := writer.Fields().ByNumber(ours.Number())
		switch {
		case theirs == nil || theirs.Kind() == 0: // of a type that the schema's files do not have
		case encodingOf(theirs.Kind()) != encodingOf(ours.Kind()):
			return fmt.Errorf("field %d of %s is written as %s, and read as %s", ours.Number(), reader.FullName(), theirs.Kind(), ours.Kind())
		case theirs.Message() != nil && ours.Message() != nil:
			if err := compareFields(theirs.Message(), ours.Message(), seen); err != nil {
				return err
			}
		}
	}
	return nil
}

// encodingOf returns one kind for all those that Protobuf lets a field change between.
func encodingOf(kind protoreflect.Kind) protoreflect.Kind {
	switch kind {
	case protoreflect.Int32Kind, protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.BoolKind, protoreflect.EnumKind:
		return protoreflect.Int64Kind
	case protoreflect.Sint32Kind:
		return protoreflect.Sint64Kind
	case protoreflect.Sfixed32Kind:
		return protoreflect.Fixed32Kind
	case protoreflect.Sfixed64Kind:
		return protoreflect.Fixed64Kind
	case protoreflect.StringKind, protoreflect.MessageKind, protoreflect.GroupKind:
		return protoreflect.BytesKind
	}
	return kind
}
