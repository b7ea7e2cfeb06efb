package admin_test

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func paused(s admin.Status) bool {
	return slices.ContainsFunc(s.Topics, func(t admin.TopicStatus) bool { return t.Paused != "" })
}

func TestStatusCountsTheBacklogWithNoForwarder(t *testing.T) {
	r := newRig(t)
	empty, err := json.Marshal(r.status())
	require.NoError(t, err)
	require.NotContains(t, string(empty), "null")

	failed := r.publish("orders", "a", 0)
	r.publish("orders", "a", 1)
	r.publish("orders", "b", 0)
	r.publish("mail", "a", 0)
	r.exec(`UPDATE tailrace.outbox_events SET created_at = now() - interval '1 hour' WHERE id = $1`, failed)
	testenv.FailEvents(t, r.db, `id = $1`, failed)

	s := r.status()
	require.EqualValues(t, 4, s.Unsent)
	require.EqualValues(t, 1, s.Failed)
	require.InDelta(t, 3700, float64(s.OldestUnsentAge), 100)
	require.False(t, s.Forwarder.Active)
	require.WithinDuration(t, s.At, s.Topics[1].FailedSince, time.Minute)
	for i := range s.Topics {
		s.Topics[i].OldestUnsentAge, s.Topics[i].FailedSince = 0, time.Time{}
	}
	require.Equal(t, []admin.TopicStatus{{Topic: "mail", Unsent: 1}, {Topic: "orders", Unsent: 3, Failed: 1, Held: 1}}, s.Topics)
}

func TestStatusTakesRateAndLatencyFromTheLastMinuteOnly(t *testing.T) {
	r := newRig(t)
	// The recent rows are dated a little ahead, so that no pause takes them out of the minute.
	r.exec(`INSERT INTO tailrace.outbox_history (seq, created_at, finished_at, discarded, id, topic, source)
		SELECT n, at - make_interval(secs => n), at, n > 100, n, topic, 'test'
		FROM generate_series(1, 110) n, (VALUES ('orders', now() + interval '5 minutes'), ('old', now() - interval '2 minutes')) t (topic, at)
		WHERE at >= date_trunc('day', now(), 'UTC')`)

	s := r.status()

	require.Len(t, s.Topics, 1)
	require.InDelta(t, 100, s.Rate*float64(s.RateWindow), 0.01)
	require.EqualValues(t, 50, s.Topics[0].LatencyP50)
	require.EqualValues(t, 99, s.Topics[0].LatencyP99)
}

func TestStatusReadsOnlyTheTailOfALargeDay(t *testing.T) {
	r := newRig(t)
	var s admin.Status
	// It goes round again only if the minute or the day ends meanwhile.
	testenv.Eventually(t, "a rate", func() bool {
		// One row a page: 5,000 pages, of which the tail is the last 4,096.
		r.exec(`DO $$ BEGIN EXECUTE format('ALTER TABLE tailrace.outbox_history_%s SET (fillfactor = 10)',
			to_char(now() AT TIME ZONE 'UTC', 'YYYYMMDD')); END $$;
			INSERT INTO tailrace.outbox_history (seq, created_at, finished_at, discarded, id, topic, source, payload)
			SELECT n, now(), now(), false, n, CASE WHEN n <= 500 THEN 'head' ELSE 'tail' END, 'test', repeat('x', 500)::bytea
			FROM generate_series(1, 5000) n`)
		s = r.status()
		return s.Rate > 0
	})

	require.Len(t, s.Topics, 1)
	require.InDelta(t, 4096, s.Rate*float64(s.RateWindow), 100)
}

func TestStatusShowsTheLeaseAPausedTopicAndEachHandler(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t))
	topic, missing := r.kafka.Topic(t, 2), r.kafka.Name(t, "missing")
	r.broken.Store(true)
	stop := r.serve(func(a *app.App) { r.record(a, "stock", topic) })
	r.publish(topic, "a", 0)
	held := r.publish(topic, "a", 1)
	r.publish(topic, "a", 2)
	r.publish(topic, "b", 100)
	r.publish(missing, "a", 0)

	s := r.await("all to be stuck", func(s admin.Status) bool {
		return s.Dead == 1 && s.Held == 2 && s.Parked == 1 && paused(s) && s.Handlers[0].Lag != nil && *s.Handlers[0].Lag == 0
	})

	require.True(t, s.Forwarder.Active)
	require.NotEmpty(t, s.Forwarder.Holder)
	require.Equal(t, "polling", s.Forwarder.Source)
	require.Contains(t, s.Topics[0].Paused, "create the topic")
	require.Equal(t, []string{topic}, s.Handlers[0].Topics)
	require.Equal(t, held, s.Handlers[0].OldestHeldID)
	require.Positive(t, s.Handlers[0].OldestHeldAge)

	require.NoError(t, stop())
	r.serve(nil)
	for n := range 5 {
		r.publish(topic, "c", n)
	}
	r.await("a lag of 5", func(s admin.Status) bool { return s.Handlers[0].Lag != nil && *s.Handlers[0].Lag == 5 })
}

func TestTheEndOfAProducersTransactionIsNoLag(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	r.subscribe("stock", topic)
	producer := r.kafka.Client(t, kgo.TransactionalID(r.kafka.Name(t, "producer")))
	for range 2 {
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic}).FirstErr())
		require.NoError(t, producer.EndTransaction(t.Context(), kgo.TryCommit))
	}
	r.await("a lag of the 2 records", func(s admin.Status) bool { return s.Handlers[0].Lag != nil && *s.Handlers[0].Lag == 2 })
}

func TestAbortedRecordsAreNoLag(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	r.subscribe("stock", topic)
	producer := r.kafka.Client(t, kgo.TransactionalID(r.kafka.Name(t, "producer")), kgo.ProducerBatchCompression(kgo.NoCompression()))
	transact := func(records, bytes int, end kgo.TransactionEndTry) {
		require.NoError(t, producer.BeginTransaction())
		for range records {
			require.NoError(t, producer.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: make([]byte, bytes)}).FirstErr())
		}
		require.NoError(t, producer.EndTransaction(t.Context(), end))
	}
	lagIs := func(n int64) {
		t.Helper()
		r.await("the lag", func(s admin.Status) bool { return s.Handlers[0].Lag != nil && *s.Handlers[0].Lag == n })
	}
	transact(10, 300_000, kgo.TryAbort) // more than one fetch takes
	transact(1, 1, kgo.TryAbort)
	lagIs(0)
	transact(3, 1, kgo.TryCommit)
	transact(2, 1, kgo.TryAbort)
	lagIs(3)
}

func TestStatusAnswersWithoutLagWhileKafkaIsSilent(t *testing.T) {
	cluster, proxy := testenv.ProxiedKafka(t)
	r := newRig(t).withKafka(cluster)
	r.subscribe("stock", cluster.Topic(t, 1))
	r.publish("orders", "a", 0)
	r.await("the lag", func(s admin.Status) bool { return s.Handlers[0].Lag != nil })

	proxy.Silence()
	s := r.status()

	require.EqualValues(t, 1, s.Unsent)
	require.Nil(t, s.Handlers[0].Lag)
	require.Contains(t, s.BrokerTrouble, "did not answer")
}

func TestAnUnmigratedSchemaNamesTheCommandToRun(t *testing.T) {
	r := newRig(t).configure(func(cfg *config.Config) { cfg.Schema = "elsewhere" })

	_, err := r.Status(r.ctx)

	require.ErrorIs(t, err, migrations.ErrOutdated)
	require.ErrorContains(t, err, "tailrace migrate")
}
