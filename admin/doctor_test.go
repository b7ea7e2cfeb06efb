package admin_test

import (
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

// findings returns the warnings and problems of one check, or of all.
func (r *rig) findings(check string) (found []admin.Finding) {
	checkup, err := r.Doctor(r.ctx)
	require.NoError(r.t, err)
	for _, f := range checkup.Findings {
		if f.Severity == admin.SeverityWarning || f.Severity == admin.SeverityProblem {
			require.NotEmpty(r.t, f.Fix, f.Message)
			found = append(found, f)
		}
	}
	require.Len(r.t, found, checkup.Problems+checkup.Warnings)
	return slices.DeleteFunc(found, func(f admin.Finding) bool { return check != "" && f.Check != check })
}

// requireFindings takes, for each, a part of "severity check: message; fix".
func (r *rig) requireFindings(parts ...string) {
	r.t.Helper()
	var all strings.Builder
	for _, f := range r.findings("") {
		all.WriteString(string(f.Severity) + " " + f.Check + ": " + f.Message + "; " + f.Fix + "\n")
	}
	for _, part := range parts {
		require.Contains(r.t, all.String(), part)
	}
}

func TestDoctorPassesASoundServiceAndFindsEachFaultOfItsDatabase(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testenv.Postgres(t, nil).URL("postgres")).withKafka(testenv.FakeKafka(t))
	topic := r.kafka.Topic(t, 1, "min.insync.replicas=2")
	stop := r.serve(func(a *app.App) { r.record(a, "stock", topic) })
	r.publish(topic, "a", 1)
	r.awaitSteps("stock", "a", "1")
	require.Empty(t, r.findings(""))

	require.NoError(t, stop())
	r.publish(topic, "a", 2)
	r.exec(`SELECT pg_create_logical_replication_slot('forgotten', 'pgoutput')`)
	r.exec(`SELECT pg_create_physical_replication_slot('standby')`)
	r.exec(`CREATE ROLE hasty; ALTER ROLE hasty SET synchronous_commit = off;
		ALTER TABLE tailrace.inbox SET UNLOGGED, SET (autovacuum_enabled = off);
		GRANT EXECUTE ON FUNCTION tailrace.publish TO PUBLIC;
		CREATE TABLE tailrace.outbox_history_20010101 PARTITION OF tailrace.outbox_history FOR VALUES FROM ('2001-01-01Z') TO ('2001-01-02Z');
		UPDATE tailrace.inbox SET resolved_at = now() - interval '20 days'`)
	for _, setting := range []string{"fsync", "full_page_writes", "synchronous_commit"} {
		r.exec(`ALTER SYSTEM SET ` + setting + ` = off`)
	}
	r.exec(`SELECT pg_reload_conf()`)
	testenv.Until(t, r.db, `SELECT current_setting('fsync') = 'off'`)

	r.requireFindings("problem forwarder: no forwarder is running", "warning slots: slot forgotten retains",
		"problem durability: fsync is off", "full_page_writes is off", "warning durability: synchronous_commit is off", "role hasty",
		"do not wait for a standby", "ALTER TABLE tailrace.inbox SET LOGGED", "problem bloat: autovacuum is off for tailrace.inbox",
		"every role may call publish", "warning cleanup: history goes back", "the inbox goes back 20d")
	slot := r.status().Slots[0]
	require.Equal(t, "forgotten", slot.Name)
	require.Positive(t, slot.LagBytes)
	require.GreaterOrEqual(t, slot.RetainedBytes, slot.LagBytes)

	r.exec(`ALTER SYSTEM SET synchronous_standby_names = '*'`)
	r.exec(`SELECT pg_reload_conf()`)
	testenv.Until(t, r.db, `SELECT current_setting('synchronous_standby_names') = '*'`)
	r.requireFindings("problem durability: synchronous_standby_names has a *")
}

func TestDoctorKnowsThatNeonsStorageDoesTheSyncing(t *testing.T) {
	t.Parallel()
	// The shared server has fsync and full_page_writes off, as Neon's has.
	rigOn(t, testenv.DatabaseURL(t)).requireFindings("problem durability: fsync is off")
	r := rigOn(t, testenv.DatabaseURL(t)+"&neon.timeline_id=b93d7329d4488763dfd47b0faa75e33d")
	require.Empty(t, r.findings("durability"))
}

func TestDoctorFindsStuckWorkAndUnsoundTopics(t *testing.T) {
	r := newRig(t).withKafka(testenv.FakeKafka(t))
	small := r.smallTopic()
	r.serve(nil)
	r.publishOversized(small, "a")
	r.publish("absent", "a", 0)
	r.deadLetters("stock", 2, "bug %s")
	r.await("a failed event and a paused topic", func(s admin.Status) bool { return s.Failed == 1 && paused(s) })

	r.requireFindings("problem events: topic absent is paused", "tailrace list --topic "+small, "problem handlers: handler stock has 2 dead",
		"problem topics: topic absent does not exist", "problem replication: topic "+small+" has min.insync.replicas=1",
		"warning size: topic "+small+" takes 3000 bytes")

	r.kafka.Fake.Close()
	r.requireFindings("problem topics: Kafka does not answer")
}

