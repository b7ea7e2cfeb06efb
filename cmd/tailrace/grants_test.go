package main

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestGrantsTakeKindsAsPeopleTypeThem(t *testing.T) {
	s := shell{t: t}
	clean := s.expect(0, "grants", "publisher", "forwarder", "--to", "orders", "--schema", "shop")
	require.Contains(t, clean, `GRANT EXECUTE ON FUNCTION "shop".publish TO "orders";`)
	require.Contains(t, clean, `GRANT EXECUTE ON FUNCTION "shop".outbox_view TO "orders";`)
	require.Equal(t, clean, s.expect(0, "grants", "Forwarder, PUBLISHER,", "publisher\r\n", "--to", " orders\r\n", "--schema", "shop"))
}

func TestGrantsSayWhatIsMissingFromTheCommandLine(t *testing.T) {
	s := shell{t: t}
	require.Contains(t, s.expect(exitUsage, "grants", "publisher"), "--to ROLE")
	require.Contains(t, s.expect(exitUsage, "grants", "--to", "orders"), "one or more of publisher")
	require.Contains(t, s.expect(exitUsage, "grants", "admin", "--to", "orders"), `"admin" is not a kind of role`)
	require.Contains(t, s.expect(exitUsage, "grants", "publisher", "--to", "a", "--to", "b"), "once for each")
}

func TestPrintedSchemaAndGrantsAreAllThatAnOperatorNeeds(t *testing.T) {
	t.Parallel()
	address, err := url.Parse(testenv.DatabaseURL(t))
	require.NoError(t, err)
	s := shell{t: t, db: testenv.Open(t, address.String())}
	role := "on_call_" + address.Path[1:]
	testenv.Exec(t, s.db, `CREATE ROLE `+role+` LOGIN`)
	testenv.Exec(t, s.db, s.expect(0, "migrate", "--print")+s.expect(0, "grants", "operator", "--to", role))
	s.stick("no stock")

	address.User = url.User(role)
	s.flags = []string{"--database-url", address.String()}
	require.Contains(t, s.expect(0, "migrate"), "up to date")
	s.expect(0, "discard", "big", "--reason", "too large")
	require.Zero(t, s.status().Failed)
	require.Contains(t, s.expect(0, "audit", "--json"), role)
}
