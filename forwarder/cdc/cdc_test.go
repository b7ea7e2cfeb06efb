package cdc_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder"
	"github.com/tailrace-go/tailrace/forwarder/cdc"
	"github.com/tailrace-go/tailrace/lab/sourcetest"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const ownSlots = ` FROM pg_replication_slots WHERE database = current_database()`

const allHeard = `SELECT bool_and(coalesce((SELECT write_lsn >= $1 FROM pg_stat_replication WHERE pid = active_pid), false))` + ownSlots

type rig struct{ *sourcetest.Outbox }

// newRig gives the lease a long life, because each renewal also wakes the reader.
func newRig(t testing.TB, databaseURL string, k *testenv.Broker) rig {
	o := sourcetest.New(t, databaseURL, k)
	o.Config.Source, o.Config.Forwarder.LeaseTTL, o.Config.CDC.Timeout = config.SourceCDC, time.Hour, time.Minute
	return rig{o}
}

// onOwnServer is for tests that reconfigure the server, or that hold a transaction
// open, which would keep every other test's slot from being made.
func onOwnServer(t *testing.T, settings map[string]string) rig {
	return newRig(t, testenv.Postgres(t, settings).URL("postgres"), testenv.FakeKafka(t))
}

func (r rig) watcher() forwarder.Watcher {
	w, err := cdc.New(r.Config)
	require.NoError(r, err)
	return w
}

func (r rig) forward(options ...forwarder.Option) (stop func() error) {
	return r.Forward(append(options, forwarder.WithWatcher(r.watcher()))...)
}

// listen runs a watcher alone, and counts the commits that it tells of.
func (r rig) listen() *atomic.Int64 {
	var started atomic.Bool
	var commits atomic.Int64
	w := r.watcher()
	testenv.Background(r, func(ctx context.Context) error {
		if err := w.Watch(ctx, func() { started.Store(true) }, func() { commits.Add(1) }); ctx.Err() == nil {
			return err
		}
		return nil
	})
	testenv.Eventually(r, "the stream to start", started.Load)
	return &commits
}

// awaitStream returns once the forwarder has a stream, and reports no trouble.
func (r rig) awaitStream() {
	r.Helper()
	testenv.Until(r, r.DB, `SELECT bool_or(active_pid IN (SELECT pid FROM pg_stat_replication WHERE reply_time IS NOT NULL))`+ownSlots)
	r.AwaitTrouble("")
}

// awaitConfirmed returns once every stream has heard all that is in the log now.
func (r rig) awaitConfirmed() {
	r.Helper()
	testenv.Until(r, r.DB, allHeard, testenv.Value[string](r, r.DB, `SELECT pg_current_wal_flush_lsn()`))
}

func TestTheWatcherTellsOfEachCommitToItsOwnOutboxAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t), testenv.FakeKafka(t))
	neighbour := rig{new(*r.Outbox)}
	neighbour.Config.Schema = "neighbour"
	require.NoError(t, migrations.Up(t.Context(), r.DB, neighbour.Config))
	commits, neighbours := r.listen(), neighbour.listen()

	r.Publish(r.DB, "a", 1, 100)
	r.Publish(r.DB, "a", 101, 101)
	undone := r.Begin()
	r.Publish(undone, "a", 102, 102)
	require.NoError(t, undone.Rollback())
	testenv.Exec(t, r.DB, `SELECT neighbour.publish('t', NULL, NULL, NULL, '1')`)
	testenv.Exec(t, r.DB, `UPDATE tailrace.outbox_events SET attempts = 1; DELETE FROM tailrace.outbox_events`)
	r.awaitConfirmed()

	require.EqualValues(t, 2, commits.Load())
	require.EqualValues(t, 1, neighbours.Load())
}

func TestPayloadsStayOffTheStreamWhereTheServerAllows(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t), testenv.FakeKafka(t))
	testenv.Exec(t, r.DB, `SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')`)
	testenv.Exec(t, r.DB, `SELECT tailrace.publish('t', NULL, NULL, NULL, '"the secret"')`)

	shipped := testenv.Value[bool](t, r.DB, `SELECT bool_or(position('the secret' IN data) > 0) FROM pg_logical_slot_peek_binary_changes(
		current_database(), NULL, NULL, 'proto_version', '1', 'publication_names', 'cdc_tailrace', 'binary', 'true')`)
	require.Equal(t, testenv.Value[bool](t, r.DB, `SELECT current_setting('server_version_num')::integer < 150000`), shipped)
}

func TestOnlyTheActiveForwarderHasASlotAndLeavesNone(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t), testenv.FakeKafka(t))
	stopFirst := r.forward()
	r.awaitStream()
	stopSecond := r.forward()
	r.Publish(r.DB, "a", 1, 10)
	r.RequireDelivered()
	require.True(t, testenv.Value[bool](t, r.DB, `SELECT count(*) = 1 AND bool_and(temporary)`+ownSlots))
	first := testenv.Value[string](t, r.DB, `SELECT slot_name`+ownSlots)

	require.NoError(t, stopFirst())
	testenv.Until(t, r.DB, `SELECT count(*) = 1 AND min(slot_name) <> $1`+ownSlots, first)
	require.NoError(t, stopSecond())
	testenv.Until(t, r.DB, `SELECT count(*) = 0`+ownSlots)
}

// readCounter is a pgx tracer that counts the reader's looks at the outbox.
type readCounter struct{ atomic.Int64 }

func (c *readCounter) TraceQueryStart(ctx context.Context, _ *pgx.Conn, query pgx.TraceQueryStartData) context.Context {
	if strings.Contains(query.SQL, "outbox_view") {
		c.Add(1)
	}
	return ctx
}

func (*readCounter) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

func TestAnIdleOutboxIsNotPolled(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t), testenv.FakeKafka(t))
	driver, err := pgx.ParseConfig(r.Config.DatabaseURL)
	require.NoError(t, err)
	reads := &readCounter{}
	driver.Tracer = reads
	db := stdlib.OpenDB(*driver)
	t.Cleanup(func() { db.Close() })
	r.ForwardOn(db, forwarder.WithWatcher(r.watcher()))
	r.awaitStream()

	// Each of these takes a round of the stream, which is time for a hundred polls.
	before := reads.Load()
	for range 2 {
		testenv.Exec(t, r.DB, `SELECT pg_logical_emit_message(true, 'other', '')`)
		r.awaitConfirmed()
	}
	require.LessOrEqual(t, reads.Load()-before, int64(3))

	r.Publish(r.DB, "a", 1, 1)
	r.RequireDelivered()
	require.Greater(t, reads.Load(), before)
}

func TestTheStreamCanGoAroundAPooler(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t), testenv.FakeKafka(t))
	r.Config.CDC.DatabaseURL = " " + r.Config.DatabaseURL + "&binary_parameters=yes\r\n"
	r.Config.DatabaseURL = testenv.PgBouncer(t, r.Config.DatabaseURL)
	r.forward()
	r.awaitStream()
	r.Publish(r.DB, "a", 1, 10)
	r.RequireDelivered()
}
