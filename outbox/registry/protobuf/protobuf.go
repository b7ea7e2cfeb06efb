// Package protobuf is the [outbox.Codec] for Protocol Buffers in Confluent's wire format.
// See package [registry] for start-up.
package protobuf

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/tailrace-go/tailrace/internal/confluent"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/outbox/registry"
)

// ContentType is the content type of the payloads.
const ContentType = "application/vnd.confluent.protobuf"

// maxDepth is the nesting that Java's and C++'s parsers allow.
const maxDepth = 100

var format = confluent.AddFormat(confluent.Format{Type: sr.TypeProtobuf, Name: "Protobuf", ContentType: ContentType, Parse: parseWriter})

type message[M any] interface {
	*M
	proto.Message
}

// Codec returns the codec for the generated message type M. Its values are pointers:
// Codec[pb.Order]() is for a Definition[*pb.Order].
//
// The schema is the message's file. Each file that it imports is registered under its
// path, except those of Google and Confluent that a registry has built in.
func Codec[M any, P message[M]](options ...registry.Option) outbox.Codec[P] {
	c := confluent.NewCodec[P](format, "", options)
	own := P(new(M)).ProtoReflect().Descriptor()
	c.Name, c.Indexes = string(own.FullName()), indexesOf(own)
	c.Source, c.Err = sourceOf(own.ParentFile(), map[string]*confluent.Source{})
	c.Append = func(prefix []byte, value P) ([]byte, error) {
		if value == nil {
			return nil, errors.New("the message is nil: publish a tombstone as an outbox.Event with no payload")
		}
		return proto.MarshalOptions{}.MarshalAppend(prefix, value)
	}
	c.Read = func(encoded confluent.Value) (P, error) {
		written, value := encoded.(datum), P(new(M))
		if !c.Takes(written.name) {
			return nil, fmt.Errorf("it is a %.200s, not a %s: if they are one type, give the codec registry.Aliases", written.name, c.Name)
		}
		if err := compatible(written.message, own); err != nil {
			return nil, err
		}
		return value, unmarshal(written.bytes, value)
	}
	c.Reads = func(w confluent.Writer) (bool, error) {
		for name, written := range w.(*writer).messages {
			if c.Takes(name) {
				return true, compatible(written, own)
			}
		}
		return false, nil
	}
	return c
}

func unmarshal(bytes []byte, into proto.Message) error {
	return proto.UnmarshalOptions{RecursionLimit: maxDepth}.Unmarshal(bytes, into)
}

// indexesOf returns the path from its file to a message.
func indexesOf(d protoreflect.Descriptor) (indexes []int) {
	for ; d.Parent() != nil; d = d.Parent() {
		indexes = append(indexes, d.Index())
	}
	slices.Reverse(indexes)
	return indexes
}

// sourceOf gives a file as its descriptor in base64, as Confluent's Python client does.
func sourceOf(file protoreflect.FileDescriptor, done map[string]*confluent.Source) (*confluent.Source, error) {
	if source := done[file.Path()]; source != nil {
		return source, nil
	}
	serialized, err := proto.MarshalOptions{Deterministic: true}.Marshal(protodesc.ToFileDescriptorProto(file))
	if err != nil {
		return nil, err
	}
	source := &confluent.Source{Name: file.Path(), Text: base64.StdEncoding.EncodeToString(serialized)}
	for i := range file.Imports().Len() {
		imported := file.Imports().Get(i)
		if isBuiltIn(imported.Path()) {
			continue
		}
		if imported.IsPlaceholder() {
			return nil, fmt.Errorf("%s imports %s, which this program does not have: import its Go package", file.Path(), imported.Path())
		}
		ref, err := sourceOf(imported.FileDescriptor, done)
		if err != nil {
			return nil, err
		}
		source.Refs = append(source.Refs, ref)
	}
	done[file.Path()] = source
	return source, nil
}

func isBuiltIn(path string) bool {
	return strings.HasPrefix(path, "google/protobuf/") || strings.HasPrefix(path, "google/type/") || strings.HasPrefix(path, "confluent/")
}
