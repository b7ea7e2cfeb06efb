package registry_test

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/schemas"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/outbox/registry"
)

func TestPublishingNeverAsksTheRegistry(t *testing.T) {
	t.Parallel()
	f, kind := newFake(t), avroKind[placed]("orders", "Placed", placedV1)
	require.ErrorContains(t, refusal(t, f.cfg, kind.New(placed{})), "Placed does not encode: its schema has no id yet: pass its definition to registry.Register")
	require.Zero(t, f.requests.Load())

	f.register(kind)
	stored, found := f.GetSchema("orders-value", 1)
	require.True(t, found)
	before := f.requests.Load()
	require.Equal(t, append(prefixOf(stored.ID), 2, 'a', 6), kind.New(placed{ID: "a", Cents: 3}).Payload)
	require.Equal(t, before, f.requests.Load())

	require.ErrorContains(t, refusal(t, newFake(t).cfg, kind.New(placed{})), "registered in another registry")
}

func TestStartUpNamesEachIncompatibleSchema(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		refused := r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/versions")
		if refused {
			http.Error(w, `{"error_code": 409, "message": "READER_FIELD_MISSING_DEFAULT_VALUE: cents"}`, http.StatusConflict)
		}
		return refused
	})
	err := registry.Register(t.Context(), f.cfg, avroKind[placed]("orders", "Placed", placedV1), avroKind[placed]("refunds", "Cancelled", cancelledV1))
	require.ErrorIs(t, err, registry.ErrIncompatible)
	require.ErrorContains(t, err, "event Placed of topic orders: the schema is incompatible with subject orders-value: it answered 409 Conflict: READER_FIELD_MISSING")
	require.ErrorContains(t, err, "event Cancelled of topic refunds")
}

func TestStartUpRefusesAMistakeBeforeItWritesToTheRegistry(t *testing.T) {
	t.Parallel()
	f, sound := newFake(t), avroKind[placed]("orders", "Placed", placedV1)
	for want, kind := range map[string]outbox.Kind{
		"it would be a version of Placed, under subject orders-value": avroKind[placed]("orders", "Bad", cancelledV1),
		"its Avro schema is not valid":                                avroKind[placed]("other", "Bad", `{"type": "recrod"}`),
		"struct { ID string } does not fit its Avro schema":           avroKind[struct{ ID string }]("other", "Bad", cancelledV1),
		"its subject is empty":                                        avroKind[string]("other", "Bad", `"string"`, registry.RecordName()),
		"it has no registry's codec":                                  outbox.Define[placed]("other", "Bad"),
	} {
		require.ErrorContains(t, registry.Register(t.Context(), f.cfg, sound, kind), "event Bad of topic "+kind.Topic()+": "+want)
	}
	require.Zero(t, f.requests.Load())
	require.ErrorIs(t, registry.Register(t.Context(), config.Config{}, sound), schemas.ErrNoURL)
}

func TestSubjectsAreNamedAsConfluentNamesThem(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	for subject, option := range map[string]registry.Option{
		"orders-shop.Placed": registry.TopicRecordName(), "shop.Placed": registry.RecordName(), "a/b c": registry.Subject("a/b c"),
	} {
		f.register(avroKind[placed]("orders", "Placed", placedV1, option))
		require.True(t, f.SubjectExists(subject), subject)
	}
}

func TestReadOnlyStartUpTakesOnlyASchemaThatIsThere(t *testing.T) {
	t.Parallel()
	f, kind := newFake(t), avroKind[placed]("orders", "Placed", placedV1)
	f.cfg.SchemaRegistry.ReadOnly = true
	require.ErrorContains(t, registry.Register(t.Context(), f.cfg, kind), "subject orders-value does not have this schema")
	require.False(t, f.SubjectExists("orders-value"))
	prefix := f.add("orders-value", sr.TypeAvro, placedV1)
	f.register(kind)
	require.Equal(t, prefix, kind.New(placed{}).Payload[:5])
}

