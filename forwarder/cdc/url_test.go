package cdc_test

import (
	"errors"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestWithNoSSLModeTheStreamIsAsStrictAsThePool(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t, map[string]string{"fsync": "off"})
	r := newRig(t, server.URL("postgres"), testenv.FakeKafka(t))
	host, port, err := net.SplitHostPort(server.Addr())
	require.NoError(t, err)
	asURL, asKeywords := "postgres://postgres@"+server.Addr()+"/postgres", "user=postgres dbname=postgres host="+host+" port="+port
	refused := func(reason string, databaseURLs ...string) {
		for _, r.Config.DatabaseURL = range databaseURLs {
			require.Error(t, testenv.Open(t, r.Config.DatabaseURL).PingContext(t.Context()), "the pool")
			r.requireRefused(reason)
		}
	}
	refused("refused TLS", asURL, asURL+"?", asURL+"?connect_timeout=60", asKeywords)

	authority, stranger := testenv.Authority(t), testenv.Authority(t)
	own := authority.Issue(t, host)
	dir, err := os.Stat(server.Dir())
	require.NoError(t, err)
	owner := dir.Sys().(*syscall.Stat_t)
	for name, content := range map[string]string{"server.crt": own.CertPEM, "server.key": own.KeyPEM} {
		path := filepath.Join(server.Dir(), name)
		require.NoError(t, errors.Join(os.WriteFile(path, []byte(content), 0o600), os.Chown(path, int(owner.Uid), int(owner.Gid))))
	}
	testenv.Exec(t, r.DB, `ALTER SYSTEM SET ssl = on`)
	testenv.Exec(t, r.DB, `SELECT pg_reload_conf()`)
	testenv.Until(t, r.DB, `SELECT current_setting('ssl') = 'on'`)
	trusting := func(c *testenv.Certificate) string {
		return asURL + "?sslrootcert=" + url.PathEscape(c.CertFile)
	}
	refused("unknown authority", trusting(stranger), asKeywords+" sslrootcert='"+stranger.CertFile+"'")

	r.Config.DatabaseURL = trusting(authority)
	r.listen()
	testenv.Until(t, r.DB, `SELECT ssl FROM pg_stat_replication JOIN pg_stat_ssl USING (pid)`)
}

func TestSettingsOfAPoolOrADriverDoNotReachTheServer(t *testing.T) {
	t.Parallel()
	r := onOwnServer(t, map[string]string{"fsync": "off"})
	r.Config.DatabaseURL += "&pool_max_conns=8&default_query_exec_mode=exec&binary_parameters=yes&load_balance_hosts=random" +
		"&statement_cache_capacity=0&application_name=standby"
	r.listen()
	require.Equal(t, "tailrace cdc", testenv.Value[string](t, r.DB, `SELECT application_name FROM pg_stat_replication`))

	r.Config.DatabaseURL += "&work_mem=plenty" // the server's own do
	r.requireRefused("work_mem")
}
