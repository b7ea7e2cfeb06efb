package migrations_test

import (
	"database/sql"
	"os"
	"testing"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

// privileges lists what a role may do in the schema. A privilege on a table shows as
// one on each column, since the two forms allow the same.
func privileges(t *testing.T, db *sql.DB, role string) []string {
	return testenv.Value[pq.StringArray](t, db, `
		WITH relations AS (SELECT oid, relname, relkind FROM pg_class
			WHERE relnamespace = 'tailrace'::regnamespace AND relkind IN ('r', 'p', 'v', 'S') AND NOT relispartition)
		SELECT ARRAY (
			SELECT format('%s %s.%s', p, relname, attname)
			FROM relations r JOIN pg_attribute ON attrelid = r.oid, unnest('{SELECT,INSERT,UPDATE}'::text[]) p
			WHERE relkind <> 'S' AND attnum > 0 AND has_column_privilege($1::text, r.oid, attnum, p)
			UNION SELECT 'DELETE ' || relname FROM relations WHERE has_table_privilege($1::text, oid, 'DELETE')
			UNION SELECT p || ' ' || relname FROM relations, unnest('{SELECT,USAGE,UPDATE}'::text[]) p
			WHERE CASE WHEN relkind = 'S' THEN has_sequence_privilege($1::text, oid, p) END
			UNION SELECT 'EXECUTE ' || proname FROM pg_proc
			WHERE pronamespace = 'tailrace'::regnamespace AND has_function_privilege($1::text, oid, 'EXECUTE')
			ORDER BY 1)`, role)
}

func TestRolesOfTheFirstVersionGetExactlyTheNewPrivilegesOfTheirKind(t *testing.T) {
	_, cfg := empty(t)
	db := testenv.Open(t, testenv.Postgres(t, map[string]string{"fsync": "off"}).URL("postgres")) // roles belong to a server
	_, err := store.New(db, "tailrace").Migrations.Apply(t.Context(), laterRelease()[:1])
	require.NoError(t, err)
	kinds := []string{"publisher", "forwarder", "consumer", "operator", "viewer"}
	for _, kind := range kinds {
		testenv.Exec(t, db, `CREATE ROLE `+kind+`_of_v1; CREATE ROLE `+kind+`_of_today`)
	}
	oldGrants, err := os.ReadFile("testdata/grants_001.sql")
	require.NoError(t, err)
	testenv.Exec(t, db, string(oldGrants))
	testenv.Exec(t, db, `ALTER ROLE operator_of_v1 RENAME TO "On ""call"""`)

	require.NoError(t, migrations.Up(t.Context(), db, cfg))

	testenv.Exec(t, db, `ALTER ROLE "On ""call""" RENAME TO operator_of_v1`)
	for _, kind := range kinds {
		grants, err := migrations.Grants(cfg, kind+"_of_today", migrations.RoleKind(kind))
		require.NoError(t, err)
		testenv.Exec(t, db, grants)
		require.Equal(t, privileges(t, db, kind+"_of_today"), privileges(t, db, kind+"_of_v1"), kind)
	}
	require.True(t, testenv.Value[bool](t, db, `SELECT to_regproc('tailrace.grant_to_holders') IS NULL`))
}

const publish = `SELECT tailrace.publish('t', NULL, NULL, NULL, '{}')`

// blockedUpgrade returns a migration that needs the outbox, and the open transaction that it waits for.
func blockedUpgrade(t *testing.T, db *sql.DB) ([]store.Migration, *sql.Tx) {
	writer, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	t.Cleanup(func() { writer.Rollback() })
	testenv.Exec(t, writer, publish)
	return laterRelease(`ALTER TABLE {schema}.outbox_events ADD added text;`), writer
}

func TestUpgradeLetsPublishersPassUntilALongTransactionEnds(t *testing.T) {
	db, cfg := empty(t)
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	all, writer := blockedUpgrade(t, db)
	done := make(chan error, 1)
	go func() { done <- migrations.Apply(t.Context(), store.New(db, "tailrace"), cfg, all) }()
	testenv.Until(t, db, `SELECT EXISTS (SELECT FROM pg_locks JOIN pg_database d ON d.oid = database
		WHERE datname = current_database() AND relation = 'tailrace.outbox_events'::regclass AND NOT granted)`)

	testenv.Exec(t, db, `SET LOCAL lock_timeout = '1min'; `+publish)
	require.NoError(t, writer.Commit())

	require.NoError(t, <-done)
	require.Equal(t, len(all), testenv.Value[int](t, db, `SELECT max(version) FROM tailrace.migrations`))
}

func TestPrintedUpgradeDoesNotWaitForALongTransaction(t *testing.T) {
	db, cfg := empty(t)
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	all, _ := blockedUpgrade(t, db)
	_, err := db.Exec(`SET LOCAL statement_timeout = '1min'; ` + store.MigrationScript("tailrace", all[migrations.Version():]))
	require.ErrorContains(t, err, "lock timeout")
}
