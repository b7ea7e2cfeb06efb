package cdc_test

import (
	"bytes"
	"context"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder/cdc"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

const password = "hunter2"

// as is a superuser's URL, for another role. The servers ask for no password.
func as(role, databaseURL string) string {
	return strings.Replace(databaseURL, "//postgres@", "//"+role+":"+password+"@", 1)
}

// requireRefused wants the stream not to start, for a reason with these words.
func (r rig) requireRefused(words ...string) {
	r.Helper()
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	err := r.watcher().Watch(ctx, cancel, func() {})
	for _, word := range words {
		require.ErrorContains(r, err, word)
	}
	require.NotContains(r, err.Error(), password)
}

func TestALowWALLevelIsNamedAndEventsFlowMeanwhile(t *testing.T) {
	t.Parallel()
	r := onOwnServer(t, map[string]string{"wal_level": "replica", "fsync": "off"})
	r.forward()
	r.AwaitTrouble("wal_level is replica: run ALTER SYSTEM SET wal_level = logical")
	r.Publish(r.DB, "a", 1, 10)
	r.RequireDelivered()
}

func TestEachFaultOfTheSetUpIsNamedWithItsFix(t *testing.T) {
	t.Parallel()
	r := onOwnServer(t, map[string]string{"max_replication_slots": "1", "max_wal_senders": "3", "synchronous_commit": "local", "fsync": "off"})
	direct := r.Config.DatabaseURL
	try := func(name string, test func(r rig)) {
		t.Run(name, func(t *testing.T) {
			sub := rig{new(*r.Outbox)}
			sub.TB = t
			testenv.Until(t, r.DB, `SELECT NOT EXISTS (SELECT FROM pg_stat_replication) AND NOT EXISTS (SELECT FROM pg_replication_slots)`)
			test(sub)
		})
	}

	try("a role that may not replicate", func(r rig) {
		testenv.Exec(r, r.DB, `CREATE ROLE plain LOGIN`)
		r.Config.CDC.DatabaseURL = as("plain", direct)
		r.requireRefused("TAILRACE_CDC_DATABASE_URL", `ALTER ROLE "plain" REPLICATION`)
		testenv.Exec(r, r.DB, `ALTER ROLE plain REPLICATION`)
		r.listen()
	})
	for name, damage := range map[string]string{
		"no publication":                  `DROP PUBLICATION cdc_tailrace`,
		"a publication without the table": `ALTER PUBLICATION cdc_tailrace DROP TABLE tailrace.outbox_events`,
		"a publication without inserts":   `ALTER PUBLICATION cdc_tailrace SET (publish = 'truncate')`,
	} {
		try(name, func(r rig) {
			testenv.Exec(r, r.DB, damage)
			r.requireRefused("publication cdc_tailrace", `run "tailrace migrate"`)
			require.NoError(r, migrations.Up(r.Context(), r.DB, r.Config))
			r.listen()
		})
	}
	try("no free slot", func(r rig) {
		testenv.Exec(r, r.DB, `SELECT pg_create_physical_replication_slot('taken')`)
		r.requireRefused("raise max_replication_slots")
		testenv.Exec(r, r.DB, `SELECT pg_drop_replication_slot('taken')`)
	})
	try("no free sender", func(r rig) {
		for range 3 {
			require.NoError(r, testenv.Open(r, direct+"&replication=database").Ping())
		}
		r.requireRefused("raise max_wal_senders")
	})
	try("another database", func(r rig) {
		testenv.Exec(r, r.DB, `CREATE DATABASE other`)
		r.Config.CDC.DatabaseURL = strings.Replace(direct, "/postgres?", "/other?", 1)
		r.requireRefused(`TAILRACE_CDC_DATABASE_URL leads to database "other"`, "tailrace migrate")
	})
}

func TestAPoolerOnTheStreamsURLIsNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t), testenv.FakeKafka(t))
	r.Config.DatabaseURL = testenv.PgBouncer(t, r.Config.DatabaseURL)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	// PgBouncer passes replication through from 1.23 on, and then the stream starts.
	if err := r.watcher().Watch(ctx, cancel, func() {}); ctx.Err() == nil {
		require.ErrorContains(t, err, "a pooler seems to be in the way: set TAILRACE_CDC_DATABASE_URL")
	}
	testenv.Until(t, r.DB, `SELECT count(*) = 0`+ownSlots)
}

