package registry_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"

	"github.com/tailrace-go/tailrace/lab/shoppb"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/outbox/registry"
	"github.com/tailrace-go/tailrace/outbox/registry/jsonschema"
	"github.com/tailrace-go/tailrace/outbox/registry/protobuf"
)

const placedJSON = `{"title": "Placed", "type": "object", "required": ["id"],
	"properties": {"id": {"type": "string", "pattern": "^o"}, "cents": {"type": "integer", "minimum": 0}}, "additionalProperties": {"maxLength": 3}}`

func jsonKind(schema string, options ...registry.Option) outbox.Definition[placed] {
	return outbox.Define("json", "Placed", outbox.WithCodec(jsonschema.Codec[placed](schema, options...)))
}

func protoKind(options ...registry.Option) outbox.Definition[*shoppb.OrderPlaced] {
	return outbox.Define("proto", "Placed", outbox.WithCodec(protobuf.Codec[shoppb.OrderPlaced](options...)))
}

func TestAvroResolvesTheWritersSchemaAndFetchesItOnce(t *testing.T) {
	t.Parallel()
	f, kind := newFake(t), avroKind[placed]("orders", "Placed", placedV2)
	record := f.avroRecord("orders-value", placedV1, map[string]any{"id": "a", "cents": 7})
	value, err := read(f, kind, record)
	require.NoError(t, err)
	require.Equal(t, placed{"a", 7, "EUR"}, value)
	_, err = kind.Decode(record)
	require.NoError(t, err)
	require.EqualValues(t, 1, f.requests.Load())
}

func TestAvroReadsWhatUsesNoneOfAWritersNewSymbolsAndBranches(t *testing.T) {
	t.Parallel()
	const schema = `{"type": "record", "name": "R", "fields": [{"name": "state", "type": {"type": "enum", "name": "S", "symbols": [%s]}}, {"name": "note", "type": %s},
		{"name": "past", "type": {"type": "array", "items": "S"}, "default": []}, {"name": "next", "type": ["null", "R"], "default": null},
		{"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}, "default": 1234567}]}`
	f, kind := newFake(t), avroKind[map[string]any]("t", "R", fmt.Sprintf(schema, `"OPEN"`, `"string"`))
	newer := fmt.Sprintf(schema, `"NEW", "OPEN"`, `["null", "boolean", "string"], "default": null`)
	sent := map[string]any{"state": "OPEN", "note": "n", "past": []any{"OPEN"}, "next": nil, "at": time.UnixMicro(7).UTC()}
	value, err := read(f, kind, f.avroRecord("t-value", newer, sent))
	require.NoError(t, err)
	require.Equal(t, sent, value)
	for field, unknown := range map[string]any{"state": "NEW", "note": nil, "past": []any{"NEW"}, "next": map[string]any{"state": "OPEN", "note": true}} {
		changed := maps.Clone(sent)
		changed[field] = unknown
		_, err = read(f, kind, f.avroRecord("t-value", newer, changed))
		require.ErrorContains(t, err, "it uses an enum's symbol or a union's branch that the reader's schema lacks", field)
	}
}

func TestAvroReferencesAreRegisteredAndFetched(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	kind := avroKind[map[string]any]("t", "Refund", `{"type": "record", "name": "Refund", "namespace": "shop", "fields": [{"name": "of", "type": "Cancelled"}]}`,
		registry.References(registry.Reference{Name: "shop.Cancelled", Schema: cancelledV1}))
	f.register(kind)
	require.True(t, f.SubjectExists("shop.Cancelled"))
	sent := map[string]any{"of": map[string]any{"id": "a"}}
	value, err := read(f, kind, kind.New(sent).Payload)
	require.NoError(t, err)
	require.Equal(t, sent, value)
}

