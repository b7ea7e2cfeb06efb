package app_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestMain(m *testing.M) {
	if topic := os.Getenv(victimVariable); topic != "" {
		runVictim(topic)
	}
	testenv.Main(m)
}

type step struct {
	Key string
	N   int
}

func stepsOn(topic, eventType string) outbox.Definition[step] {
	return outbox.Define(topic, eventType, outbox.KeyedBy("walk", func(s step) string { return s.Key }))
}

// rig is a migrated database with a table of effects, and a topic of steps.
type rig struct {
	*testing.T
	kafka *testenv.Broker
	cfg   config.Config
	db    *sql.DB
	steps outbox.Definition[step]
}

func newRig(t *testing.T) *rig { return newRigOn(t, testenv.Kafka(t), 1) }

func newRigOn(t *testing.T, k *testenv.Broker, partitions int) *rig {
	url := testenv.DatabaseURL(t)
	r := &rig{T: t, kafka: k, db: testenv.Open(t, url), steps: stepsOn(k.Topic(t, partitions), "Step"), cfg: config.Config{
		DatabaseURL: url, Logger: testenv.Logger(t), Kafka: config.Kafka{Brokers: k.Addrs},
		Handler: config.Handler{Retry: config.Retry{QuickDelay: time.Millisecond, Delay: 10 * time.Millisecond, MaxDelay: 50 * time.Millisecond, MaxAttempts: 100_000}},
	}}
	require.NoError(t, migrations.Up(t.Context(), r.db, r.cfg))
	testenv.Exec(t, r.db, `CREATE TABLE public.effects (seq serial, handler text, key text, n int)`)
	return r
}

// app returns a new instance of the service, with a pool of its own.
func (r *rig) app(options ...app.Option) *app.App {
	db, err := app.Open(r.cfg)
	require.NoError(r, err)
	r.Cleanup(func() { db.Close() })
	a, err := app.New(db, r.cfg, options...)
	require.NoError(r, err)
	return a
}

// run starts an instance with one handler.
func (r *rig) run(name string, parts ...app.HandlerOption) (stop func() error) {
	a := r.app()
	a.Handle(name, parts...)
	return testenv.Background(r, a.Run)
}

func record(handler string) func(context.Context, *app.Tx, step) error {
	return func(ctx context.Context, tx *app.Tx, s step) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO public.effects (handler, key, n) VALUES ($1, $2, $3)`, handler, s.Key, s.N)
		return err
	}
}

// recordThen is a route that has its effect, and then lets then decide.
func (r *rig) recordThen(handler string, then func(context.Context, step) error) app.HandlerOption {
	return app.On(r.steps, func(ctx context.Context, tx *app.Tx, s step) error {
		if err := record(handler)(ctx, tx, s); err != nil {
			return err
		}
		return then(ctx, s)
	})
}

// recordOf is a step as another service's Tailrace would send it.
func (r *rig) recordOf(key string, n int) *kgo.Record {
	payload, _ := json.Marshal(step{key, n})
	return &kgo.Record{Topic: r.steps.Topic(), Key: []byte(key), Value: payload, Headers: []kgo.RecordHeader{
		{Key: "_watermill_message_uuid", Value: fmt.Appendf(nil, "%s-%d", key, n)}, {Key: "ce_type", Value: []byte("Step")},
	}}
}

func (r *rig) produce(key string, numbers ...int) {
	r.Helper()
	records := make([]*kgo.Record, len(numbers))
	for i, n := range numbers {
		records[i] = r.recordOf(key, n)
	}
	r.kafka.Produce(r, records...)
}

func (r *rig) effects(handler, key string) []int64 {
	return testenv.Value[pq.Int64Array](r, r.db, `SELECT array_agg(n ORDER BY seq) FROM public.effects WHERE handler = $1 AND key = $2`, handler, key)
}

// applied waits for the last of numbers, and checks that the key had just those effects.
func (r *rig) applied(handler, key string, numbers ...int64) {
	r.Helper()
	testenv.Until(r, r.db, `SELECT count(*) > 0 FROM public.effects WHERE handler = $1 AND key = $2 AND n = $3`, handler, key, numbers[len(numbers)-1])
	require.Equal(r, numbers, r.effects(handler, key))
}

// inbox waits until n rows have a state.
func (r *rig) inbox(state string, n int) {
	r.Helper()
	testenv.Until(r, r.db, `SELECT count(*) = $2 FROM tailrace.inbox WHERE state = $1`, state, n)
}

// repair runs one of the store's changes for operators on a message, and counts what it changed.
func (r *rig) repair(change func(*store.Inbox, context.Context, store.Tx, int32, []string) ([]string, error), handler, id string) (changed int) {
	ctx, s := r.Context(), store.New(r.db, "tailrace")
	handlerID, err := s.Handlers.ID(ctx, handler)
	if err == nil {
		err = s.InTx(ctx, nil, func(tx store.Tx) error {
			ids, err := change(s.Inbox, ctx, tx, handlerID, []string{id})
			changed = len(ids)
			return err
		})
	}
	if err != nil {
		r.Error(err)
	}
	return changed
}

// eachWay runs a test for each way in which a handler can take its partition.
func eachWay(t *testing.T, test func(t *testing.T, way app.HandlerOption)) {
	t.Parallel()
	for name, way := range map[string]app.HandlerOption{
		"one at a time": app.Concurrency(1), "keys at once": app.Concurrency(4), "in batches": app.BatchSize(20),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, way)
		})
	}
}