func TestCredentialsAndCertificatesReachTheRegistryAndNoError(t *testing.T) {
	t.Parallel()
	f := newFake(t, srfake.WithAuth("Basic "+base64.StdEncoding.EncodeToString([]byte("key:"+secret))))
	authority := testenv.Authority(t)
	client, server := authority.Issue(t, "shop"), httptest.NewUnstartedServer(f.Handler())
	server.TLS = &tls.Config{Certificates: []tls.Certificate{authority.Issue(t, "127.0.0.1").TLS}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: authority.Pool()}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	register := func(change func(*config.SchemaRegistry)) error {
		r := config.SchemaRegistry{URL: server.URL, Username: "key", Password: secret, CAFile: authority.CertFile, CertFile: client.CertFile, KeyFile: client.KeyFile}
		change(&r)
		err := registry.Register(t.Context(), config.Config{SchemaRegistry: r}, avroKind[placed]("orders", "Placed", placedV1))
		require.NotContains(t, fmt.Sprint(err), secret)
		return err
	}
	inURL := func(r *config.SchemaRegistry) {
		r.URL, r.Username, r.Password = strings.Replace(r.URL, "://", "://key:"+secret+"@", 1), "", ""
	}
	require.NoError(t, register(func(*config.SchemaRegistry) {}))
	require.NoError(t, register(inURL))
	require.NoError(t, register(func(r *config.SchemaRegistry) {
		r.URL = " " + strings.Replace(f.URL(), "http", "HTTPS", 1) + " , " + r.URL + "/"
	}), "by the second node")
	require.ErrorContains(t, register(func(r *config.SchemaRegistry) { r.Password += "x" }), "check TAILRACE_SCHEMA_REGISTRY_USERNAME")
	require.ErrorContains(t, register(func(r *config.SchemaRegistry) { inURL(r); r.CAFile = "" }), "TAILRACE_SCHEMA_REGISTRY_CA_FILE")
	require.ErrorContains(t, register(func(r *config.SchemaRegistry) { r.KeyFile = secret }), "TAILRACE_SCHEMA_REGISTRY_KEY_FILE (Config.SchemaRegistry.KeyFile) cannot be read")
	require.ErrorContains(t, register(func(r *config.SchemaRegistry) { r.URL = "key:" + secret + "@registry" }), "write it as https://")
	require.Error(t, register(func(r *config.SchemaRegistry) { r.CertFile, r.KeyFile = "", "" }))
}

func TestOnlyTheRegistrysOwnWordMakesAnIDUnknown(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]http.HandlerFunc{
		"a proxy's 404": answer(http.StatusNotFound, "<html>"+secret),
		"a wrong path":  answer(http.StatusNotFound, `{"error_code": 404, "message": "HTTP 404 Not Found"}`),
		"401":           answer(http.StatusUnauthorized, `{"error_code": 401, "message": "`+secret+`"}`),
		"403":           answer(http.StatusForbidden, `{"error_code": 40301}`),
		"429":           answer(http.StatusTooManyRequests, ""),
		"500":           answer(http.StatusInternalServerError, `{"error_code": 50001, "message": "store"}`),
		"a login page":  answer(http.StatusOK, "<html>"),
		"no schema":     answer(http.StatusOK, "{}"),
		"a redirect":    func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) },
		"a reset":       func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		f := newFake(t)
		f.fail(fault)
		err := f.open(t).Fetch(t.Context(), schemas.Record{Payload: prefixOf(1)})
		require.True(t, schemas.IsUnavailable(err), "%s: %v", name, err)
		require.NotContains(t, err.Error(), secret)
	}
}

func TestNodeThatLagsDoesNotMakeAnIDUnknown(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	record := f.avroRecord("orders-value", placedV1, map[string]any{"id": "a", "cents": 1})
	f.fail(func(w http.ResponseWriter, r *http.Request) {
		f.recover()
		answer(http.StatusNotFound, `{"error_code": 40403}`)(w, r)
	})
	_, err := read(f, avroKind[placed]("orders", "Placed", placedV1), record)
	require.NoError(t, err)
}

func TestNodeThatLagsDoesNotMakeAReferenceUnknown(t *testing.T) {
	t.Parallel()
	f := newFake(t)
	body := f.avroRecord("placed", placedV1, map[string]any{"id": "a", "cents": 1})[5:]
	prefix := f.add("orders-value", sr.TypeAvro, `["shop.Placed"]`, sr.SchemaReference{Name: "shop.Placed", Subject: "placed", Version: 1})
	var lagged atomic.Bool
	f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		lags := strings.HasPrefix(r.URL.Path, "/subjects/placed/") && !lagged.Swap(true)
		if lags {
			answer(http.StatusNotFound, `{"error_code": 40402}`)(w, r)
		}
		return lags
	})
	_, err := read(f, avroKind[placed]("orders", "Placed", placedV1), slices.Concat(prefix, []byte{0}, body))
	require.NoError(t, err)
	require.True(t, lagged.Load())
}
