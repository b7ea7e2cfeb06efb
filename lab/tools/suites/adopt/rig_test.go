package adopt

import (
	"context"
	"database/sql"
	"encoding/json"
	"testing"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const (
	springTable = `CREATE TABLE outbox (id bigserial PRIMARY KEY, aggregate_type text, aggregate_id text, event_type text, payload jsonb,
		status varchar(20) NOT NULL DEFAULT 'INIT', created_at timestamp NOT NULL DEFAULT now(), published_at timestamp)`
	prismaTable = `CREATE TABLE "Outbox" (id text PRIMARY KEY, "eventType" text NOT NULL, payload jsonb NOT NULL,
		"processedAt" timestamp(3), "createdAt" timestamp(3) NOT NULL DEFAULT (now() AT TIME ZONE 'UTC'))`
	debeziumTable = `CREATE TABLE outboxevent (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), aggregatetype varchar(255), aggregateid varchar(255),
		type varchar(255), payload jsonb)`

	// springRows writes the steps $2 to $3 of key $1.
	springRows = `INSERT INTO outbox (aggregate_type, aggregate_id, event_type, payload)
		SELECT 'orders', $1, 'Step', jsonb_build_object('n', n) FROM generate_series($2::integer, $3::integer) n`
)

// rig is a migrated database with an outbox table of another library.
type rig struct {
	*admin.Admin
	t     *testing.T
	ctx   context.Context
	cfg   config.Config
	db    *sql.DB
	kafka *testenv.Broker
}

func newRig(t *testing.T, tables ...string) *rig {
	t.Parallel()
	return rigOn(t, testenv.DatabaseURL(t), tables...)
}

func rigOn(t *testing.T, url string, tables ...string) *rig {
	r := &rig{t: t, ctx: t.Context(), db: testenv.Open(t, url), cfg: config.Config{DatabaseURL: url, Service: "shop", Logger: testenv.Logger(t)}}
	require.NoError(t, migrations.Up(r.ctx, r.db, r.cfg))
	for _, table := range tables {
		r.exec(table)
	}
	var err error
	r.Admin, err = admin.New(r.db, r.cfg)
	require.NoError(t, err)
	return r
}

func (r *rig) withKafka(topics ...string) *rig {
	r.kafka = testenv.FakeKafka(r.t)
	r.cfg.Kafka.Brokers = r.kafka.Addrs
	for _, topic := range topics {
		r.kafka.CreateTopic(r.t, topic, 1)
	}
	return r
}

// serve runs a service that forwards, with the handlers that wire adds.
func (r *rig) serve(wire ...func(*app.App)) (stop func() error) {
	a, err := app.New(r.db, r.cfg)
	require.NoError(r.t, err)
	for _, add := range wire {
		add(a)
	}
	return testenv.Background(r.t, a.Run)
}

func (r *rig) exec(query string, args ...any) {
	r.t.Helper()
	testenv.Exec(r.t, r.db, query, args...)
}

func (r *rig) value(query string, args ...any) string {
	r.t.Helper()
	return testenv.Value[sql.NullString](r.t, r.db, query, args...).String
}

func (r *rig) column(query string, args ...any) []string {
	r.t.Helper()
	return testenv.Value[pq.StringArray](r.t, r.db, `SELECT ARRAY(`+query+`)::text[]`, args...)
}

func (r *rig) begin(level sql.IsolationLevel) *sql.Tx {
	tx, err := r.db.BeginTx(context.Background(), &sql.TxOptions{Isolation: level})
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

const blocksAny = `SELECT count(*) > 0 FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))`

func (r *rig) awaitBlockedBy(tx *sql.Tx) {
	var pid int
	require.NoError(r.t, tx.QueryRow(`SELECT pg_backend_pid()`).Scan(&pid))
	testenv.Until(r.t, r.db, blocksAny, pid)
}

func options(m admin.Mapping) admin.AdoptOptions {
	return admin.AdoptOptions{Change: admin.Change{Actor: "on-call"}, Mapping: m}
}

func (r *rig) adopt(table string, m admin.Mapping) admin.Adoption {
	r.t.Helper()
	result, err := r.Adopt(r.ctx, table, options(m))
	require.NoError(r.t, err)
	return result
}

func (r *rig) undo(table string) admin.Adoption {
	r.t.Helper()
	result, err := r.Unadopt(r.ctx, table, options(admin.Mapping{}))
	require.NoError(r.t, err)
	return result
}

// adoptUntilItWaits starts an adoption that something blocks. finish waits for its end.
func (r *rig) adoptUntilItWaits(table string) (reason string, finish func()) {
	how, reasons, done := options(admin.Mapping{}), make(chan string, 1000), make(chan error, 1)
	how.Waiting = func(reason string) { reasons <- reason }
	go func() {
		_, err := r.Adopt(r.ctx, table, how)
		done <- err
	}()
	select {
	case reason = <-reasons:
	case err := <-done:
		require.FailNow(r.t, "the adoption did not wait", "%v", err)
	}
	return reason, func() { require.NoError(r.t, <-done) }
}

// install runs the printed SQL, which takes nothing over yet.
func (r *rig) install(table string) {
	how := options(admin.Mapping{})
	how.DryRun = true
	preview, err := r.Adopt(r.ctx, table, how)
	require.NoError(r.t, err)
	r.exec(preview.SQL)
}

// steps lists the n of each event in Tailrace's outbox, in the order of sending.
func (r *rig) steps() []string {
	return r.column(`SELECT convert_from(payload, 'UTF8')::json ->> 'n' FROM tailrace.outbox_events ORDER BY seq`)
}

func (r *rig) upTo(n int) []string { return r.column(`SELECT generate_series(1, $1::integer)`, n) }

func stepOf(t *testing.T, payload []byte) int {
	var body struct{ N int }
	require.NoError(t, json.Unmarshal(payload, &body))
	return body.N
}

func headersOf(record *kgo.Record) map[string]string {
	headers := map[string]string{}
	for _, h := range record.Headers {
		headers[h.Key] = string(h.Value)
	}
	return headers
}
