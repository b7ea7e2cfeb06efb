package protobuf

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	// What schemas import without a reference, so that it can be shown.
	_ "google.golang.org/protobuf/types/known/anypb"
	_ "google.golang.org/protobuf/types/known/durationpb"
	_ "google.golang.org/protobuf/types/known/emptypb"
	_ "google.golang.org/protobuf/types/known/fieldmaskpb"
	_ "google.golang.org/protobuf/types/known/structpb"
	_ "google.golang.org/protobuf/types/known/timestamppb"
	_ "google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/tailrace-go/tailrace/internal/confluent"
)

// writer is a .proto file.
type writer struct {
	file     protoreflect.FileDescriptor
	files    *protoregistry.Files
	messages map[string]*written // by full name
}

// written is one message of a writer's.
type written struct {
	protoreflect.MessageDescriptor
	checked sync.Map // by reader, a func() error
}

func parseWriter(source *confluent.Source) (confluent.Writer, error) {
	w := &writer{files: new(protoregistry.Files), messages: map[string]*written{}}
	err := source.Walk(func(s *confluent.Source) error {
		if _, err := w.files.FindFileByPath(s.Name); err == nil { // in two versions: the first counts
			return nil
		}
		file, err := parseFile(s.Text)
		if err != nil {
			return err
		}
		if file.Name = &s.Name; s == source {
			file.Name = new("writer's schema")
		}
		for _, path := range file.GetDependency() {
			if builtIn, err := protoregistry.GlobalFiles.FindFileByPath(path); err == nil && isBuiltIn(path) {
				_ = w.files.RegisterFile(builtIn) // it fails if the file is there already
			}
		}
		// A built-in file that this program lacks leaves its types without fields.
		if w.file, err = (protodesc.FileOptions{AllowUnresolvable: true}).New(file, w.files); err != nil {
			return err
		}
		return w.files.RegisterFile(w.file)
	})
	if err != nil {
		return nil, err
	}
	w.index(w.file.Messages())
	return w, nil
}

// parseFile takes either of the forms in which registries keep a file.
func parseFile(text string) (*descriptorpb.FileDescriptorProto, error) {
	if serialized, err := base64.StdEncoding.DecodeString(text); err == nil {
		file := new(descriptorpb.FileDescriptorProto)
		return file, unmarshal(serialized, file)
	}
	faults := reporter.NewHandler(nil)
	tree, err := parser.Parse("schema", strings.NewReader(text), faults)
	if err != nil {
		return nil, err
	}
	parsed, err := parser.ResultFromAST(tree, false, faults)
	if err != nil {
		return nil, err
	}
	return parsed.FileDescriptorProto(), nil
}

func (w *writer) index(messages protoreflect.MessageDescriptors) {
	for i := range messages.Len() {
		m := messages.Get(i)
		w.messages[string(m.FullName())] = &written{MessageDescriptor: m}
		w.index(m.Messages())
	}
}

var errNoMessage = errors.New("its message indexes lead to no message")

func (w *writer) Open(body []byte) (confluent.Value, error) {
	indexes, bytes, err := confluent.Wire.DecodeIndex(body, maxDepth)
	if err != nil {
		return nil, errNoMessage
	}
	var found protoreflect.MessageDescriptor
	within := w.file.Messages()
	for _, index := range indexes {
		if found = messageAt(within, index); found == nil {
			return nil, errNoMessage
		}
		within = found.Messages()
	}
	name := string(found.FullName())
	return datum{name, w.messages[name], w.files, bytes}, nil
}

// messageAt counts the entry types of maps, as a descriptor does. An index that leads to
// one was counted in the file's text, which has none.
func messageAt(messages protoreflect.MessageDescriptors, index int) protoreflect.MessageDescriptor {
	if index < 0 || index >= messages.Len() {
		return nil
	}
	if m := messages.Get(index); !m.IsMapEntry() {
		return m
	}
	for i := range messages.Len() {
		if m := messages.Get(i); !m.IsMapEntry() {
			if index--; index < 0 {
				return m
			}
		}
	}
	return nil
}

type datum struct {
	name    string
	message *written
	files   *protoregistry.Files
	bytes   []byte
}

func (d datum) Name() string { return d.name }

func (d datum) JSON() (json.RawMessage, error) {
	value := dynamicpb.NewMessage(d.message.MessageDescriptor)
	if err := unmarshal(d.bytes, value); err != nil {
		return nil, err
	}
	described, err := protojson.MarshalOptions{UseProtoNames: true, Resolver: dynamicpb.NewTypes(d.files)}.Marshal(value)
	if err != nil { // which can quote a value
		return nil, fmt.Errorf("a field of %.200s has no form in JSON, as an Any of a type that the schema does not import", d.name)
	}
	return described, nil
}
