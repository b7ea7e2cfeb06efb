package registry_test

import (
	"encoding/json"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tailrace-go/tailrace/internal/schemas"
	"github.com/tailrace-go/tailrace/lab/shoppb"
	"github.com/tailrace-go/tailrace/outbox"
)

// readers gives a record to each codec, and to what describes it for operators.
type readers struct {
	avro, json outbox.Definition[placed]
	proto      outbox.Definition[*shoppb.OrderPlaced]
}

func newReaders() readers {
	return readers{avroKind[placed]("avro", "Placed", placedV2), jsonKind(placedJSON), protoKind()}
}

func (r readers) try(t *testing.T, in schemas.Registry, record schemas.Record) {
	if d, err := in.Describe(t.Context(), record); err == nil {
		require.True(t, json.Valid(d.Value))
	}
	_, avroErr := r.avro.Encoding().(schemas.Decoder[placed]).DecodeRecord(in, record)
	_, jsonErr := r.json.Encoding().(schemas.Decoder[placed]).DecodeRecord(in, record)
	_, protoErr := r.proto.Encoding().(schemas.Decoder[*shoppb.OrderPlaced]).DecodeRecord(in, record)
	require.True(t, (avroErr != nil || jsonErr != nil) && (protoErr != nil || avroErr != nil && jsonErr != nil), "two formats took one record")
}

func (f *fake) open(t testing.TB) schemas.Registry {
	cfg, err := f.cfg.Resolve()
	require.NoError(t, err)
	client, err := schemas.Open(cfg.SchemaRegistry)
	require.NoError(t, err)
	return client
}

func FuzzRecord(f *testing.F) {
	server, r := newFake(f), newReaders()
	server.register(r.avro, r.json, r.proto)
	for _, payload := range [][]byte{
		r.avro.New(placed{"o", 1, "EUR"}).Payload, r.json.New(placed{ID: "o"}).Payload, r.proto.New(&shoppb.OrderPlaced{Id: "o", Total: &shoppb.Money{}}).Payload,
		append(server.add("union", sr.TypeAvro, "["+placedV1+","+cancelledV1+"]"), 0, 2, 'o', 2),
	} {
		f.Add(payload[4], payload[5:], false)
		f.Add(payload[4], payload[5:], true)
	}
	client := server.open(f)
	f.Fuzz(func(t *testing.T, id byte, body []byte, inHeader bool) {
		prefix := prefixOf(int(id % 7)) // an unknown id takes a while, so there are few
		record := schemas.Record{Payload: append(prefix, body...)}
		if inHeader {
			record = schemas.Record{Payload: body, Header: string(prefix)}
		}
		r.try(t, client, record)
	})
}

func FuzzWritersSchema(f *testing.F) {
	server, r := newFake(f), newReaders()
	server.register(r.proto)
	serialized, _ := server.GetSchema("proto-value", 1)
	f.Add(byte(sr.TypeAvro), placedV1, []byte{2, 'o', 2})
	f.Add(byte(sr.TypeAvro), `["null", {"type": "record", "name": "L", "fields": [{"name": "m", "type": {"type": "map", "values": ["null", "L"]}}]}]`, []byte{2, 0})
	f.Add(byte(sr.TypeJSON), placedJSON, []byte(`{"id": "o"}`))
	f.Add(byte(sr.TypeProtobuf), serialized.Schema.Schema, []byte{0, 10, 1, 'o'})
	f.Add(byte(sr.TypeProtobuf), `syntax = "proto3"; package shop; message OrderPlaced { string id = 1; map<string, OrderPlaced> m = 2; }`, []byte{0, 10, 1, 'o'})
	var served atomic.Pointer[sr.Schema]
	server.fail(func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(served.Load()) })
	f.Fuzz(func(t *testing.T, format byte, text string, body []byte) {
		served.Store(&sr.Schema{Type: sr.SchemaType(format % 3), Schema: text})
		r.try(t, server.open(t), schemas.Record{Payload: append(prefixOf(1), body...)})
	})
}
