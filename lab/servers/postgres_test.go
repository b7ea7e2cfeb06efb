package servers_test

import (
	"context"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestPostgresKeepsCommitsThroughACrash(t *testing.T) {
	t.Parallel()
	pg := testenv.Postgres(t, map[string]string{"application_name": "it's set"})
	db := testenv.Open(t, pg.URL("postgres"))
	require.Equal(t, "on logical it's set", testenv.Value[string](t, db,
		"SELECT concat_ws(' ', current_setting('fsync'), current_setting('wal_level'), current_setting('application_name'))"))
	testenv.Exec(t, db, "CREATE TABLE kept AS SELECT 'yes' AS answer")

	pg.Crash()
	require.Error(t, db.Ping())
	require.NoError(t, pg.Start(t.Context()))
	require.Contains(t, pg.LogTail(), "automatic recovery")
	require.Equal(t, "yes", testenv.Value[string](t, db, "SELECT answer FROM kept"))
}

func TestFrozenPostgresAnswersOnlyAfterThaw(t *testing.T) {
	t.Parallel()
	pg := testenv.Postgres(t, nil)
	db := testenv.Open(t, pg.URL("postgres"))
	require.NoError(t, db.Ping()) // so that the query below has a backend already

	pg.Freeze()
	answered := make(chan error, 1)
	go func() { answered <- db.PingContext(context.Background()) }()
	select {
	case err := <-answered:
		t.Fatalf("a frozen server answered: %v", err)
	case <-time.After(quiet):
	}
	pg.Thaw()
	require.NoError(t, <-answered)

	pg.Freeze()
	pg.Stop()
	require.NoDirExists(t, filepath.Dir(pg.Dir()))
}

func TestPromotedStandbyHasThePrimarysCommits(t *testing.T) {
	t.Parallel()
	primary := testenv.Postgres(t, nil)
	standby, err := primary.StartStandby(t.Context(), "spare")
	require.NoError(t, err)
	t.Cleanup(standby.Stop)

	db := testenv.Open(t, primary.URL("postgres"))
	testenv.Exec(t, db, "ALTER SYSTEM SET synchronous_standby_names = 'spare'")
	testenv.Exec(t, db, "SELECT pg_reload_conf()")
	testenv.Until(t, db, "SELECT count(*) = 1 FROM pg_stat_replication WHERE sync_state = 'sync'")
	testenv.Exec(t, db, "CREATE TABLE kept AS SELECT 1 AS n")
	testenv.Until(t, db, "SELECT flush_lsn >= pg_current_wal_lsn() FROM pg_stat_replication")

	primary.Crash()
	require.NoError(t, standby.Promote(t.Context()))
	require.Equal(t, "2", testenv.Value[string](t, testenv.Open(t, standby.URL("postgres")), "UPDATE kept SET n = n + 1 RETURNING n"))
}

func TestSwitchOverSwapsTheRolesAndLosesNoCommit(t *testing.T) {
	t.Parallel()
	first := testenv.Postgres(t, map[string]string{"fsync": "off"})
	second := testenv.Standby(t, first)
	one, two := testenv.Open(t, first.URL("postgres")), testenv.Open(t, second.URL("postgres"))
	testenv.Exec(t, one, "CREATE TABLE kept AS SELECT 1 AS n")

	require.NoError(t, first.SwitchOver(t.Context(), second))
	require.Equal(t, 2, testenv.Value[int](t, two, "UPDATE kept SET n = n + 1 RETURNING n"))
	testenv.Until(t, one, "SELECT pg_is_in_recovery() AND n = 2 FROM kept")

	require.NoError(t, second.SwitchOver(t.Context(), first))
	testenv.Until(t, two, "SELECT pg_is_in_recovery()")
	require.Equal(t, 3, testenv.Value[int](t, one, "UPDATE kept SET n = n + 1 RETURNING n"))
}

func TestBadPostgresSettingIsNamed(t *testing.T) {
	t.Parallel()
	_, err := servers.StartPostgres(t.Context(), servers.PostgresConfig{Settings: map[string]string{"wal_level": "loud"}})
	require.ErrorContains(t, err, `"wal_level": "loud"`)
}

func TestMissingPostgresIsNamed(t *testing.T) {
	t.Setenv("TAILRACE_TEST_PG_BIN", t.TempDir())
	_, err := servers.StartPostgres(t.Context(), servers.PostgresConfig{})
	require.ErrorIs(t, err, servers.ErrNoPostgres)
	require.ErrorContains(t, err, "TAILRACE_TEST_PG_BIN")
}

func TestPgBouncerServesConcurrentQueriesWithParameters(t *testing.T) {
	t.Parallel()
	db := testenv.Open(t, testenv.PgBouncer(t, testenv.DatabaseURL(t)))
	var group errgroup.Group
	for client := range 8 {
		// A statement of its own, so that binding another client's would show.
		query := fmt.Sprintf("SELECT $1::int + %d", client)
		group.Go(func() error {
			for n := range 50 {
				var sum int
				if err := db.QueryRow(query, n).Scan(&sum); err != nil {
					return err
				}
				if sum != n+client {
					return fmt.Errorf("%s with %d gave %d", query, n, sum)
				}
			}
			return nil
		})
	}
	require.NoError(t, group.Wait())
}
