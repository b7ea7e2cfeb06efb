package secured

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder/cdc"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const password = "open sesame/@:"

// server is a PostgreSQL whose user shop gets in only with TLS and a password.
type server struct {
	address   string
	admin     *sql.DB // on the database shop
	authority *testenv.Certificate
}

// startServer gives the server a certificate for host.
func startServer(t *testing.T, host string) *server {
	t.Parallel()
	postgres := testenv.Postgres(t, map[string]string{"fsync": "off"})
	s := &server{address: postgres.Addr(), admin: testenv.Open(t, postgres.URL("shop")), authority: testenv.Authority(t)}
	own := s.authority.Issue(t, host)
	dir, err := os.Stat(postgres.Dir())
	require.NoError(t, err)
	owner := dir.Sys().(*syscall.Stat_t)
	for name, content := range map[string]string{
		"server.crt": own.CertPEM, "server.key": own.KeyPEM,
		"pg_hba.conf": "host all postgres all trust\nhostssl all shop all scram-sha-256\n",
	} {
		path := filepath.Join(postgres.Dir(), name)
		require.NoError(t, errors.Join(os.WriteFile(path, []byte(content), 0o600), os.Chown(path, int(owner.Uid), int(owner.Gid))))
	}
	setup := testenv.Open(t, postgres.URL("postgres"))
	testenv.Exec(t, setup, `CREATE ROLE shop LOGIN REPLICATION PASSWORD `+pq.QuoteLiteral(password))
	testenv.Exec(t, setup, `CREATE DATABASE shop OWNER shop`)
	testenv.Exec(t, setup, `ALTER SYSTEM SET ssl = on`)
	testenv.Exec(t, setup, `SELECT pg_reload_conf()`)
	testenv.Until(t, setup, `SELECT current_setting('ssl') = 'on'`)
	return s
}

func (s *server) url(password, mode string, trusted *testenv.Certificate) string {
	query := url.Values{"sslmode": {mode}, "sslrootcert": {trusted.CertFile}}
	return (&url.URL{Scheme: "postgres", User: url.UserPassword("shop", password), Host: s.address, Path: "/shop", RawQuery: query.Encode()}).String()
}

// serve runs a, and returns a function that sees one more event through to a handler.
func (s *server) serve(t *testing.T, a *app.App, topic string) (roundTrip func()) {
	pings := outbox.Define[int](topic, "Ping")
	a.Handle("ping", app.On(pings, func(context.Context, *app.Tx, int) error { return nil }))
	testenv.Background(t, a.Run)
	return func() {
		id := testenv.Value[string](t, s.admin, `SELECT tailrace.publish($1, NULL, NULL, 'Ping', '1')`, topic)
		testenv.Until(t, s.admin, `SELECT state = 'applied' FROM tailrace.inbox WHERE message_id = $1`, id)
	}
}

func open(t *testing.T, cfg config.Config) *sql.DB {
	db, err := app.Open(cfg)
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	return db
}

func TestServiceAndItsReplicationStreamRunOverVerifiedTLS(t *testing.T) {
	s, kafka := startServer(t, "127.0.0.1"), testenv.FakeKafka(t)
	cfg := config.Config{
		DatabaseURL: s.url(password, "verify-full", s.authority), Source: config.SourceCDC,
		Kafka: config.Kafka{Brokers: kafka.Addrs}, Logger: testenv.Logger(t),
	}
	db := open(t, cfg)
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	a, err := app.New(db, cfg, app.WithCDC(cdc.New))
	require.NoError(t, err)
	s.serve(t, a, kafka.Topic(t, 1))()
	testenv.Until(t, s.admin, `SELECT ssl FROM pg_stat_replication JOIN pg_stat_ssl USING (pid)`)
}

func TestVerifyFullRefusesAnotherHostsCertificate(t *testing.T) {
	s := startServer(t, "db.test")
	requireRefusal(t, s.url(password, "verify-full", s.authority), "cannot validate certificate for 127.0.0.1")
}

func TestRunSaysWhyTheDatabaseCannotBeReached(t *testing.T) {
	s := startServer(t, "127.0.0.1")
	requireRefusal(t, s.url(password, "verify-full", testenv.Authority(t)), "certificate signed by unknown authority")
	requireRefusal(t, s.url("shut sesame", "verify-full", s.authority), "password authentication failed")
	requireRefusal(t, s.url(password, "disable", s.authority), "no encryption")
}

func requireRefusal(t *testing.T, databaseURL, says string) {
	t.Helper()
	cfg := config.Config{DatabaseURL: databaseURL}
	a, err := app.New(open(t, cfg), cfg)
	require.NoError(t, err)
	err = a.Run(t.Context())
	require.ErrorContains(t, err, says)
	require.NotContains(t, err.Error(), "sesame")
}

func TestServiceOutlivesAChangeOfPassword(t *testing.T) {
	s, kafka := startServer(t, "127.0.0.1"), testenv.FakeKafka(t)
	cfg := config.Config{DatabaseURL: s.url("", "verify-full", s.authority), Kafka: config.Kafka{Brokers: kafka.Addrs}, Logger: testenv.Logger(t)}
	var vault atomic.Pointer[string]
	var asked atomic.Int64
	vault.Store(new(password))
	currentPassword := func(context.Context) (string, error) { asked.Add(1); return *vault.Load(), nil }

	settings, err := pq.NewConfig(cfg.DatabaseURL)
	require.NoError(t, err)
	db := sql.OpenDB(rotating{settings, currentPassword})
	db.SetMaxOpenConns(32)
	db.SetMaxIdleConns(32)
	a, err := app.New(db, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	roundTrip := s.serve(t, a, kafka.Topic(t, 1))
	roundTrip()

	// For a while the vault is behind the server, and no connection can be made.
	testenv.Exec(t, s.admin, `ALTER ROLE shop PASSWORD 'renewed'`)
	before := asked.Load()
	testenv.Eventually(t, "attempts with the old password", func() bool {
		testenv.Exec(t, s.admin, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'shop'`)
		return asked.Load() > before+5
	})
	vault.Store(new("renewed"))
	roundTrip()
}
