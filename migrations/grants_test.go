package migrations_test

import (
	"strings"
	"testing"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestGrantsReachTheRoleOfExactlyThatName(t *testing.T) {
	db, cfg := empty(t)
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	for _, role := range []string{"Orders", "current_user", "svc@project.iam", `o"; DROP SCHEMA tailrace CASCADE; --`, "{schema}", "größe"} {
		script, err := migrations.Grants(cfg, role, migrations.Publisher)
		require.NoError(t, err)
		same, err := migrations.Grants(cfg, pq.QuoteIdentifier(role), migrations.Publisher)
		require.NoError(t, err)
		require.Equal(t, script, same)
		testenv.Exec(t, db, `CREATE ROLE `+pq.QuoteIdentifier(role)+`;`+script)
		require.True(t, testenv.Value[bool](t, db, `SELECT has_table_privilege($1::name, 'tailrace.outbox_events', 'INSERT')`, role), role)
	}
}

func TestGrantsRefuseANameThatWouldReachOtherRoles(t *testing.T) {
	for role, cause := range map[string]string{
		" ": "no name", `"public"`: "every role", "public": "every role", "PUBLIC": "every role", strings.Repeat("é", 32): "64 bytes",
		"orders\x00x": "not printable", "a\x1b[2Jb": "not printable", "a\xff": "not printable",
	} {
		script, err := migrations.Grants(config.Config{}, role, migrations.Publisher)
		require.ErrorContains(t, err, cause)
		require.Empty(t, script)
	}
}
