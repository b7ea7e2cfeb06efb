package forwarder_test

import (
	"database/sql"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/forwarder"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// meter dials the database, and counts the bytes that come from it.
type meter struct{ received atomic.Int64 }

func (m *meter) Dial(network, address string) (net.Conn, error) {
	return m.DialTimeout(network, address, time.Minute)
}

func (m *meter) DialTimeout(network, address string, timeout time.Duration) (net.Conn, error) {
	conn, err := net.DialTimeout(network, address, timeout)
	return meteredConn{conn, m}, err
}

type meteredConn struct {
	net.Conn
	*meter
}

func (c meteredConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	c.received.Add(int64(n))
	return n, err
}

func TestBacklogOfLargeEventsIsFetchedAboutOnce(t *testing.T) {
	t.Parallel()
	const events, each = 150, 20_000
	r := newRig(t, testenv.Kafka(t))
	r.cfg.Forwarder.BatchBytes = 4 * each
	topic := r.kafka.Topic(t, 1)
	testenv.Exec(t, r.db, `SELECT tailrace.publish_bytes($1, NULL, 'k', NULL, lpad(n::text, $2, '0')::bytea, NULL)
		FROM generate_series(1, $3) n`, topic, each, events)

	var network meter
	connector, err := pq.NewConnector(r.cfg.DatabaseURL)
	require.NoError(t, err)
	connector.Dialer(&network)
	db := sql.OpenDB(connector)
	t.Cleanup(func() { db.Close() })
	f, err := forwarder.New(db, r.broker(), r.cfg)
	require.NoError(t, err)
	testenv.Background(t, f.Run)

	r.unsent(0)
	r.arrivedInOrder(topic, events)
	require.Less(t, network.received.Load(), int64(3*events*each))
}

func TestReadsThatOutlastTheirDeadlineStillGetThrough(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	topic := r.kafka.Topic(t, 3)
	r.publish(series(topic, 5, 0, 300)...)
	r.forward(noSweep, forwarder.WithReadTimeout(time.Microsecond))
	r.unsent(0)
	r.arrivedInOrder(topic, 300)
}

func TestShortStatementTimeoutStopsNeitherASlowReadNorASlowMove(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	r.publish(series(topic, 2, 0, 10)...)
	// The policy makes each row as slow to reach as a million dead ones would. It binds no superuser.
	role := testenv.Value[string](t, r.db, `SELECT 'forwarder_' || current_database()`)
	testenv.Exec(t, r.db, `CREATE ROLE `+role+`;`+store.GrantScript("tailrace", role, []string{"forwarder"})+`
		CREATE FUNCTION public.slow(seq bigint) RETURNS boolean LANGUAGE sql RETURN pg_sleep(CASE seq WHEN 1 THEN 0.4 ELSE 0 END) IS NOT NULL;
		ALTER TABLE tailrace.outbox_events ENABLE ROW LEVEL SECURITY;
		CREATE POLICY slow ON tailrace.outbox_events USING (public.slow(seq))`)
	r.forwardVia(r.cfg.DatabaseURL+"&statement_timeout=300&role="+role, r.broker())
	r.unsent(0)
	r.arrivedInOrder(topic, 10)
}
