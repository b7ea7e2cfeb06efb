package migrations_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestSchemaIsSafeUnderAPublicationOfAllTables(t *testing.T) {
	t.Parallel()
	db := testenv.Open(t, testenv.DatabaseURL(t))
	require.NoError(t, migrations.Up(t.Context(), db, config.Config{Logger: testenv.Logger(t)}))
	relations := func(condition string) string {
		return testenv.Value[string](t, db, `SELECT coalesce(string_agg(relname, ', '), '') FROM pg_class c
			WHERE relnamespace = 'tailrace'::regnamespace AND `+condition)
	}
	require.Empty(t, relations(`relkind = 'r' AND relreplident <> 'f' AND pg_get_replica_identity_index(oid) IS NULL`),
		"an update or a delete of these would fail: give each a primary key")
	require.Empty(t, relations(`relkind = 'r' AND relpersistence <> 'p' AND relname <> 'era'`),
		"these would not be replicated, and only era is meant to be lost with its server")
	require.Empty(t, relations(`relkind = 'S' AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND refobjsubid > 0)`),
		"cut-over scripts find a sequence by the column that owns it")
}