func TestBadSettingsAreRefusedWithoutThePassword(t *testing.T) {
	t.Parallel()
	for words, cfg := range map[string]config.Config{
		"set TAILRACE_DATABASE_URL":              {},
		"TAILRACE_DATABASE_URL is not valid":     {DatabaseURL: "postgres://u:" + password + "%zz@127.0.0.1/db"},
		"TAILRACE_CDC_DATABASE_URL is not valid": {CDC: config.CDC{DatabaseURL: "host=127.0.0.1 password = " + password + " sslmode=maybe"}},
		"choose among polling, cdc, debezium":    {Source: "wal"},
	} {
		_, err := cdc.New(cfg)
		require.ErrorContains(t, err, words)
		require.NotContains(t, err.Error(), password)
	}
}

func TestMigratingNeedsNoRightToMakeAPublication(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t), testenv.FakeKafka(t))
	role := testenv.Value[string](t, r.DB, `SELECT current_database()`)
	testenv.Exec(t, r.DB, `CREATE ROLE `+role+` LOGIN REPLICATION; CREATE SCHEMA prepared AUTHORIZATION `+role)
	r.Config.Schema, r.Config.DatabaseURL = "prepared", as(role, r.Config.DatabaseURL)
	owner := testenv.Open(t, r.Config.DatabaseURL)
	require.NoError(t, migrations.Up(t.Context(), owner, r.Config))

	r.requireRefused("publication cdc_prepared", "GRANT CREATE ON DATABASE")
	testenv.Exec(t, r.DB, `GRANT CREATE ON DATABASE `+role+` TO `+role)
	require.NoError(t, migrations.Up(t.Context(), owner, r.Config))
	r.listen()
}

func TestMigratingIsEnoughAfterTheSchemaWasDroppedAndForLongNames(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t), testenv.FakeKafka(t))
	testenv.Exec(t, r.DB, `DROP SCHEMA tailrace CASCADE`)
	// The last two share their publications, whose names are cut short.
	for _, schema := range []string{"tailrace", strings.Repeat("x", 62) + "1", strings.Repeat("x", 62) + "2"} {
		r.Config.Schema = schema
		require.NoError(t, migrations.Up(t.Context(), r.DB, r.Config))
		commits := r.listen()
		testenv.Exec(t, r.DB, `SELECT `+schema+`.publish('t', NULL, NULL, NULL, '1')`)
		testenv.Eventually(t, "word of the commit in "+schema, func() bool { return commits.Load() > 0 })
	}
}

func TestARestoredDatabaseStreams(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t, map[string]string{"fsync": "off"})
	r := newRig(t, server.URL("postgres"), testenv.FakeKafka(t))
	r.Publish(r.DB, "a", 1, 10)
	dump, err := exec.CommandContext(t.Context(), server.Bin("pg_dump"), "--format=custom", r.Config.DatabaseURL).Output()
	require.NoError(t, err)

	r.Config.DatabaseURL = testenv.DatabaseURL(t)
	restore := exec.CommandContext(t.Context(), server.Bin("pg_restore"), "--exit-on-error", "--dbname", r.Config.DatabaseURL)
	restore.Stdin = bytes.NewReader(dump)
	out, err := restore.CombinedOutput()
	require.NoError(t, err, "%s", out)
	r.DB = testenv.Open(t, r.Config.DatabaseURL)
	r.forward()
	r.awaitStream()
	r.Publish(r.DB, "a", 11, 20)
	r.RequireDelivered()
}
