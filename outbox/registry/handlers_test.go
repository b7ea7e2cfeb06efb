package registry_test

import (
	"context"
	"database/sql"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/schemas"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/outbox/registry"
	"github.com/tailrace-go/tailrace/tailracetest"
)

// service reads one topic, and gives a message one attempt.
type service struct {
	*fake
	kafka *testenv.Broker
	db    *sql.DB
	topic string
}

func newService(t *testing.T) *service {
	s := &service{fake: newFake(t), kafka: testenv.Kafka(t)}
	s.cfg.DatabaseURL, s.cfg.Logger, s.cfg.Kafka.Brokers = testenv.DatabaseURL(t), testenv.Logger(t), s.kafka.Addrs
	s.cfg.Handler.Retry = config.Retry{MaxAttempts: 1}
	s.db, s.topic = testenv.Open(t, s.cfg.DatabaseURL), s.kafka.Topic(t, 1)
	require.NoError(t, migrations.Up(t.Context(), s.db, s.cfg))
	testenv.Exec(t, s.db, `CREATE TABLE effects (seq serial, what text)`)
	s.register()
	return s
}

func (s *service) app(routes ...app.HandlerOption) *app.App {
	a, err := app.New(s.db, s.cfg)
	require.NoError(s.t, err)
	a.Handle("h", routes...)
	return a
}

func (s *service) run(routes ...app.HandlerOption) (stop func() error) {
	return testenv.Background(s.t, s.app(routes...).Run)
}