func TestDoctorWarnsWhereARecordCanOutlastItsInboxRow(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t))
	r.subscribe("usual", r.kafka.Topic(t, 1))
	require.Empty(t, r.findings("retention"), "the inbox's default covers Kafka's")

	const day = 24 * time.Hour
	month := r.kafka.Topic(t, 1, "retention.ms=2592000000")
	r.subscribe("monthly", month)
	r.requireFindings("warning retention: topic "+month+" can keep a record for 37d", "TAILRACE_INBOX_RETENTION=38d")
	r.configure(func(cfg *config.Config) { cfg.Retention.Inbox = 38 * day })
	require.Empty(t, r.findings("retention"), "the fix works")

	for _, setting := range []string{"retention.ms=-1", "retention.ms=9223372036854775807", "cleanup.policy=compact"} {
		topic := r.kafka.Topic(t, 1, setting)
		r.subscribe(topic, topic)
		r.requireFindings("topic " + topic + " keeps records for ever")
	}
}

func TestDoctorNamesAMissingSchemaAndThePrivilegesThatARoleLacks(t *testing.T) {
	t.Parallel()
	owner := testenv.DatabaseURL(t)
	r := rigOn(t, owner)
	address, err := url.Parse(owner)
	require.NoError(t, err)
	role := "doctor_" + strings.TrimPrefix(address.Path, "/")
	r.exec(`CREATE ROLE ` + role + ` LOGIN; GRANT USAGE ON SCHEMA tailrace TO ` + role + `;
		GRANT SELECT ON ALL TABLES IN SCHEMA tailrace TO ` + role + `; GRANT INSERT ON tailrace.outbox_events TO ` + role)
	address.User = url.User(role)
	r.db = testenv.Open(t, address.String())

	r.configure(func(cfg *config.Config) { cfg.Roles = []config.Role{config.RolePublisher} })
	r.requireFindings("problem grants: role "+role+" cannot publish from Go: it lacks USAGE on outbox_seq, EXECUTE on reorder_events, EXECUTE on store_scheduled;", "tailrace grants publisher --to "+role)
	script, err := migrations.Grants(r.cfg, role, "publisher")
	require.NoError(t, err)
	testenv.Exec(t, testenv.Open(t, owner), script)
	require.Empty(t, r.findings("grants"), "the fix works")

	r.configure(func(cfg *config.Config) { cfg.Schema = "elsewhere" })
	r.requireFindings("problem schema: schema elsewhere is missing", "tailrace migrate")
}

func TestDoctorSaysWhichChecksItCouldNotMake(t *testing.T) {
	r := newRig(t).withKafka(testenv.FakeKafka(t))
	r.publish("absent", "a", 0)
	r.exec(`ALTER TABLE tailrace.lease RENAME TO gone`)

	for _, check := range []string{"forwarder", "events", "handlers", "slots", "topics"} {
		found := r.findings(check)
		require.Len(t, found, 1, check)
		require.Contains(t, found[0].Message, "could not be checked")
	}
}

func TestDoctorFindsWhatWaitsThoughNothingHasFailed(t *testing.T) {
	r := newRig(t)
	r.publish("orders", "a", 0)
	r.deadLetters("stock", 1, "bug %s")
	r.deadLetters("gone", 1, "bug %s")
	r.exec(`UPDATE tailrace.outbox_events SET created_at = now() - interval '1 hour';
		UPDATE tailrace.inbox SET state = 'parked', due_at = now();
		UPDATE tailrace.handlers SET retired_at = now() WHERE name = 'gone';
		UPDATE tailrace.lease SET holder = 'slow', acquired_at = now(), expires_at = now() + interval '1 hour',
			report = '{"source": "cdc", "source_trouble": "no stream"}'`)

	r.requireFindings("warning forwarder: source cdc is not working: no stream", "warning events: topic orders has 1 unsent, the oldest for 1h",
		"warning handlers: handler stock has 1 parked", "problem handlers: handler gone no longer runs")

	r.exec(`DELETE FROM tailrace.outbox_events; UPDATE tailrace.lease SET expires_at = now()`)
	r.requireFindings("warning forwarder: no forwarder is running, so new events will wait")
}

func TestDoctorJudgesATopicsReplicas(t *testing.T) {
	r := newRig(t).withKafka(testenv.FakeKafka(t))
	for name, c := range map[string]struct {
		replicas int16
		settings map[string]*string
	}{
		"alone":   {1, nil},
		"tight":   {2, map[string]*string{"min.insync.replicas": new("2")}},
		"short":   {2, map[string]*string{"min.insync.replicas": new("3")}},
		"unclean": {3, map[string]*string{"min.insync.replicas": new("2"), "unclean.leader.election.enable": new("true")}},
	} {
		_, err := kadm.NewClient(r.kafka.Client(t)).CreateTopic(r.ctx, 1, c.replicas, c.settings, name)
		require.NoError(t, err)
		r.subscribe(name, name)
	}

	r.requireFindings("warning replication: topic alone has one replica", "warning replication: topic tight needs all of its 2 replicas",
		"problem replication: topic short has 2 replicas and min.insync.replicas=3", "problem replication: topic unclean lets a replica")
}
