package testenv

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/servers"
)

// objectInUse is the SQLSTATE of dropping a database that has an active replication slot.
const objectInUse = "55006"

var databaseCount atomic.Int64

// cluster is the PostgreSQL that a test binary's tests share.
type cluster struct {
	server *servers.Postgres
	admin  *sql.DB
}

var sharedCluster = sync.OnceValues(func() (cluster, error) {
	server, err := servers.StartPostgres(context.Background(), servers.PostgresConfig{
		Settings: map[string]string{"fsync": "off", "full_page_writes": "off"},
	})
	if err != nil {
		return cluster{}, err
	}
	admin, err := sql.Open("postgres", server.URL("postgres"))
	if err != nil {
		server.Stop()
		return cluster{}, err
	}
	StopAfterTests(func() {
		_ = admin.Close()
		server.Stop()
	})
	return cluster{server, admin}, nil
})

// DatabaseURL returns the superuser's URL of a new, empty database on the shared
// server, and drops it when the test ends. Roles and ALTER SYSTEM are not
// confined to a database: a test that needs them to itself uses [Postgres].
func DatabaseURL(t testing.TB) string {
	t.Helper()
	requireMain(t)
	c, err := sharedCluster()
	require.NoError(t, err, "start the shared PostgreSQL")

	ctx, cancel := patiently()
	defer cancel()
	name := fmt.Sprintf("test_%d", databaseCount.Add(1))
	_, err = c.admin.ExecContext(ctx, "CREATE DATABASE "+name+" TEMPLATE template0")
	require.NoError(t, err, "create a database")
	t.Cleanup(func() { c.drop(t, name) })
	return c.server.URL(name)
}

func (c cluster) drop(t testing.TB, name string) {
	ctx, cancel := patiently()
	defer cancel()
	Eventually(t, "database "+name+" to be dropped", func() bool {
		// FORCE ends sessions too, but gives up on a replication stream, and
		// looks only every 100 ms to see whether they have gone.
		_, err := c.admin.ExecContext(ctx, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1", name)
		require.NoError(t, err, "end the sessions of database %s", name)
		_, err = c.admin.ExecContext(ctx, "DROP DATABASE IF EXISTS "+name+" WITH (FORCE)")
		if refusal, ok := errors.AsType[*pq.Error](err); ok && refusal.Code == objectInUse {
			return false
		}
		require.NoError(t, err, "drop database %s", name)
		return true
	})
}

// CopyDatabase restores a dump of one database into another, which is empty.
func CopyDatabase(t testing.TB, fromURL, toURL string) {
	t.Helper()
	c, err := sharedCluster()
	require.NoError(t, err, "start the shared PostgreSQL")
	dump := filepath.Join(t.TempDir(), "dump")
	for _, command := range [][]string{{"pg_dump", "-Fc", "-f", dump, fromURL}, {"pg_restore", "-1", "-d", toURL, dump}} {
		output, err := exec.CommandContext(t.Context(), c.server.Bin(command[0]), command[1:]...).CombinedOutput()
		require.NoError(t, err, "%s: %s", command[0], output)
	}
}

// Open returns a lib/pq pool that is closed when the test ends. It does not connect.
func Open(t testing.TB, databaseURL string) *sql.DB {
	t.Helper()
	db, err := sql.Open("postgres", databaseURL)
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() }) // fails when the test has broken its connections
	return db
}

// Postgres starts a private, durable server for a test that crashes, freezes or
// reconfigures it, and stops it when the test ends.
func Postgres(t testing.TB, settings map[string]string) *servers.Postgres {
	t.Helper()
	server, err := servers.StartPostgres(t.Context(), servers.PostgresConfig{Settings: settings})
	require.NoError(t, err, "start a private PostgreSQL")
	t.Cleanup(server.Stop)
	return server
}

// Standby starts a streaming standby of a private server, and stops it when the
// test ends. synchronous_standby_names knows it as "standby".
func Standby(t testing.TB, primary *servers.Postgres) *servers.Postgres {
	t.Helper()
	standby, err := primary.StartStandby(t.Context(), "standby")
	require.NoError(t, err, "start a standby")
	t.Cleanup(standby.Stop)
	return standby
}

// ProxyDatabase puts a proxy in front of a database, and returns it with the URL
// that leads through it.
func ProxyDatabase(t testing.TB, databaseURL string) (proxy *servers.Proxy, proxiedURL string) {
	t.Helper()
	u, err := url.Parse(databaseURL)
	require.NoError(t, err)
	proxy, err = servers.StartProxy(u.Host)
	require.NoError(t, err)
	t.Cleanup(proxy.Close)
	u.Host = proxy.Addr()
	return proxy, u.String()
}

// PgBouncer puts a pool in transaction mode in front of a database, and returns
// the URL that leads through it.
func PgBouncer(t testing.TB, databaseURL string) string {
	t.Helper()
	pool, err := servers.StartPgBouncer(t.Context(), databaseURL)
	require.NoError(t, err, "start PgBouncer")
	t.Cleanup(pool.Stop)
	return pool.URL()
}