func (s *service) on(eventType, schema string) app.HandlerOption {
	return app.On(avroKind[placed](s.topic, eventType, schema), func(ctx context.Context, tx *app.Tx, p placed) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO effects (what) VALUES ($1)`, eventType+" "+p.ID)
		return err
	})
}

func (s *service) produce(key string, payload []byte, headers ...kgo.RecordHeader) {
	s.kafka.Produce(s.t, &kgo.Record{Topic: s.topic, Key: []byte(key), Value: payload, Headers: headers})
}

func (s *service) placed(id string) []byte {
	return s.avroRecord("placed", placedV1, map[string]any{"id": id, "cents": 1})
}

func (s *service) applied(effects ...string) {
	s.t.Helper()
	testenv.Until(s.t, s.db, `SELECT count(*) >= $1 FROM effects`, len(effects))
	require.Equal(s.t, strings.Join(effects, ", "), testenv.Value[string](s.t, s.db, `SELECT string_agg(what, ', ' ORDER BY seq) FROM effects`))
}

func (s *service) admin() *admin.Admin {
	ops, err := admin.New(s.db, s.cfg)
	require.NoError(s.t, err)
	return ops
}

// blocks returns what status says keeps the handler from its messages.
func (s *service) blocks() (reasons string) {
	status, err := s.admin().Status(s.t.Context())
	require.NoError(s.t, err)
	for _, h := range status.Handlers {
		for _, b := range h.Blocks {
			reasons += b.Reason
		}
	}
	return reasons
}

// awaitRequests waits until the registry has been asked n more times.
func (s *service) awaitRequests(n int64) {
	n += s.requests.Load()
	testenv.Eventually(s.t, "more requests", func() bool { return s.requests.Load() >= n })
}

var typed = kgo.RecordHeader{Key: "ce_type", Value: []byte("Placed")}

func TestMessagesWaitOutAnOutageWithNoAttemptAndNoTransaction(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]http.HandlerFunc{
		"refused credentials": answer(http.StatusUnauthorized, ""),
		"silence":             func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newService(t)
			s.cfg.SchemaRegistry.Timeout = 500 * time.Millisecond
			s.produce("k", s.placed("1"), typed)
			s.produce("k", s.avroRecord("cancelled", cancelledV1, map[string]any{"id": "2"}))
			s.produce("k", s.placed("3"))
			s.fail(fault)
			var transactions atomic.Int64
			routes := []app.HandlerOption{s.on("Placed", placedV2), s.on("Cancelled", cancelledV1), app.Middleware(func(next message.HandlerFunc) message.HandlerFunc {
				return func(msg *message.Message) ([]*message.Message, error) { transactions.Add(1); return next(msg) }
			})}
			stop := s.run(routes...)
			testenv.Eventually(t, "the cause in the status", func() bool { return strings.Contains(s.blocks(), "the schema registry is unavailable") })
			require.NoError(t, stop())
			s.run(routes...)
			s.awaitRequests(4)
			require.Zero(t, transactions.Load())
			require.Zero(t, testenv.Value[int](t, s.db, `SELECT count(*) FROM tailrace.inbox`))

			s.recover()
			s.applied("Placed 1", "Cancelled 2", "Placed 3")
			testenv.Eventually(t, "a clear status", func() bool { return s.blocks() == "" })
			s.fail(fault)
			s.produce("k", s.placed("4"))
			s.applied("Placed 1", "Cancelled 2", "Placed 3", "Placed 4")
		})
	}
}

func TestReplayedMessageWaitsOutAnOutage(t *testing.T) {
	t.Parallel()
	for name, headers := range map[string][]kgo.RecordHeader{"with a type": {typed}, "with none": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newService(t)
			s.produce("k", append(prefixOf(77), 2, '1', 2), headers...)
			stop := s.run(s.on("Placed", placedV2), s.on("Cancelled", cancelledV1))
			testenv.Until(t, s.db, `SELECT count(*) = 1 FROM tailrace.inbox WHERE state = 'dead' AND errors::text LIKE '%no schema with the id 77%'`)
			require.NoError(t, stop())

			s.SeedSchema("placed", 1, 77, sr.Schema{Schema: placedV1})
			s.fail(answer(http.StatusServiceUnavailable, ""))
			_, err := s.admin().Replay(t.Context(), admin.Filter{Handler: "h"}, admin.Change{Actor: "test"})
			require.NoError(t, err)
			s.run(s.on("Placed", placedV2), s.on("Cancelled", cancelledV1))
			testenv.Eventually(t, "the cause in the status", func() bool { return strings.Contains(s.blocks(), "503") })
			s.awaitRequests(1)
			s.recover()
			s.applied("Placed 1")
		})
	}
}

func TestOwnRouterWaitsOutAnOutage(t *testing.T) {
	t.Parallel()
	s := newService(t)
	kind := avroKind[placed](s.topic, "Placed", placedV2)
	require.NoError(t, registry.Connect(s.cfg, kind))
	in, err := middleware.NewInbox(s.db, s.cfg, middleware.Handler{Name: "h"})
	require.NoError(t, err)
	s.fail(func(w http.ResponseWriter, _ *http.Request) {
		if w.WriteHeader(http.StatusBadGateway); s.requests.Load() == 2 {
			s.recover()
		}
	})
	_, err = in.PoisonQueue(in.Retry(in.Guard(in.Dedup(func(msg *message.Message) ([]*message.Message, error) {
		_, err := kind.Decode(msg.Payload)
		return nil, err
	}))))(message.NewMessage("m", s.placed("1")))
	require.NoError(t, err)
	require.Equal(t, "applied", testenv.Value[string](t, s.db, `SELECT state FROM tailrace.inbox`))
}

func TestRecordWithNoTypeGoesToTheRouteOfItsSchema(t *testing.T) {
	t.Parallel()
	s := newService(t)
	union := s.add("all", sr.TypeAvro, `["shop.Placed", "shop.Cancelled"]`, s.reference("shop.Placed", placedV1), s.reference("shop.Cancelled", cancelledV1))
	stored, _ := s.GetSchema("shop.Placed", 1)
	guid, err := new(sr.ConfluentHeader).AppendEncodeGUID(nil, stored.GUID, nil)
	require.NoError(t, err)
	s.produce("k", append(union, 2, 2, '1'))
	s.produce("k", append(union, 0, 2, '2', 2))
	s.produce("k", []byte{2, '3', 2}, kgo.RecordHeader{Key: "__value_schema_id", Value: guid})
	s.produce("other", s.avroRecord("other", strings.Replace(cancelledV1, "shop.", "bank.", 1), map[string]any{"id": "4"}))
	s.produce("gone", nil)
	s.produce("plain", []byte("{}"))
	call := app.OnCall(avroKind[placed](s.topic, "Cancelled", cancelledV1), func(ctx context.Context, _ string, p placed) ([]outbox.Event, error) {
		_, err := s.db.ExecContext(ctx, `INSERT INTO effects (what) VALUES ($1 || ' in a transaction: ' || $2::boolean)`, p.ID, middleware.Tx(ctx) != nil)
		return nil, err
	})
	stop := s.run(s.on("Placed", placedV2), call)
	s.applied("1 in a transaction: false", "Placed 2", "Placed 3")
	for _, cause := range []string{`names the type \\"bank.Cancelled\\", which no route has`, "it is a tombstone", "not in Confluent's wire format"} {
		testenv.Until(t, s.db, `SELECT count(*) = 1 FROM tailrace.inbox WHERE state = 'dead' AND errors::text ~ $1`, cause)
	}
	require.NoError(t, stop())

	_, err = s.admin().Replay(t.Context(), admin.Filter{Handler: "h"}, admin.Change{Actor: "test"})
	require.NoError(t, err)
	var rest atomic.Int64
	s.run(s.on("Placed", placedV2), call, app.OnMessage(s.topic, "", func(*message.Message) ([]*message.Message, error) { rest.Add(1); return nil, nil }))
	s.produce("k", s.placed("5"))
	testenv.Until(t, s.db, `SELECT count(*) = 7 FROM tailrace.inbox WHERE state = 'applied'`)
	require.EqualValues(t, 3, rest.Load())
}

func (s *service) reference(name, schema string) sr.SchemaReference {
	s.add(name, sr.TypeAvro, schema)
	return sr.SchemaReference{Name: name, Subject: name, Version: 1}
}

// Not parallel: it changes what the process knows of its start-up.
func TestRunRefusesAForgottenStartUpAndARouteThatCanReadNothing(t *testing.T) {
	s := newService(t)
	schemas.Started.Store(false)
	require.ErrorContains(t, s.app(s.on("Placed", placedV1)).Run(t.Context()), "before Run, call registry.Register")
	s.register()

	s.add(s.topic+"-value", sr.TypeAvro, placedV2)
	err := s.app(s.on("Placed", placedV1)).Run(t.Context())
	require.ErrorIs(t, err, registry.ErrIncompatible)
	require.ErrorContains(t, err, `handler "h": event Placed of topic `+s.topic+": the schema is incompatible with version 1 of subject")
	require.ErrorContains(t, err, "cents")

	// A reader that has only fallen behind starts.
	s.add(s.topic+"-value", sr.TypeAvro, strings.Replace(placedV2, `"long"`, `"string"`, 1))
	s.produce("k", s.placed("1"))
	s.run(s.on("Placed", placedV2))
	s.applied("Placed 1")

	s.cfg.SchemaRegistry.URL = ""
	require.ErrorIs(t, s.app(s.on("Placed", placedV2)).Run(t.Context()), schemas.ErrNoURL)
}

func TestTailracetestUsesTheRegistryOfTheDefinition(t *testing.T) {
	t.Parallel()
	kind := avroKind[placed]("orders", "Placed", placedV2)
	newFake(t).register(kind)
	env := tailracetest.New(t, config.Config{DatabaseURL: testenv.DatabaseURL(t)})
	var got []placed
	env.App.Handle("h", app.OnBatch(kind, func(_ context.Context, _ *app.Tx, batch []app.Received[placed]) error {
		for _, r := range batch {
			got = append(got, r.Value)
		}
		return nil
	}))
	env.Deliver(kind.New(placed{ID: "1"}), kind.New(placed{ID: "2"}))
	require.Equal(t, []placed{{ID: "1"}, {ID: "2"}}, got)
}

func TestEachFormatLinksOnlyItsOwnLibrary(t *testing.T) {
	t.Parallel()
	libraries := map[string]string{"./avro": "twmb/avro", "./protobuf": "protocompile", "./jsonschema": "santhosh-tekuri", "../../app": "tailrace/app\n"}
	for pkg, own := range libraries {
		linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", pkg).Output()
		require.NoError(t, err)
		for _, library := range libraries {
			require.Equal(t, library == own, strings.Contains(string(linked), library), "%s and %s", pkg, library)
		}
		require.False(t, slices.ContainsFunc([]string{"components/cqrs", "srfake"}, func(s string) bool { return strings.Contains(string(linked), s) }))
	}
}
