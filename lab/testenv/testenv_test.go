package testenv_test

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestDatabaseIsDroppedDespiteOpenSessions(t *testing.T) {
	t.Parallel()
	observer := testenv.Open(t, testenv.DatabaseURL(t))
	outer := t
	var name string
	t.Run("user", func(t *testing.T) {
		db := testenv.Open(outer, testenv.DatabaseURL(t))
		require.NoError(t, db.QueryRow("SELECT current_database()").Scan(&name))
		_, err := db.Exec("SELECT pg_create_logical_replication_slot('left_open', 'pgoutput', true)")
		require.NoError(t, err)
	})

	var exists bool
	require.NoError(t, observer.QueryRow("SELECT EXISTS (SELECT FROM pg_database WHERE datname = $1)", name).Scan(&exists))
	require.False(t, exists)
}

func TestProxiedDatabaseGoesDownAndComesBack(t *testing.T) {
	t.Parallel()
	proxy, url := testenv.ProxyDatabase(t, testenv.DatabaseURL(t))
	db := testenv.Open(t, url)
	require.NoError(t, db.Ping())
	proxy.Refuse()
	require.Error(t, db.Ping())
	proxy.Heal()
	require.NoError(t, db.Ping())
}

func TestRecordsMakeTheRoundTrip(t *testing.T) {
	t.Parallel()
	broker := testenv.Kafka(t)
	topic := broker.Topic(t, 2, "max.message.bytes=2048")
	require.Empty(t, broker.ReadAll(t, topic))

	broker.AddPartitions(t, topic, 3)
	broker.Produce(t, &kgo.Record{Topic: topic, Partition: 2, Value: []byte("placed")})
	require.EqualValues(t, 2, broker.Read(t, topic, 1)[0].Partition)

	broker.Produce(t, &kgo.Record{Topic: topic, Key: []byte("k")}, &kgo.Record{Topic: topic})
	require.Len(t, broker.ReadAll(t, topic), 3)
}

func TestBrokerHelpersGoAroundTheProxy(t *testing.T) {
	t.Parallel()
	broker, proxy := testenv.ProxiedKafka(t)
	require.Equal(t, []string{proxy.Addr()}, broker.Addrs)

	proxy.Silence()
	topic := broker.Topic(t, 1)
	broker.Produce(t, &kgo.Record{Topic: topic})
	require.Len(t, broker.ReadAll(t, topic), 1)
}

func TestLoggerOutlivesItsTest(t *testing.T) {
	t.Parallel()
	var logger *slog.Logger
	t.Run("owner", func(t *testing.T) { logger = testenv.Logger(t) })
	require.NotPanics(t, func() { logger.Info("late") })
}
