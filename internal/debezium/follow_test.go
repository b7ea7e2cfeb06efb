package debezium_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/debezium"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/sourcetest"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// rig plays the connector's part on the slot, so that these tests need no JVM.
type rig struct{ *sourcetest.Outbox }

func newRig(t *testing.T, databaseURL string) rig {
	r := rig{sourcetest.New(t, databaseURL, testenv.FakeKafka(t))}
	r.Config.Source = config.SourceDebezium
	r.Config.Forwarder.LeaseTTL = time.Hour // so that awaitPasses counts no renewals
	return r
}

// onOwnServer is for tests that hold a transaction open, which would keep every
// other test's slot from being made.
func onOwnServer(t *testing.T, settings map[string]string) rig {
	return newRig(t, testenv.Postgres(t, settings).URL("postgres"))
}

func (r rig) enable() error  { return debezium.Enable(r.Context(), r.Store(r.DB), r.Resolved()) }
func (r rig) disable() error { return debezium.Disable(r.Context(), r.Store(r.DB), r.Resolved()) }

// connect does what the connector does first.
func (r rig) connect() error {
	connector, err := debezium.NewConnector(r.Resolved())
	require.NoError(r, err)
	_, err = r.DB.Exec(connector.Config["database.initial.statements"])
	return err
}

// heartbeat returns a position past every commit so far.
func (r rig) heartbeat() (position string) {
	connector, err := debezium.NewConnector(r.Resolved())
	require.NoError(r, err)
	rows, err := r.DB.Query(connector.Config["heartbeat.action.query"])
	require.NoError(r, err)
	defer rows.Close()
	columns, _ := rows.Columns()
	require.True(r, rows.Next())
	require.NoError(r, rows.Scan([]any{&position, new(string)}[:len(columns)]...))
	return position
}

func (r rig) confirm(position string) {
	r.Helper()
	testenv.Until(r, r.DB, `SELECT end_lsn >= $2 FROM pg_replication_slot_advance($1, $2)`, r.Config.Debezium.Slot, position)
}

// read makes a commit, then takes and confirms the slot's stream up to it.
func (r rig) read() {
	testenv.Exec(r, r.DB, store.ConnectorHeartbeat)
	testenv.Exec(r, r.DB, `SELECT count(*) FROM pg_logical_slot_get_binary_changes($1, NULL, NULL,
		'proto_version', '1', 'publication_names', 'debezium_tailrace')`, r.Config.Debezium.Slot)
}

// readPastTheLastLook leaves the slot with no reader, and with a start that a new slot could have.
func (r rig) readPastTheLastLook() {
	r.Helper()
	testenv.Eventually(r, "the slot's start to move", func() bool {
		testenv.Exec(r, r.DB, `CHECKPOINT`)
		r.read()
		return testenv.Value[bool](r, r.DB, `SELECT restart_lsn > seen_lsn FROM pg_replication_slots JOIN tailrace.debezium ON slot = slot_name`)
	})
}

func (r rig) confirmUntilUnsent(n int) {
	r.Helper()
	testenv.Eventually(r, "confirmed events to be moved", func() bool {
		r.confirm(r.heartbeat())
		return r.Unsent() <= n
	})
}

// awaitPasses returns once the forwarder has tried several moves. Each locks the
// lease's row, which leaves its transaction's id there.
func (r rig) awaitPasses() {
	r.Helper()
	locked := `SELECT xmax::text FROM tailrace.lease`
	for range 4 {
		before := testenv.Value[string](r, r.DB, locked)
		testenv.Eventually(r, "the forwarder to try a move", func() bool { return testenv.Value[string](r, r.DB, locked) != before })
	}
}

func (r rig) slots() int {
	return testenv.Value[int](r, r.DB, `SELECT count(*) FROM pg_replication_slots WHERE database = current_database()`)
}

func TestEventsMoveOnlyOnceTheSlotHasConfirmedThem(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t))
	r.Config.Forwarder.BatchSize, r.Config.Forwarder.BatchBytes = 7, 10
	require.NoError(t, r.enable())
	before := r.heartbeat()
	r.Publish(r.DB, "a", 1, 50)
	r.confirm(before)
	r.Forward()
	r.AwaitTrouble("no connector reads slot")
	r.awaitPasses()
	require.Equal(t, 50, r.Unsent())

	r.confirmUntilUnsent(0)
	require.Equal(t, 50, testenv.Value[int](t, r.DB, `SELECT count(payload) FROM tailrace.events WHERE status = 'PUBLISHED'`))
	require.Empty(t, r.Kafka.ReadAll(t, r.Topic), "the sending is the connector's")
}

