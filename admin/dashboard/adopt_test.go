package dashboard_test

import (
	"testing"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestTheOverviewShowsAnAdoptedTableAndItsMissingTrigger(t *testing.T) {
	t.Parallel()
	s := newShop(t, config.Admin{})
	table := pq.QuoteIdentifier(hostile)
	testenv.Exec(t, s.db, `CREATE TABLE `+table+` (id serial PRIMARY KEY, topic text, payload json)`)
	ops, err := admin.New(s.db, config.Config{})
	require.NoError(t, err)
	_, err = ops.Adopt(t.Context(), table, admin.AdoptOptions{Change: admin.Change{Actor: "on-call"}, Mapping: admin.Mapping{Unsent: "true", Mark: "delete"}})
	require.NoError(t, err)
	testenv.Eventually(t, "a forwarder", func() bool { return ask[admin.Status](t, s, "GET api/status", "").Forwarder.Active })
	_, page := s.call(t, "GET ", "")
	require.Regexp(t, `(?s)<section id="adopted" class="card" data-live>.*&lt;img.*"State">adopted`, page)

	testenv.Exec(t, s.db, `ALTER TABLE `+table+` DISABLE TRIGGER USER`)
	_, page = s.call(t, "GET ", "")
	require.Contains(t, page, `badge bad">triggers missing`)
	require.Equal(t, "New rows of 1 adopted table are not being sent", ask[admin.Status](t, s, "GET api/status", "").Verdict.Problems[0].What)
	require.NotContains(t, page, "<img src=x")
	require.NotContains(t, page, "\x1b")
}
