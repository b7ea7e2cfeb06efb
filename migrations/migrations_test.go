package migrations_test

import (
	"database/sql"
	"fmt"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func empty(t *testing.T) (*sql.DB, config.Config) {
	t.Parallel()
	url := testenv.DatabaseURL(t)
	return testenv.Open(t, url), config.Config{DatabaseURL: url, Logger: testenv.Logger(t)}
}

// laterRelease is this release's migrations and then one for each of scripts.
func laterRelease(scripts ...string) []store.Migration {
	later := fstest.MapFS{}
	for i, script := range scripts {
		later[fmt.Sprintf("sql/%03d_later/change.sql", migrations.Version()+1+i)] = &fstest.MapFile{Data: []byte(script)}
	}
	all := append(migrations.Load(os.DirFS(".")), migrations.Load(later)...)
	for i := range all {
		all[i].Version = i + 1
	}
	return all
}

const (
	addition = `CREATE TABLE {schema}.added ();`
	breakage = "-- tailrace: breaking\r\nALTER TABLE {schema}.inbox RENAME TO box;"
)

func TestReplicasThatMigrateAtOnceAllSucceed(t *testing.T) {
	db, cfg := empty(t)
	var replicas errgroup.Group
	for range 8 {
		replicas.Go(func() error { return migrations.Up(t.Context(), db, cfg) })
	}
	require.NoError(t, replicas.Wait())
	require.NoError(t, migrations.Check(t.Context(), db, cfg))
	require.Equal(t, migrations.Version(), testenv.Value[int](t, db, `SELECT count(*) FROM tailrace.migrations`))
}

func TestFailedMigrationLeavesNothing(t *testing.T) {
	db, cfg := empty(t)
	testenv.Exec(t, db, `CREATE SCHEMA tailrace; CREATE TABLE tailrace.inbox ()`)
	require.ErrorContains(t, migrations.Up(t.Context(), db, cfg), "inbox")
	require.Equal(t, 1, testenv.Value[int](t, db, `SELECT count(*) FROM pg_tables WHERE schemaname = 'tailrace'`))
}

func TestCheckTellsOldFromNewerFromIncompatible(t *testing.T) {
	db, cfg := empty(t)
	err := migrations.Check(t.Context(), db, cfg)
	require.ErrorIs(t, err, migrations.ErrOutdated)
	require.ErrorContains(t, err, `"tailrace migrate"`)
	require.ErrorContains(t, err, "schema tailrace does not exist")

	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	s := store.New(db, "tailrace")
	applied, err := s.Migrations.Apply(t.Context(), laterRelease(addition))
	require.NoError(t, err)
	require.Len(t, applied, 1)
	require.NoError(t, migrations.Check(t.Context(), db, cfg))
	require.NoError(t, migrations.Up(t.Context(), db, cfg))

	_, err = s.Migrations.Apply(t.Context(), laterRelease(addition, breakage, `DROP TABLE {schema}.added;`))
	require.NoError(t, err)
	for _, err := range []error{migrations.Check(t.Context(), db, cfg), migrations.Up(t.Context(), db, cfg)} {
		require.ErrorIs(t, err, migrations.ErrIncompatible)
		require.ErrorContains(t, err, fmt.Sprintf("%03d_later", migrations.Version()+2))
	}
}

func TestPrintedScriptMakesTheSameSchemaUnderAnyName(t *testing.T) {
	db, cfg := empty(t)
	cfg.Schema = " Order " // a keyword
	script, err := migrations.Script(cfg, 0)
	require.NoError(t, err)
	testenv.Exec(t, db, script)
	require.NoError(t, migrations.Check(t.Context(), db, cfg))
	testenv.Exec(t, db, `SELECT "order".publish('t', NULL, NULL, NULL, '{}')`)
	require.False(t, testenv.Value[bool](t, db, `SELECT to_regnamespace('tailrace') IS NOT NULL`))

	script, err = migrations.Script(cfg, migrations.Version())
	require.NoError(t, err)
	require.Empty(t, script)
	_, err = migrations.Script(cfg, migrations.Version()+1)
	require.Error(t, err)
}

func TestPrintedUpgradeRunsOnlyOnTheVersionBeforeIt(t *testing.T) {
	db, cfg := empty(t)
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	later := laterRelease(addition, `DROP TABLE IF EXISTS {schema}.added;`)[migrations.Version():]

	_, err := db.Exec(store.MigrationScript("tailrace", later[1:]))
	require.ErrorContains(t, err, fmt.Sprint("this script is for schema version ", migrations.Version()+1))
	testenv.Exec(t, db, store.MigrationScript("tailrace", later))
	_, err = db.Exec(store.MigrationScript("tailrace", later))
	require.ErrorContains(t, err, fmt.Sprint("this script is for schema version ", migrations.Version()))
}

func TestUpgradeThatCannotGetItsLockGivesUpAndSaysWhy(t *testing.T) {
	db, cfg := empty(t)
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	blockedUpgrade(t, db)

	_, err := store.New(db, "tailrace").Migrations.Apply(t.Context(), laterRelease(addition, `ALTER TABLE {schema}.outbox_events ADD added text;`))
	require.ErrorContains(t, err, "a long transaction")
	require.Equal(t, migrations.Version(), testenv.Value[int](t, db, `SELECT max(version) FROM tailrace.migrations`))
}

func TestDatabaseThatCannotHoldEveryMessageIsRefused(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t, map[string]string{"fsync": "off"})
	testenv.Exec(t, testenv.Open(t, server.URL("postgres")), `CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0`)
	err := migrations.Up(t.Context(), testenv.Open(t, server.URL("latin")), config.Config{})
	require.ErrorContains(t, err, "has the encoding LATIN1")
}