func TestALateCommitIsNotMovedWithTheNumbersAroundIt(t *testing.T) {
	t.Parallel()
	r := onOwnServer(t, map[string]string{"fsync": "off"})
	require.NoError(t, r.enable())
	r.Publish(r.DB, "a", 1, 1)
	late := r.Begin()
	r.Publish(late, "late", 1, 1)
	r.Publish(r.DB, "a", 2, 2)
	r.Forward()
	r.awaitPasses()

	beforeCommit := r.heartbeat()
	require.NoError(t, late.Commit())
	r.confirm(beforeCommit)
	testenv.Until(t, r.DB, `SELECT count(*) > 0 FROM tailrace.outbox_history`)
	require.Equal(t, "late", testenv.Value[string](t, r.DB, `SELECT string_agg(aggregate_id, ',') FROM tailrace.outbox_events`))
	r.awaitPasses()
	require.Equal(t, 1, r.Unsent())
	r.confirmUntilUnsent(0)
}

func TestHistoryOmitsPayloadsIfAskedTo(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t))
	r.Config.Retention.OmitPayloads = true
	require.NoError(t, r.enable())
	r.Publish(r.DB, "a", 1, 1)
	r.Forward()
	r.confirmUntilUnsent(0)
	require.True(t, testenv.Value[bool](t, r.DB, `SELECT erased AND payload IS NULL FROM tailrace.outbox_history`))
}

func TestEventsFromBeforeAConnectorsOwnSlotAreNotTakenForSent(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t))
	r.Publish(r.DB, "a", 1, 10)
	testenv.Exec(t, r.DB, `SELECT pg_create_logical_replication_slot($1, 'pgoutput')`, r.Config.Debezium.Slot)
	r.confirm(r.heartbeat())
	require.ErrorContains(t, r.connect(), `run "tailrace debezium enable"`)
	require.ErrorContains(t, r.enable(), "already has a slot")

	brokers := r.Config.Kafka.Brokers
	r.Config.Kafka.Brokers = nil
	stop := r.Forward()
	require.Contains(t, r.AwaitTrouble("Debezium is not enabled"), "events wait")
	require.NoError(t, stop())
	require.Equal(t, 10, r.Unsent())

	r.Config.Kafka.Brokers = brokers
	r.Forward()
	r.AwaitTrouble("polling meanwhile")
	r.RequireDelivered()
}

func TestALostSlotMeansPollingUntilANewOneIsEnabled(t *testing.T) {
	t.Parallel()
	for name, loss := range map[string]struct{ damage, repair string }{
		"the slot": {
			`SELECT pg_drop_replication_slot(current_database())`,
			`SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')`,
		},
		"the publication": {
			`ALTER PUBLICATION debezium_tailrace DROP TABLE tailrace.outbox_events`,
			`SELECT tailrace.create_publications()`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, testenv.DatabaseURL(t))
			require.NoError(t, r.enable())
			r.Publish(r.DB, "a", 1, 10)
			r.Forward()
			r.AwaitTrouble("no connector reads slot")

			testenv.Exec(t, r.DB, loss.damage)
			r.AwaitTrouble("was lost")
			r.RequireDelivered()
			testenv.Exec(t, r.DB, loss.repair)
			require.Error(t, r.connect(), "the stream has a gap")
			require.ErrorContains(t, r.enable(), "set TAILRACE_DEBEZIUM_SLOT to a new name")

			r.Config.Debezium.Slot += "_2"
			require.NoError(t, r.enable())
			require.NoError(t, r.connect())
			require.Equal(t, 1, r.slots())
			r.AwaitTrouble("no connector reads slot " + r.Config.Debezium.Slot)
			r.Publish(r.DB, "a", 11, 20)
			r.confirmUntilUnsent(0)
			require.Len(t, r.Kafka.ReadAll(t, r.Topic), 10, "the forwarder has stopped sending")
		})
	}
}

func TestFixingThePublicationDoesNotHideItsGap(t *testing.T) {
	t.Parallel()
	const alter, outbox = `ALTER PUBLICATION debezium_tailrace `, ` TABLE tailrace.outbox_events`
	for name, gap := range map[string]struct{ damage, repair string }{
		"by a migration":   {alter + `DROP` + outbox, `SELECT tailrace.create_publications()`},
		"made again":       {`DROP PUBLICATION debezium_tailrace`, `CREATE PUBLICATION debezium_tailrace FOR` + outbox},
		"table put back":   {alter + `DROP` + outbox, alter + `ADD` + outbox},
		"inserts put back": {alter + `SET (publish = '')`, alter + `SET (publish = 'insert')`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, testenv.DatabaseURL(t))
			require.NoError(t, r.enable())
			testenv.Exec(t, r.DB, gap.damage)
			r.Publish(r.DB, "a", 1, 10)
			testenv.Exec(t, r.DB, gap.repair)
			r.confirm(r.heartbeat())
			require.Error(t, r.connect())
			r.Forward()
			r.RequireDelivered()
		})
	}
}

