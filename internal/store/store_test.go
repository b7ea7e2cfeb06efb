package store_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func migrated(t *testing.T) (*sql.DB, *store.Store) {
	db := testenv.Open(t, testenv.DatabaseURL(t))
	require.NoError(t, migrations.Up(t.Context(), db, config.Config{Logger: testenv.Logger(t)}))
	return db, store.New(db, "tailrace")
}

func TestCommitAfterAnIgnoredErrorSaysSo(t *testing.T) {
	_, s := migrated(t)
	err := s.InTx(t.Context(), nil, func(tx store.Tx) error {
		_, _ = tx.ExecContext(t.Context(), `SELECT 1 / 0`)
		return nil
	})
	require.ErrorContains(t, err, "its error was ignored")
}

func TestServerWithNoTLSIsAnsweredWithTheSetting(t *testing.T) {
	bare, _, _ := strings.Cut(testenv.DatabaseURL(t), "?")
	db, err := store.Open(bare)
	require.NoError(t, err)
	defer db.Close()
	require.ErrorContains(t, db.PingContext(t.Context()), "?sslmode=disable")
}

func TestOutboxIsNeverReadOnAStandby(t *testing.T) {
	ctx, primary := t.Context(), testenv.Postgres(t, map[string]string{"fsync": "off"})
	require.NoError(t, migrations.Up(ctx, testenv.Open(t, primary.URL("postgres")), config.Config{Logger: testenv.Logger(t)}))
	standby, err := primary.StartStandby(ctx, "standby")
	require.NoError(t, err)
	t.Cleanup(standby.Stop)
	s := store.New(testenv.Open(t, standby.URL("postgres")), "tailrace")
	read := func() error { return s.Outbox.View(ctx, func(context.Context, *store.View) error { return nil }) }

	err = read()
	require.ErrorContains(t, err, "standby")
	require.False(t, store.Misconfigured(err), "it may be promoted")
	require.NoError(t, standby.Promote(ctx))
	require.NoError(t, read())
}
