package main

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestShowAndTheDashboardDecodeARegistrysFormats(t *testing.T) {
	s, registry := newShell(t), srfake.New()
	defer registry.Close()
	a, err := app.New(s.db, config.Config{Logger: testenv.Logger(t), Roles: []config.Role{config.RolePublisher}, SchemaRegistry: config.SchemaRegistry{URL: registry.URL()}})
	require.NoError(t, err)
	page := func(id string) string {
		answer := httptest.NewRecorder()
		request := httptest.NewRequest(http.MethodGet, "http://localhost/show?id="+id, nil)
		request.RemoteAddr = "127.0.0.1:1"
		a.AdminHandler().ServeHTTP(answer, request)
		require.Equal(t, http.StatusOK, answer.Code, answer.Body.String())
		return answer.Body.String()
	}
	deadLetter := func(id string, payload []byte) {
		testenv.Exec(t, s.db, `INSERT INTO tailrace.inbox (handler_id, message_id, state, seq, parked_at, attempts, errors, topic, headers, payload)
			VALUES (tailrace.handler_id('stock'), $1, 'dead', 1, now(), 1, jsonb_build_array(jsonb_build_object('at', now(), 'error', 'sold out')), 'orders', '{}', $2)`, id, payload)
	}
	show := func(args ...string) string {
		return s.expect(0, append([]string{"show", "--schema-registry-url", registry.URL()}, args...)...)
	}

	for i, c := range []struct {
		format             sr.SchemaType
		schema, body, name string
	}{
		{sr.TypeAvro, `{"type": "record", "name": "shop.Placed", "fields": [{"name": "note", "type": "string"}]}`, "\x06<b>", "Avro shop.Placed, schema 1"},
		{sr.TypeProtobuf, `syntax = "proto3"; package shop; message Placed { string note = 1; }`, "\x00\x0a\x03<b>", "Protobuf shop.Placed, schema 2"},
		{sr.TypeJSON, `{"title": "Placed"}`, `{"note":"<b>"}`, "JSON Placed, schema 3"},
	} {
		id := c.format.String()
		registry.SeedSchema(id, 1, i+1, sr.Schema{Type: c.format, Schema: c.schema})
		deadLetter(id, append([]byte{0, 0, 0, 0, byte(i + 1)}, c.body...))
		require.Contains(t, show(id), "decoded as "+c.name+"\n  {\n    \"note\": \"<b>\"\n  }\n")
		require.Regexp(t, `"decoded": ?\{\s*"note"`, show(id, "--json"))
		require.Regexp(t, `(?s)Decoded as `+c.name+`.*&#34;note&#34;: &#34;&lt;b&gt;&#34;`, page(id))
	}

	require.Contains(t, s.expect(0, "show", "AVRO"), "Not decoded\n  it may need a schema registry, and TAILRACE_SCHEMA_REGISTRY_URL")
	deadLetter("plain", []byte("{}"))
	require.NotContains(t, show("plain"), "ecoded")
	deadLetter("unknown", []byte{0, 0, 0, 0, 9, 1})
	require.Contains(t, show("unknown"), "the registry has no schema with the id 9")

	registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool { w.WriteHeader(http.StatusBadGateway); return true })
	require.Regexp(t, `(?s)the schema registry is unavailable.*sold out`, show("AVRO"))
	require.Regexp(t, `(?s)sold out.*Not decoded: the schema registry is unavailable.*00 00 00 00 09 01`, page("unknown"))
}
