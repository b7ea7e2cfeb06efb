package outbox_test

import (
	"encoding/json"
	"math/big"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/outbox"
)

type credit struct {
	ID    string `json:"id"`
	Cents int    `json:"cents"`
}

func decodeAs[T any](payload string) (T, error) {
	return outbox.Define[T]("t", "T").Decode([]byte(payload))
}

func decodes[T any](t *testing.T, want T, payload string) {
	t.Helper()
	got, err := decodeAs[T](payload)
	require.NoError(t, err, payload)
	require.Equal(t, want, got, payload)
}

const (
	inConnect    = `{"schema": {"type": "struct"}, "payload": {"id": "a", "cents": 5}}`
	inCloudEvent = `{"specversion": "1.0", "id": "e", "source": "s", "type": "T", "data": {"id": "a", "cents": 5}}`
)

func TestValueIsTakenOutOfAFrameworksEnvelope(t *testing.T) {
	for _, payload := range []string{
		inConnect, inCloudEvent,
		`{"schema": {"type": "string"}, "payload": "{\"id\": \"a\", \"cents\": 5}"}`,
		`{"specversion": "1.0", "id": "e", "type": "T", "data_base64": "eyJpZCI6ImEiLCJjZW50cyI6NX0="}`,
		`{"id": "e", "messageType": ["urn:message:A:T"], "message": {"id": "a", "cents": 5}}`,
	} {
		decodes(t, credit{"a", 5}, payload)
		decodes(t, &credit{"a", 5}, payload)
	}
	type withPayload struct {
		credit
		Payload json.RawMessage
	}
	decodes(t, withPayload{credit: credit{"a", 5}}, inConnect)
}

func TestTypeThatDescribesTheEnvelopeGetsItWhole(t *testing.T) {
	decodes(t, struct{ Payload credit }{credit{"a", 5}}, inConnect)
	decodes(t, struct {
		ID   string
		Data credit
	}{"e", credit{"a", 5}}, inCloudEvent)
	decodes(t, json.RawMessage(inConnect), inConnect)
}

func TestPayloadThatSharesNoFieldIsNoValue(t *testing.T) {
	for _, payload := range []string{
		`{"amount": 5}`, `{}`, `null`, `{"schema": null, "payload": null}`,
		`{"schema": {}, "payload": {"before": null, "after": {"id": "a"}}}`,
		`{"specversion": "1.0", "id": "e", "type": "T"}`,
	} {
		_, err := decodeAs[credit](payload)
		require.Regexp(t, "none of the type's fields|envelope has no value", err, payload)
	}
	type optional struct {
		Note string `json:"note,omitempty"`
	}
	_, err := decodeAs[*optional](`{"amount": 5}`)
	require.ErrorContains(t, err, "none of the type's fields")

	decodes(t, credit{}, `{"CENTS": 0, "added": 1}`)
	decodes(t, struct{ credit }{}, `{"id": ""}`)
	decodes(t, optional{}, `{}`)
	decodes(t, struct{}{}, `{"added": 1}`)
	decodes(t, time.Time{}, `"0001-01-01T00:00:00Z"`)
}

func publishValue[T any](t *testing.T, value T) error {
	o, err := outbox.New(config.Config{})
	require.NoError(t, err)
	return o.Publish(t.Context(), &store.PendingEvents{}, outbox.Define[T]("t", "T").New(value))
}

func TestStructWithOnlyUnexportedFieldsIsRefused(t *testing.T) {
	type money struct{ cents int }
	for _, err := range []error{
		publishValue(t, money{5}), publishValue(t, &money{5}), publishValue[any](t, money{5}), publishValue(t, struct{ money }{money{5}}),
		publishValue(t, struct{ Prices []money }{[]money{{5}}}), publishValue(t, struct{ Sum big.Int }{*big.NewInt(5)}),
	} {
		require.ErrorIs(t, err, outbox.ErrRefused)
		require.ErrorContains(t, err, "only unexported fields")
	}
	_, err := decodeAs[money](`{"cents": 5}`)
	require.ErrorContains(t, err, "only unexported fields")

	type tree struct {
		sync.Mutex
		At       time.Time
		Sum      *big.Int
		Empty    struct{}
		Children []*tree
		Private  money `json:"-"`
	}
	require.NoError(t, publishValue(t, &tree{}))
	require.NoError(t, publishValue(t, struct{}{}))
}

func FuzzValueComesOutOfEachEnvelopeAsItWouldDecodeAlone(f *testing.F) {
	for _, seed := range []string{`{"id": "a", "cents": 5}`, `{"cents": 0}`, `{"x": 1}`, inConnect, inCloudEvent, `"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, payload string) {
		got, err := decodeAs[credit](payload)
		if err != nil {
			return
		}
		plain, err := json.Marshal(got)
		require.NoError(t, err)
		for _, start := range []string{`{"schema": null, "payload": `, `{"specversion": "1.0", "id": "e", "type": "T", "data": `, `{"messageType": ["T"], "message": `} {
			decodes(t, got, start+string(plain)+"}")
		}
	})
}
