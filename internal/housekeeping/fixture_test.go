package housekeeping

import (
	"crypto/rand"
	"database/sql"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const oneDay = 24 * time.Hour

// fixture is a migrated database. The test acts as its owner, and housekeeping
// as a role with no right to change the schema.
type fixture struct {
	*testing.T
	owner, service *sql.DB
	serviceURL     string
}

func newFixture(t *testing.T) *fixture {
	t.Parallel()
	ownerURL := testenv.DatabaseURL(t)
	f := &fixture{T: t, owner: testenv.Open(t, ownerURL)}
	require.NoError(t, migrations.Up(t.Context(), f.owner, config.Config{Logger: testenv.Logger(t)}))

	role := "service_" + strings.ToLower(rand.Text())
	f.exec(fmt.Sprintf(`CREATE ROLE %[1]s LOGIN PASSWORD '%[1]s';
		ALTER ROLE %[1]s SET timezone = 'Pacific/Kiritimati';
		ALTER ROLE %[1]s SET default_transaction_isolation = 'serializable';
		GRANT USAGE ON SCHEMA tailrace TO %[1]s;
		GRANT SELECT, INSERT, UPDATE, DELETE ON tailrace.housekeeping, tailrace.retention, tailrace.history_days, tailrace.inbox, tailrace.inbox_probation, tailrace.sagas TO %[1]s;
		GRANT SELECT ON tailrace.outbox_history TO %[1]s;
		GRANT EXECUTE ON FUNCTION tailrace.extend_history, tailrace.drop_history, tailrace.kept_days TO %[1]s`, role))
	u, err := url.Parse(ownerURL)
	require.NoError(t, err)
	u.User = url.UserPassword(role, role)
	f.serviceURL = u.String()
	f.service = testenv.Open(t, f.serviceURL)
	return f
}

func (f *fixture) exec(query string, args ...any) {
	f.Helper()
	_, err := f.owner.ExecContext(f.Context(), query, args...)
	require.NoError(f, err)
}

func (f *fixture) count(from string, args ...any) (n int) {
	f.Helper()
	require.NoError(f, f.owner.QueryRowContext(f.Context(), `SELECT count(*) FROM `+from, args...).Scan(&n))
	return n
}

// open runs a statement in a transaction that stays open.
func (f *fixture) open(query string) *sql.Tx {
	f.Helper()
	tx, err := f.owner.BeginTx(f.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	require.NoError(f, err)
	_, err = tx.ExecContext(f.Context(), query)
	require.NoError(f, err)
	return tx
}

// pastDay makes a day of history with events of the aggregates 0 to 9, and returns its date.
func (f *fixture) pastDay(ago, events int) string {
	f.Helper()
	start := time.Now().UTC().Truncate(oneDay).AddDate(0, 0, -ago)
	f.exec(fmt.Sprintf(`CREATE TABLE tailrace.outbox_history_%s PARTITION OF tailrace.outbox_history FOR VALUES FROM ('%s') TO ('%s')`,
		start.Format("20060102"), start.Format(time.RFC3339), start.Add(oneDay).Format(time.RFC3339)))
	f.exec(`INSERT INTO tailrace.outbox_history (seq, created_at, finished_at, discarded, id, topic, aggregate_id, source, payload)
		SELECT n, $1, $1, false, 'event-' || n / 3, 'orders', n % 10, 'shop', convert_to('secret of ' || n % 10, 'UTF8')
		FROM generate_series(1, $2::integer) AS n`, start, events)
	return start.Format(time.DateOnly)
}

func (f *fixture) keeper(retention config.Retention) *Keeper {
	f.Helper()
	cfg, err := config.Config{Retention: retention, Logger: testenv.Logger(f)}.Resolve()
	require.NoError(f, err)
	k := New(store.New(f.service, cfg.Schema), cfg)
	k.dropAttempts = 2
	return k
}

func (f *fixture) pass(k *Keeper) Report {
	f.Helper()
	report, err := k.Pass(f.Context())
	require.NoError(f, err)
	return report
}

// forward runs a forwarder to the end of the test, and returns a topic for it.
func (f *fixture) forward() (topic string) {
	f.Helper()
	server := testenv.Kafka(f)
	cfg := config.Config{Kafka: config.Kafka{Brokers: server.Addrs}, Logger: testenv.Logger(f)}
	publisher, err := kafka.New(cfg)
	require.NoError(f, err)
	running, err := forwarder.New(f.owner, publisher, cfg)
	require.NoError(f, err)
	done := make(chan error, 1)
	go func() { done <- running.Run(f.Context()) }()
	f.Cleanup(func() {
		require.NoError(f, <-done)
		require.NoError(f, publisher.Close())
	})
	return server.Topic(f, 1)
}

// publish returns once the forwarder has moved the new event to history.
func (f *fixture) publish(topic string) {
	f.Helper()
	var id string
	require.NoError(f, f.owner.QueryRowContext(f.Context(), `SELECT tailrace.publish($1, 'order', '1', 'Made', '{}')`, topic).Scan(&id))
	testenv.Eventually(f, "the event to leave the outbox", func() bool {
		return f.count(`tailrace.outbox_events WHERE id = $1`, id) == 0
	})
}