func TestProtobufHasIndexesAndReferences(t *testing.T) {
	t.Parallel()
	f, first := newFake(t), protoKind()
	nested := outbox.Define("proto", "Lost", outbox.WithCodec(protobuf.Codec[shoppb.Shipment_Lost]()))
	f.register(first, nested)
	stored, _ := f.GetSchema("proto-value", 1)
	require.Equal(t, []sr.SchemaReference{{Name: "money.proto", Subject: "money.proto", Version: 1}}, stored.References)
	require.Equal(t, append(prefixOf(stored.ID), 0), first.New(&shoppb.OrderPlaced{}).Payload)
	lost := nested.New(&shoppb.Shipment_Lost{Id: "a"}).Payload
	require.Equal(t, append(prefixOf(stored.ID), 4, 2, 2, 10, 1, 'a'), lost)

	sent := &shoppb.OrderPlaced{Id: "a", Total: &shoppb.Money{Cents: 3}}
	value, err := read(f, first, first.New(sent).Payload)
	require.NoError(t, err)
	require.True(t, proto.Equal(sent, value))
	_, err = read(f, first, lost)
	require.ErrorContains(t, err, "it is a shop.Shipment.Lost, not a shop.OrderPlaced")
	_, err = read(f, protoKind(registry.Aliases("shop.Shipment.Lost")), lost)
	require.NoError(t, err)

	// As Confluent's registry gives a schema, and with the indexes of a client that counts in its text.
	text, err := os.ReadFile("../../lab/shoppb/orders.proto")
	require.NoError(t, err)
	f.add("money", sr.TypeProtobuf, `syntax = "proto3"; package shop; import "confluent/meta.proto"; import "google/type/date.proto";
		message Money { int64 cents = 1 [(confluent.field_meta).tags = "x"]; google.type.Date day = 2; optional string note = 3; }`)
	prefix := f.add("text", sr.TypeProtobuf, string(text), sr.SchemaReference{Name: "money.proto", Subject: "money", Version: 1})
	value, err = read(f, first, append(prefix, first.New(sent).Payload[5:]...))
	require.NoError(t, err)
	require.True(t, proto.Equal(sent, value))
	gone, err := read(f, nested, append(prefix, 4, 2, 0, 10, 1, 'a'))
	require.NoError(t, err)
	require.Equal(t, "a", gone.GetId())
}

func TestJSONSchemaChecksWhatIsPublishedAndFetchesNoRef(t *testing.T) {
	t.Parallel()
	f, kind := newFake(t), jsonKind(placedJSON)
	f.register(kind)
	value, err := read(f, kind, kind.New(placed{ID: "o1", Cents: 2}).Payload)
	require.NoError(t, err)
	require.Equal(t, placed{ID: "o1", Cents: 2}, value)
	err = refusal(t, f.cfg, kind.New(placed{ID: secret}))
	require.ErrorContains(t, err, "it breaks the schema's rule #/properties/id/pattern")
	require.NotContains(t, err.Error(), secret)

	remote, file := newFake(t), filepath.Join(t.TempDir(), "id.json")
	require.NoError(t, os.WriteFile(file, []byte("{}"), 0o600))
	for _, address := range []string{remote.URL() + "/id.json", "file://" + file, "id.json"} {
		schema := fmt.Sprintf(`{"properties": {"id": {"$ref": %q}}}`, address)
		require.ErrorContains(t, registry.Register(t.Context(), f.cfg, jsonKind(schema)), "no $ref is fetched")
		_, err := read(f, kind, append(f.add("other", sr.TypeJSON, schema), `{"id": "o1"}`...))
		require.NoError(t, err)

		given := jsonKind(schema, registry.References(registry.Reference{Name: address, Subject: "id", Schema: `{"minLength": 2}`}))
		f.register(given)
		require.ErrorContains(t, refusal(t, f.cfg, given.New(placed{ID: "o"})), "minLength")
	}
	require.Zero(t, remote.requests.Load())
}

