package drivers_test

import (
	"context"
	"database/sql"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

const pooled = 4

func openTailrace(t *testing.T, url string) *sql.DB {
	db, err := app.Open(config.Config{DatabaseURL: url})
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func roomy(db *sql.DB) *sql.DB {
	db.SetMaxIdleConns(pooled)
	return db
}

// fill leaves a pool with idle connections, all of which lead to a standby.
func fill(t *testing.T, db *sql.DB) {
	for range pooled {
		tx, err := db.BeginTx(t.Context(), &sql.TxOptions{ReadOnly: true})
		require.NoError(t, err)
		defer tx.Rollback()
		var standby bool
		require.NoError(t, tx.QueryRow(`SELECT pg_is_in_recovery()`).Scan(&standby))
		require.True(t, standby)
	}
}

func TestPoolsRecoverFromConnectionsToADemotedPrimary(t *testing.T) {
	t.Parallel()
	demoted := testenv.Postgres(t, map[string]string{"fsync": "off"})
	promoted := testenv.Standby(t, demoted)
	require.NoError(t, demoted.SwitchOver(t.Context(), promoted))
	primary := testenv.Open(t, promoted.URL("postgres"))

	// stale returns a pool that was filled before its address followed the failover.
	stale := func(t *testing.T, open func(*testing.T, string) *sql.DB) (*sql.DB, config.Config) {
		cfg := config.Config{Logger: testenv.Logger(t)}
		require.NoError(t, migrations.Up(t.Context(), primary, cfg))
		testenv.Until(t, testenv.Open(t, demoted.URL("postgres")), `SELECT count(*) > 0 FROM tailrace.migrations`)
		address, url := testenv.ProxyDatabase(t, demoted.URL("postgres"))
		db := open(t, url)
		require.ErrorContains(t, store.New(db, "tailrace").Ping(t.Context()), "standby", "the process is not ready")
		fill(t, db)
		address.Redirect(promoted.Addr())
		return db, cfg
	}
	for name, open := range map[string]func(*testing.T, string) *sql.DB{
		"app.Open": openTailrace,
		"lib/pq":   func(t *testing.T, url string) *sql.DB { return roomy(testenv.Open(t, url)) },
		"pgx":      func(t *testing.T, url string) *sql.DB { return roomy(openPgxSQL(t, url)) },
		"a pgxpool": func(t *testing.T, url string) *sql.DB {
			db := stdlib.OpenDBFromPool(openPgxPool(t, url))
			t.Cleanup(func() { _ = db.Close() })
			return db
		},
	} {
		t.Run("InTx on "+name, func(t *testing.T) {
			db, cfg := stale(t, open)
			a := newApp(t, db, cfg)
			publish := func(tx *app.Tx) error {
				if tx.Publish(t.Context(), outbox.Event{Topic: "orders"}) != nil {
					return errors.New("an error that hides its cause")
				}
				return nil
			}
			testenv.Eventually(t, "a transaction to commit", func() bool { return a.InTx(t.Context(), publish) == nil })
			if name != "a pgxpool" { // whose idle connections database/sql cannot see
				for range pooled {
					tx, err := db.Begin()
					require.NoError(t, err, "no stale connection is left")
					defer tx.Rollback()
					testenv.Exec(t, tx, `SELECT pg_current_xact_id()`)
				}
			}
			testenv.Exec(t, primary, `DELETE FROM tailrace.outbox_events`)
		})
		t.Run("the forwarder on "+name, func(t *testing.T) {
			db, cfg := stale(t, open)
			kafka := testenv.FakeKafka(t)
			cfg.Kafka.Brokers = kafka.Addrs
			id := testenv.Value[string](t, primary, `SELECT tailrace.publish($1, NULL, NULL, NULL, '1')`, kafka.Topic(t, 1))
			testenv.Background(t, newApp(t, db, cfg).Run)
			testenv.Until(t, primary, `SELECT status = 'PUBLISHED' FROM tailrace.events WHERE id = $1`, id)
		})
	}
	t.Run("the service's own statements on app.Open", func(t *testing.T) {
		db, _ := stale(t, openTailrace)
		testenv.Eventually(t, "a write to succeed", func() bool {
			_, err := db.ExecContext(context.Background(), `CREATE TABLE written ()`)
			return err == nil
		})
	})
}

// A blue/green switch fences the old server with a setting, and leaves it running.
func TestForwarderLeavesAServerThatWasMadeReadOnly(t *testing.T) {
	t.Parallel()
	blue, green := testenv.Postgres(t, map[string]string{"fsync": "off"}), testenv.Postgres(t, map[string]string{"fsync": "off"})
	kafka, old, current := testenv.FakeKafka(t), testenv.Open(t, blue.URL("postgres")), testenv.Open(t, green.URL("postgres"))
	cfg := config.Config{Logger: testenv.Logger(t), Kafka: config.Kafka{Brokers: kafka.Addrs}, Forwarder: config.Forwarder{LeaseTTL: time.Second}}
	require.NoError(t, errors.Join(migrations.Up(t.Context(), old, cfg), migrations.Up(t.Context(), current, cfg)))
	address, url := testenv.ProxyDatabase(t, blue.URL("postgres"))
	testenv.Background(t, newApp(t, openTailrace(t, url), cfg).Run)
	testenv.Until(t, old, `SELECT holder IS NOT NULL FROM tailrace.lease`)

	testenv.Exec(t, old, `ALTER SYSTEM SET default_transaction_read_only = on`)
	testenv.Exec(t, old, `SELECT pg_reload_conf()`)
	address.Redirect(green.Addr())
	testenv.Exec(t, current, `SELECT tailrace.publish($1, NULL, NULL, NULL, '1')`, kafka.Topic(t, 1))
	testenv.Until(t, current, `SELECT status = 'PUBLISHED' FROM tailrace.events`)
}