func TestPayloadLimitThatIsNoNumberIsNamed(t *testing.T) {
	db, cfg := empty(t)
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	publish := func(limit string) error {
		_, err := db.Exec(`SET LOCAL tailrace.max_payload_bytes = '` + limit + `'; SELECT tailrace.publish('t', NULL, NULL, NULL, '1234')`)
		return err
	}
	require.ErrorContains(t, publish("2MB"), "tailrace.max_payload_bytes is '2MB'")
	require.ErrorContains(t, publish(" 3 "), "over the limit of 3:")
	require.NoError(t, publish("99999999999999999999"))
}

func TestFunctionsThatActForTheOwnerArePinnedAndNotPublic(t *testing.T) {
	db, cfg := empty(t)
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	const definers = ` FROM pg_proc WHERE pronamespace = 'tailrace'::regnamespace AND prosecdef`
	require.Positive(t, testenv.Value[int](t, db, `SELECT count(*)`+definers))
	require.Empty(t, testenv.Value[string](t, db, `SELECT coalesce(string_agg(proname, ' '), '')`+definers+`
		AND (has_function_privilege('public', oid, 'EXECUTE') OR NOT coalesce('search_path=pg_catalog, pg_temp' = ANY (proconfig), false))`))
}

// A generic plan on a large table, or one with a scan that is switched off, is estimated so
// costly that PostgreSQL would compile it at every call, which takes longer than to run it.
func TestFunctionsThatSteerThePlannerAreNeverCompiled(t *testing.T) {
	db, cfg := empty(t)
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	const steering = ` FROM pg_proc WHERE pronamespace = 'tailrace'::regnamespace AND proconfig::text ~ 'enable_|plan_cache_mode'`
	require.Positive(t, testenv.Value[int](t, db, `SELECT count(*)`+steering))
	require.Empty(t, testenv.Value[string](t, db, `SELECT coalesce(string_agg(proname, ' '), '')`+steering+` AND 'jit=off' <> ALL (proconfig)`))
}

func TestVersionsAreNumberedWithoutGaps(t *testing.T) {
	all := laterRelease()
	require.Len(t, all, migrations.Version())
	for _, m := range all {
		require.True(t, strings.HasPrefix(m.Name, fmt.Sprintf("%03d_", m.Version)), m.Name)
		require.NotEmpty(t, m.SQL, m.Name)
	}
}