func TestBadRecordIsRefusedByCauseWithoutItsPayload(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	check := func(want string, err error) {
		t.Helper()
		if assert.ErrorContains(t, err, want) {
			assert.NotContains(t, err.Error(), secret)
		}
	}
	record := func(fields string) []byte {
		return f.add("any", sr.TypeAvro, `{"type": "record", "name": "shop.Placed", "fields": [{"name": "id", "type": "string"}, {"name": "cents", "type": "int"}, `+fields+`]}`)
	}
	sound := f.avroRecord("any", placedV1, map[string]any{"id": secret, "cents": 1})
	doubling := `{"type": "record", "name": "R0", "fields": []}`
	for i := range 40 {
		doubling = fmt.Sprintf(`{"type": "record", "name": "R%d", "fields": [{"name": "a", "type": %s}, {"name": "b", "type": "R%d"}]}`, i+1, doubling, i)
	}
	for want, payload := range map[string][]byte{
		"it is a tombstone":                          nil,
		"it is not in Confluent's wire format":       []byte(`{"id": "` + secret + `"}`),
		"which starts with a zero byte":              {0, 0xff, 0, 0, 0},
		"the registry has no schema with the id 999": prefixOf(999),
		"over the limit of 33554432":                 make([]byte, 32<<20+1),
		"is cut short":                               sound[:len(sound)-1],
		"2 bytes are left after the value":           append(slices.Clone(sound), 0, 0),
		"is JSON, and the codec reads Avro":          f.add("any", sr.TypeJSON, "{}"),
		"incompatible":                               f.avroRecord("any", cancelledV1, map[string]any{"id": secret}),
		"cannot be used":                             f.add("any", sr.TypeAvro, `{"type": "nothing"}`),
		"the schema is over the limit":               f.add("any", sr.TypeAvro, `{"type": "string", "doc": "`+strings.Repeat("x", 4<<20)+`"}`),
		"one byte could stand for over 32 values":    record(`{"name": "x", "type": {"type": "array", "items": {"type": "array", "items": "null"}}}`),
		"over 16 million fields":                     record(`{"name": "x", "type": ` + doubling + `}`),
		"nested over 1000 deep":                      append(record(`{"name": "x", "type": ["null", "Placed"]}`), bytes.Repeat([]byte{0, 0, 2}, 100_000)...),
		"does not fit the schema":                    append(record(`{"name": "x", "type": {"type": "array", "items": "long"}}`), 0, 0, 0xfe, 0xff, 0xff, 0xff, 0x7f),
	} {
		_, err := read(f, avroKind[placed]("t", "Placed", placedV1), payload)
		check(want, err)
	}

	prefix := f.add("any", sr.TypeJSON, placedJSON)
	for want, document := range map[string]string{
		"it is not JSON":                   secret,
		"#/required: it lacks id":          `{}`,
		"#/additionalProperties/maxLength": `{"id": "o", "` + secret + `": "` + secret + `"}`,
		"nested over 100 deep":             strings.Repeat("[", 5000) + strings.Repeat("]", 5000),
		"a number of over 400 digits":      `{"id": "o", "cents": 1e999999}`,
	} {
		_, err := read(f, jsonKind(placedJSON), append(prefix, document...))
		check(want, err)
	}

	prefix = f.add("any", sr.TypeProtobuf, `syntax = "proto3"; package shop; message OrderPlaced { string id = 1; }`)
	for want, payload := range map[string][]byte{
		"its message indexes lead to no message": append(prefix, 2, 2),
		"lead to no message":                     append(prefix, 0xfe, 0xff, 0xff, 0xff, 0x7f),
		"invalid wire-format data":               append(prefix, "\x00\x0a\x7f"+secret...),
		"field 1 of shop.OrderPlaced is written as int64, and read as string": append(
			f.add("any", sr.TypeProtobuf, `syntax = "proto3"; package shop; message OrderPlaced { int64 id = 1; }`), 0, 8, 1),
		"cannot be used": f.add("any", sr.TypeProtobuf, "message {"),
	} {
		_, err := read(f, protoKind(), payload)
		check(want, err)
	}
}
