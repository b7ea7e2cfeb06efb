//go:build interop

package interop

import (
	"bytes"
	"context"
	"encoding/json"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/shoppb"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/outbox/registry"
	"github.com/tailrace-go/tailrace/outbox/registry/avro"
	"github.com/tailrace-go/tailrace/outbox/registry/jsonschema"
	"github.com/tailrace-go/tailrace/outbox/registry/protobuf"
	"github.com/tailrace-go/tailrace/tailracetest"
)

// exchange is a value that each side writes, and the other reads.
type exchange struct {
	Format, Topic string
	Schema        string // for Protobuf, the message's name
	Value         json.RawMessage
	Payload       []byte

	handled chan json.RawMessage
}

// reply has what Python read, and what it wrote: with the schema's id before the value,
// and with its GUID in a header.
type reply struct {
	Read                  json.RawMessage
	Payload, Bare, Header []byte
}

func asJSON(value any) (json.RawMessage, error) {
	if m, ok := value.(proto.Message); ok {
		return protojson.Marshal(m)
	}
	return json.Marshal(value)
}

func newExchange[T any](t *testing.T, a *app.App, cfg config.Config, e exchange, codec outbox.Codec[T], value T) exchange {
	kind := outbox.Define(e.Topic, "Value", outbox.WithCodec(codec))
	require.NoError(t, registry.Register(t.Context(), cfg, kind))
	var err error
	e.Value, err = asJSON(value)
	require.NoError(t, err)
	e.Payload, e.handled = kind.New(value).Payload, make(chan json.RawMessage, 2)
	a.Handle(e.Topic, app.On(kind, func(_ context.Context, _ *app.Tx, value T) error {
		document, err := asJSON(value)
		e.handled <- document
		return err
	}))
	return e
}

func askPython(t *testing.T, registryURL string, cases []exchange) (replies []reply) {
	const dir, venv = "testdata/confluent", "../../../../../../.cache/confluent-kafka"
	require.NoError(t, build(t.Context(), dir, "python3 -m venv "+venv, venv+"/bin/pip install --quiet --no-compile --no-deps --only-binary :all: -r requirements.txt"))
	var files [][]byte
	for _, m := range []proto.Message{&shoppb.Money{}, &shoppb.OrderPlaced{}} {
		file, err := proto.Marshal(protodesc.ToFileDescriptorProto(m.ProtoReflect().Descriptor().ParentFile()))
		require.NoError(t, err)
		files = append(files, file)
	}
	job, err := json.Marshal(map[string]any{"Registry": registryURL, "ProtoFiles": files, "Cases": cases})
	require.NoError(t, err)
	python := exec.CommandContext(t.Context(), filepath.Join(dir, venv, "bin/python"), dir+"/peer.py")
	python.Stdin, python.Stderr = bytes.NewReader(job), t.Output()
	output, err := python.Output()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(output, &replies))
	require.Len(t, replies, len(cases))
	return replies
}

func TestConfluentsPythonClientReadsAndWritesTheSameBytes(t *testing.T) {
	t.Parallel()
	type line struct {
		ID    string   `avro:"id" json:"id"`
		Cents int64    `avro:"cents" json:"cents"`
		Note  *string  `avro:"note" json:"note"`
		State string   `avro:"state" json:"state"`
		Tags  []string `avro:"tags" json:"tags"`
	}
	const (
		avroSchema = `{"type": "record", "name": "shop.Line", "fields": [{"name": "id", "type": "string"}, {"name": "cents", "type": "long"},
			{"name": "note", "type": ["null", "string"]}, {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["OPEN", "PAID"]}},
			{"name": "tags", "type": {"type": "array", "items": "string"}}]}`
		jsonSchema = `{"title": "Line", "type": "object", "required": ["id"], "properties": {"id": {"type": "string"}, "cents": {"type": "integer"}}}`
	)
	server := srfake.New()
	t.Cleanup(server.Close)
	cfg := config.Config{DatabaseURL: testenv.DatabaseURL(t), SchemaRegistry: config.SchemaRegistry{URL: server.URL()}}
	env, value := tailracetest.New(t, cfg), line{"注文 é", -1 << 40, new("gift"), "PAID", []string{"a", ""}}
	cases := []exchange{
		newExchange(t, env.App, cfg, exchange{Format: "avro", Topic: "avro", Schema: avroSchema}, avro.Codec[line](avroSchema), value),
		newExchange(t, env.App, cfg, exchange{Format: "json", Topic: "json", Schema: jsonSchema}, jsonschema.Codec[line](jsonSchema), value),
		newExchange(t, env.App, cfg, exchange{Format: "protobuf", Topic: "first", Schema: "shop.OrderPlaced"}, protobuf.Codec[shoppb.OrderPlaced](),
			&shoppb.OrderPlaced{Id: value.ID, Total: &shoppb.Money{Cents: value.Cents}, At: timestamppb.New(time.Unix(1e9, 5000))}),
		newExchange(t, env.App, cfg, exchange{Format: "protobuf", Topic: "nested", Schema: "shop.Shipment.Lost"}, protobuf.Codec[shoppb.Shipment_Lost](),
			&shoppb.Shipment_Lost{Id: value.ID}),
	}
	for i, r := range askPython(t, server.URL(), cases) {
		e := cases[i]
		require.JSONEq(t, string(e.Value), string(r.Read), e.Topic)
		if e.Format != "json" { // which has many spellings; so has a schema, and each gets an id
			require.Equal(t, e.Payload[5:], r.Payload[5:], e.Topic)
		}
		bare := message.NewMessage("bare", r.Bare)
		bare.Metadata.Set("__value_schema_id", string(r.Header))
		for _, msg := range []*message.Message{message.NewMessage("framed", r.Payload), bare} {
			env.DeliverMessage(e.Topic, "", msg)
			require.Len(t, e.handled, 1, "%s, %s", e.Topic, msg.UUID)
			require.JSONEq(t, string(e.Value), string(<-e.handled), "%s, %s", e.Topic, msg.UUID)
		}
	}
}
