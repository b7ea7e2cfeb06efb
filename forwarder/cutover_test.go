package forwarder_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

// subscribe copies r's database to another by logical replication, as a major
// upgrade does, and returns once it has every row.
func (r *rig) subscribe(bin func(string) string, target string) {
	dump := filepath.Join(r.TempDir(), "dump")
	testenv.Exec(r, r.db, `CREATE PUBLICATION everything FOR ALL TABLES`)
	testenv.Exec(r, r.db, `SELECT pg_create_logical_replication_slot('everything', 'pgoutput')`)
	for _, command := range [][]string{
		{"pg_dump", "--format=custom", "--schema-only", "--no-publications", "--file", dump, r.cfg.DatabaseURL},
		{"pg_restore", "--exit-on-error", "--dbname", target, dump},
	} {
		output, err := exec.Command(bin(command[0]), command[1:]...).CombinedOutput()
		require.NoError(r, err, "%s", output)
	}
	db := testenv.Open(r.T, target)
	testenv.Exec(r, db, `CREATE SUBSCRIPTION everything CONNECTION `+pq.QuoteLiteral(r.cfg.DatabaseURL)+
		` PUBLICATION everything WITH (create_slot = false)`)
	testenv.Eventually(r, "every table to be copied", func() bool {
		testenv.Exec(r, r.db, `SELECT pg_logical_emit_message(true, 'test', '')`) // each table's copy ends with a commit
		return testenv.Value[bool](r, db, `SELECT bool_and(srsubstate IN ('r', 's')) FROM pg_subscription_rel`)
	})
}

func TestLogicalReplicationOutlastsANewDayAndOrderOutlastsTheSwitch(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t, map[string]string{"fsync": "off", "wal_retrieve_retry_interval": "10ms",
		"max_sync_workers_per_subscription": "6", "max_logical_replication_workers": "8", "max_worker_processes": "12"})
	blue := newRigOn(t, testenv.Kafka(t), server.URL("postgres"))
	topic := blue.kafka.Topic(t, 1)
	// The days that were made ahead have passed by the time that the forwarder starts.
	testenv.Exec(t, blue.db, `DO $$ BEGIN EXECUTE (SELECT 'DROP TABLE ' || string_agg(oid::regclass::text, ', ') FROM pg_class
		WHERE relkind = 'r' AND relname ~ '^outbox_history_\d+$'); END $$`)
	testenv.Exec(t, blue.db, `CREATE DATABASE green`)
	blue.subscribe(server.Bin, server.URL("green"))
	copied := testenv.Open(t, server.URL("green"))

	stop := blue.forward()
	blue.publish(series(topic, 1, 0, 20)...)
	blue.unsent(0)
	require.NoError(t, stop())
	blue.publish(series(topic, 1, 20, 30)...)
	testenv.Until(t, copied, `SELECT count(*) = 30 AND count(published_at) = 20 FROM tailrace.events`)
	testenv.Exec(t, copied, `DROP SUBSCRIPTION everything`)

	// Sequences are not replicated, and this switch forgets to copy them.
	green := newRigOn(t, blue.kafka, server.URL("green"))
	green.publish(series(topic, 1, 30, 35)...)
	green.forward(noSweep)
	green.unsent(0)
	green.publish(series(topic, 1, 35, 60)...)
	green.unsent(0)
	green.arrivedInOrder(topic, 60)
	green.sequenceAscends(topic)
}

func (r *rig) sequenceAscends(topic string) {
	var numbers []string
	for _, record := range r.kafka.ReadAll(r, topic) {
		numbers = append(numbers, headersOf(record)["ce_sequence"])
	}
	require.IsIncreasing(r, numbers)
}

func TestSequenceThatIsSetBackUnderARunningForwarderIsPutRight(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	r.forward(noSweep)
	r.publish(series(topic, 1, 0, 20)...)
	r.unsent(0)
	r.renewed()

	// As a script does that sets each owned sequence by its empty table.
	tx := r.begin()
	testenv.Exec(t, tx, `TRUNCATE tailrace.outbox_events RESTART IDENTITY`)
	r.publishIn(tx, series(topic, 1, 20, 25)...)
	require.NoError(t, tx.Commit())
	r.unsent(0)
	r.arrivedInOrder(topic, 25)
	r.sequenceAscends(topic)
}
