package debezium_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/debezium"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// enabling starts Enable, and returns once it has counted the earlier events and
// gone on waiting. The function cancels it, and returns its error.
func (r rig) enabling() (cancel func() error) {
	db := testenv.Open(r, r.Config.DatabaseURL+"&application_name=enable")
	cancel = testenv.Background(r, func(ctx context.Context) error { return debezium.Enable(ctx, r.Store(db), r.Resolved()) })
	testenv.Until(r, r.DB, `SELECT total_txns >= 100 FROM pg_stat_replication_slots WHERE slot_name = $1`, r.Config.Debezium.Slot)
	const session = ` FROM pg_stat_activity WHERE application_name = 'enable' AND datname = current_database()`
	for range 20 {
		testenv.Until(r, r.DB, `SELECT max(query_start) > $1`+session, testenv.Value[string](r, r.DB, `SELECT now()`))
	}
	return cancel
}

func TestTheConnectorIsAdmittedOnlyOnceEarlierEventsAreSent(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t))
	r.Publish(r.DB, "a", 1, 10)

	cancel := r.enabling()
	require.Error(t, r.connect())
	require.ErrorContains(t, cancel(), "10 unsent events precede the slot")
	require.Zero(t, r.slots())

	r.enabling()
	r.Forward()
	testenv.Eventually(t, "the connector to be admitted", func() bool { return r.connect() == nil })
	require.Zero(t, r.Unsent())
	r.RequireDelivered()
	require.NoError(t, r.enable(), "a second time")

	r.Config.Debezium.Slot += "_other"
	require.Error(t, r.connect())
	require.ErrorContains(t, r.enable(), "tailrace debezium disable")
}

func TestAFailedEventStopsTheHandOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t))
	r.Publish(r.DB, "a", 1, 1)
	testenv.FailEvents(t, r.DB, `true`)
	require.ErrorContains(t, r.enable(), "replay or discard")
	require.Zero(t, r.slots())
}

func TestAGapInThePublicationStopsTheHandOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t))
	r.Publish(r.DB, "a", 1, 1)
	enabled := make(chan error, 1)
	go func() { enabled <- r.enable() }()
	testenv.Eventually(t, "the slot to be begun", func() bool { return r.slots() == 1 })
	testenv.Exec(t, r.DB, `DROP PUBLICATION debezium_tailrace`)
	testenv.Exec(t, r.DB, `SELECT tailrace.create_publications()`)
	r.Forward()
	require.ErrorContains(t, <-enabled, "was changed")
	require.Zero(t, r.slots())
	require.NoError(t, r.enable())
}

func TestADiscardStopsTheHandOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t))
	r.Publish(r.DB, "earlier", 1, 1)
	enabled := r.enabling()
	r.Publish(r.DB, "in the stream", 1, 1)
	testenv.FailEvents(t, r.DB, `aggregate_id = 'in the stream'`)
	_, err := r.discardAll()
	require.NoError(t, err)

	r.Forward()
	testenv.Eventually(t, "the hand-over to end", func() bool { return r.slots() == 0 || r.connect() == nil })
	require.ErrorContains(t, enabled(), "discarded")
}

func TestASlotsNameIsNotUsedAgainWhereOldOffsetsCouldLieAhead(t *testing.T) {
	t.Parallel()
	for name, event := range map[string]string{
		"it was lost":                     `SELECT pg_drop_replication_slot(current_database())`,
		"its server's log was further on": `UPDATE tailrace.debezium SET seen_lsn = 'FFFF/0'`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, testenv.DatabaseURL(t))
			require.NoError(t, r.enable())
			testenv.Exec(t, r.DB, event)
			require.NoError(t, r.disable())
			require.ErrorContains(t, r.enable(), "set TAILRACE_DEBEZIUM_SLOT to a new name")
			r.Config.Debezium.Slot += "_2"
			require.NoError(t, r.enable())
		})
	}
}

func TestEnablingNamesWhatIsWrongWithTheSetUp(t *testing.T) {
	t.Parallel()
	r := onOwnServer(t, map[string]string{"max_replication_slots": "1", "synchronous_commit": "local", "fsync": "off"})

	open := r.Begin()
	r.Publish(open, "a", 1, 1)
	cancel := testenv.Background(t, func(ctx context.Context) error { return debezium.Enable(ctx, r.Store(r.DB), r.Resolved()) })
	testenv.Eventually(t, "the slot to be begun", func() bool { return r.slots() == 1 })
	require.ErrorContains(t, cancel(), "open transaction")
	testenv.Eventually(t, "the slot to go", func() bool { return r.slots() == 0 })
	require.NoError(t, open.Rollback())

	testenv.Exec(t, r.DB, `CREATE ROLE plain LOGIN IN ROLE pg_read_all_data`)
	plain := testenv.Open(t, strings.Replace(r.Config.DatabaseURL, "//postgres@", "//plain@", 1))
	require.ErrorContains(t, debezium.Enable(t.Context(), r.Store(plain), r.Resolved()), `ALTER ROLE "plain" REPLICATION`)

	setStandbys := func(names string) {
		testenv.Exec(t, r.DB, `ALTER SYSTEM SET synchronous_standby_names = '`+names+`'`)
		testenv.Exec(t, r.DB, `SELECT pg_reload_conf()`)
		testenv.Until(t, r.DB, `SELECT current_setting('synchronous_standby_names') = $1`, names)
	}
	setStandbys("*")
	require.ErrorContains(t, r.enable(), "list the standbys by name")
	setStandbys("")

	testenv.Exec(t, r.DB, `SELECT pg_create_physical_replication_slot('taken')`)
	require.ErrorContains(t, r.enable(), "raise max_replication_slots")

	testenv.Exec(t, r.DB, `DROP PUBLICATION debezium_tailrace`)
	require.ErrorContains(t, r.enable(), "publication debezium_tailrace is missing")
	testenv.Exec(t, r.DB, `CREATE PUBLICATION debezium_tailrace FOR ALL TABLES`)
	require.ErrorContains(t, r.enable(), "does not name the outbox")

	r.Config.Schema = "absent"
	require.ErrorContains(t, r.enable(), "tailrace migrate")
}