func TestMakingTheSlotAgainDoesNotHideItsGap(t *testing.T) {
	t.Parallel()
	for name, around := range map[string]struct{ before, after func(rig) }{
		"advanced": {func(rig) {}, func(r rig) { r.confirm(r.heartbeat()) }},
		"read":     {func(rig) {}, rig.read},
		"after its connector read on": {
			func(r rig) { require.NoError(r, r.connect()); r.readPastTheLastLook() },
			func(r rig) { r.confirm(r.heartbeat()) },
		},
		"read less than its connector had": {func(r rig) { require.NoError(r, r.connect()) }, rig.read},
		"read more than a count that was reset": {
			func(r rig) {
				testenv.Exec(r, r.DB, `SELECT pg_stat_reset_replication_slot(current_database())`)
				testenv.Until(r, r.DB, `SELECT total_txns = 0 FROM pg_stat_replication_slots`)
				require.NoError(r, r.connect())
			},
			rig.read,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := onOwnServer(t, map[string]string{"fsync": "off"})
			require.NoError(t, r.enable())
			around.before(r)
			r.Publish(r.DB, "a", 1, 10)
			testenv.Exec(t, r.DB, `SELECT pg_drop_replication_slot(current_database())`)
			testenv.Exec(t, r.DB, `SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')`)
			around.after(r)
			require.Error(t, r.connect())
			r.Forward()
			r.AwaitTrouble("was lost")
			r.RequireDelivered()
		})
	}
}

func TestASlotThatItsConnectorMovedJustBeforeItLeftIsStillTheSame(t *testing.T) {
	t.Parallel()
	r := onOwnServer(t, map[string]string{"fsync": "off"})
	require.NoError(t, r.enable())
	for range 3 {
		require.NoError(t, r.connect())
		r.readPastTheLastLook()
	}
	r.Forward()
	r.AwaitTrouble("no connector reads slot")
}

func TestASlotThatMovesWhileNoForwarderRunsIsStillTheSame(t *testing.T) {
	t.Parallel()
	r := onOwnServer(t, map[string]string{"fsync": "off"})
	require.NoError(t, r.enable())
	enabled := r.heartbeat()
	testenv.Eventually(t, "the slot's start to move", func() bool {
		testenv.Exec(t, r.DB, `CHECKPOINT`)
		r.confirm(r.heartbeat())
		return testenv.Value[bool](t, r.DB, `SELECT restart_lsn > $1 FROM tailrace.debezium_slot`, enabled)
	})
	require.NoError(t, r.connect())
}

func TestAnEventInTheSlotsStreamCannotBeDiscarded(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t))
	require.NoError(t, r.enable())
	r.Publish(r.DB, "a", 1, 1)
	testenv.FailEvents(t, r.DB, `true`)

	_, err := r.discardAll()
	require.ErrorIs(t, err, admin.ErrInvalid)
	require.ErrorContains(t, err, "tailrace debezium disable")
	require.Equal(t, 1, r.Unsent())

	require.NoError(t, r.disable())
	result, err := r.discardAll()
	require.NoError(t, err)
	require.Equal(t, 1, result.Changed)
}

func (r rig) discardAll() (admin.Result, error) {
	ops, err := admin.New(r.DB, r.Config)
	require.NoError(r, err)
	return ops.Discard(r.Context(), admin.Filter{All: true}, admin.Change{Actor: "on-call", Reason: "not wanted"})
}

func TestUpkeepIsNotTakenForAGap(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t))
	require.NoError(t, r.enable())
	testenv.Exec(t, r.DB, `SELECT tailrace.create_publications()`)
	testenv.Exec(t, r.DB, `VACUUM (FULL, FREEZE) pg_publication, pg_publication_rel, tailrace.outbox_events`)
	require.NoError(t, r.connect())
}

func TestSchemasThatShareAPublicationLeaveEachOthersStreamWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t))
	migrate := func(schema string) config.Config {
		cfg := r.Config
		cfg.Schema = strings.Repeat("s", 60) + schema
		require.NoError(t, migrations.Up(t.Context(), r.DB, cfg))
		return cfg
	}
	r.Config = migrate("_a")
	require.NoError(t, r.enable())
	migrate("_b")
	require.NoError(t, r.connect())
}

func TestDisablingLeavesUnconfirmedEventsToTheForwarder(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t))
	require.NoError(t, r.enable())
	r.Forward()
	r.Publish(r.DB, "a", 1, 10)
	r.AwaitTrouble("no connector reads slot")

	require.NoError(t, r.disable())
	require.NoError(t, r.disable(), "a second time")
	require.Zero(t, r.slots())
	require.Error(t, r.connect())
	r.RequireDelivered()
	require.NoError(t, r.enable())
}
