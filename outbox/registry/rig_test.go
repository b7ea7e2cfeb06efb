package registry_test

import (
	"encoding/binary"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	twavro "github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/schemas"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/outbox/registry"
	"github.com/tailrace-go/tailrace/outbox/registry/avro"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	secret   = "hunter2"
	placedV1 = `{"type": "record", "name": "Placed", "namespace": "shop", "fields": [{"name": "id", "type": "string"}, {"name": "cents", "type": "int"}]}`
	placedV2 = `{"type": "record", "name": "Placed", "namespace": "shop", "fields": [
		{"name": "currency", "type": "string", "default": "EUR"}, {"name": "cents", "type": "long"}, {"name": "id", "type": "string"}]}`
	cancelledV1 = `{"type": "record", "name": "shop.Cancelled", "fields": [{"name": "id", "type": "string"}]}`
)

type placed struct {
	ID       string `avro:"id" json:"id"`
	Cents    int64  `avro:"cents" json:"cents"`
	Currency string `avro:"currency" json:"currency,omitempty"`
}

func avroKind[T any](topic, eventType, schema string, options ...registry.Option) outbox.Definition[T] {
	return outbox.Define(topic, eventType, outbox.WithCodec(avro.Codec[T](schema, options...)))
}

// fake is a registry of one test's own.
type fake struct {
	*srfake.Registry
	t        testing.TB
	cfg      config.Config
	requests atomic.Int64
	fault    atomic.Pointer[http.HandlerFunc]
}

func newFake(t testing.TB, options ...srfake.Option) *fake {
	f := &fake{Registry: srfake.New(options...), t: t}
	t.Cleanup(f.Close)
	f.cfg.SchemaRegistry.URL = f.URL()
	f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		f.requests.Add(1)
		fault := f.fault.Load()
		if fault != nil {
			(*fault)(w, r)
		}
		return fault != nil
	})
	return f
}

func (f *fake) fail(with http.HandlerFunc) { f.fault.Store(&with) }
func (f *fake) recover()                   { f.fault.Store(nil) }

func answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) }
}

// add registers a schema as another producer would, and returns its records' prefix.
func (f *fake) add(subject string, format sr.SchemaType, text string, refs ...sr.SchemaReference) []byte {
	id, _, err := f.RegisterSchema(subject, sr.Schema{Type: format, Schema: text, References: refs})
	require.NoError(f.t, err)
	return prefixOf(id)
}

func prefixOf(id int) []byte { return binary.BigEndian.AppendUint32([]byte{0}, uint32(id))[:5:5] }

func (f *fake) avroRecord(subject, schema string, value map[string]any) []byte {
	body, err := twavro.MustParse(schema).Encode(value)
	require.NoError(f.t, err)
	return slices.Concat(f.add(subject, sr.TypeAvro, schema), body)
}

func (f *fake) register(kinds ...outbox.Kind) {
	require.NoError(f.t, registry.Register(f.t.Context(), f.cfg, kinds...))
}

// read decodes as a reader that has just started, however slowly the registry answers.
func read[T any](f *fake, kind outbox.Definition[T], payload []byte) (value T, err error) {
	require.NoError(f.t, registry.Connect(f.cfg, kind))
	testenv.Eventually(f.t, "the registry's answer", func() bool {
		value, err = kind.Decode(payload)
		return !schemas.IsUnavailable(err)
	})
	return value, err
}

// refusal is the error of publishing e, which is checked before any transaction is used.
func refusal(t *testing.T, cfg config.Config, e outbox.Event) error {
	out, err := outbox.New(cfg)
	require.NoError(t, err)
	err = out.Publish(t.Context(), struct{ outbox.Tx }{}, e)
	require.ErrorIs(t, err, outbox.ErrRefused)
	return err
}
