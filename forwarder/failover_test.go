package forwarder_test

import (
	"context"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// directAndPooled runs a test twice: on PostgreSQL itself, and behind PgBouncer in
// transaction mode with none of lib/pq's settings for poolers.
func directAndPooled(t *testing.T, test func(r *rig, databaseURL string)) {
	t.Parallel()
	t.Run("direct", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, testenv.Kafka(t))
		test(r, r.cfg.DatabaseURL)
	})
	t.Run("behind PgBouncer", func(t *testing.T) {
		t.Parallel()
		r := newRig(t, testenv.Kafka(t))
		pooled, err := url.Parse(testenv.PgBouncer(t, r.cfg.DatabaseURL))
		require.NoError(t, err)
		pooled.RawQuery = "sslmode=disable"
		test(r, pooled.String())
	})
}

func (r *rig) active(fence int) {
	r.Helper()
	testenv.Until(r, r.db, `SELECT fence >= $1 AND holder IS NOT NULL FROM tailrace.lease`, fence)
}

func TestCleanStopHandsOverWithoutWaitingForTheLease(t *testing.T) {
	directAndPooled(t, func(r *rig, databaseURL string) {
		r.cfg.Forwarder.LeaseTTL = time.Hour
		topic := r.kafka.Topic(r, 3)
		stop := r.forwardVia(databaseURL, r.broker())
		r.active(1)
		var standbySent atomic.Int64
		r.forwardVia(databaseURL, r.broker(), forwarder.WithObserver(func(s forwarder.Send) { standbySent.Add(int64(len(s.Latencies))) }))
		r.publish(series(topic, 5, 0, 300)...)
		r.unsent(0)
		require.Zero(r, standbySent.Load())

		r.publish(series(topic, 5, 300, 600)...)
		require.NoError(r, stop())
		r.publish(series(topic, 5, 600, 900)...)
		r.unsent(0)
		r.arrivedInOrder(topic, 900)
		require.Len(r, r.kafka.ReadAll(r, topic), 900, "a clean stop repeats nothing")
	})
}

func TestFrozenForwarderIsReplacedAndRepeatsOneBatchAtMost(t *testing.T) {
	directAndPooled(t, func(r *rig, databaseURL string) {
		r.cfg.Forwarder.LeaseTTL, r.cfg.Forwarder.BatchSize = 1500*time.Millisecond, 50
		topic := r.kafka.Topic(r, 3)
		r.publish(series(topic, 5, 0, 500)...)

		// It freezes with a batch in hand and more read ahead.
		network, proxied := testenv.ProxyDatabase(r, databaseURL)
		real, frozen, thawed, woke := r.broker(), make(chan struct{}), make(chan struct{}), make(chan struct{})
		var sends atomic.Int64
		stop := r.forwardVia(proxied, publisherFunc(func(_ context.Context, topic string, records []*broker.Record) error {
			if sends.Add(1) == 1 {
				defer close(woke)
				network.Silence()
				close(frozen)
				<-thawed
			}
			return real.PublishBatch(context.Background(), topic, records)
		}))
		thaw := sync.OnceFunc(func() { network.Heal(); close(thawed) })
		defer thaw()
		<-frozen

		r.cfg.Forwarder.LeaseTTL = time.Minute
		r.forwardVia(databaseURL, r.broker())
		r.publish(series(topic, 5, 500, 600)...)
		r.unsent(0)
		thaw()
		<-woke
		require.NoError(r, stop())

		r.arrivedInOrder(topic, 600)
		require.EqualValues(r, 1, sends.Load())
		require.Equal(r, 600, r.count("PUBLISHED"))
	})
}

func TestDeposedForwarderCanWriteNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	event := numbered("topic", "k", 1)
	event.ID = "only"
	r.publish(event)
	created := testenv.Value[time.Time](t, r.db, `SELECT created_at FROM tailrace.events`)
	ctx, s := t.Context(), store.New(r.db, "tailrace")
	old, _, err := s.Lease.Acquire(ctx, "old", time.Hour, store.LeaseReport{})
	require.NoError(t, err)
	_, _, err = s.Lease.Acquire(ctx, "new", time.Hour, store.LeaseReport{})
	require.ErrorIs(t, err, store.ErrDeposed)
	testenv.Exec(t, r.db, `UPDATE tailrace.lease SET expires_at = now() - interval '1 second'`)
	current, _, err := s.Lease.Acquire(ctx, "new", time.Hour, store.LeaseReport{})
	require.NoError(t, err)

	_, err = s.Lease.Renew(ctx, old, time.Hour, store.LeaseReport{})
	require.ErrorIs(t, err, store.ErrDeposed)
	require.ErrorIs(t, s.Outbox.MoveToHistory(ctx, old, store.Move{Acks: []store.Ack{{Seq: 1, CreatedAt: created}}}), store.ErrDeposed)
	_, err = s.Outbox.Fail(ctx, old, store.Refusal{Event: &store.Event{Seq: 1, ID: "only"}, Reason: context.Canceled})
	require.ErrorIs(t, err, store.ErrDeposed)
	require.NoError(t, s.Lease.Release(ctx, old))
	require.Equal(t, "new", testenv.Value[string](t, r.db, `SELECT holder FROM tailrace.lease`))

	// Nor does an ack of another event that once had the same number move this one.
	require.NoError(t, s.Outbox.MoveToHistory(ctx, current, store.Move{Acks: []store.Ack{{Seq: 1, CreatedAt: created.Add(-time.Microsecond)}}}))
	require.Equal(t, 1, r.count("INIT"))
	require.NoError(t, s.Outbox.MoveToHistory(ctx, current, store.Move{Acks: []store.Ack{{Seq: 1, CreatedAt: created}}}))
	require.Equal(t, 1, r.count("PUBLISHED"))
}

func TestSilentDatabaseIsWaitedOut(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	r.cfg.Forwarder.LeaseTTL, r.cfg.ShutdownTimeout = 3*time.Second, 10*time.Second
	topic := r.kafka.Topic(t, 1)
	network, proxied := testenv.ProxyDatabase(t, r.cfg.DatabaseURL)
	r.forwardVia(proxied, r.broker())
	r.active(1)
	network.Silence()
	r.publish(series(topic, 2, 0, 10)...)
	testenv.Until(t, r.db, `SELECT expires_at < now() - interval '1.5 seconds' FROM tailrace.lease`)
	network.Heal()
	r.unsent(0)
	r.arrivedInOrder(topic, 10)
}

func TestRunFailsWhenItsSchemaIsGone(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	f, err := forwarder.New(r.db, r.broker(), r.cfg)
	require.NoError(t, err)
	failed := make(chan error)
	go func() { failed <- f.Run(t.Context()) }()
	r.active(1)
	testenv.Exec(t, r.db, `ALTER SCHEMA tailrace RENAME TO elsewhere`)
	require.ErrorContains(t, <-failed, "migrate it")
}

func TestFollowerWithNoBrokerMakesWayForOneThatCanSend(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	r.cfg.Source, r.cfg.Forwarder.LeaseTTL = config.SourceDebezium, 2*time.Second
	r.forwardVia(r.cfg.DatabaseURL, nil)
	r.active(1)
	r.publish(numbered(topic, "k", 1))
	r.forward()
	r.unsent(0)
	r.arrivedInOrder(topic, 1)
}

func TestNewTermDoesNotOverlapASendThatTheLastOneLeft(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	r.cfg.ShutdownTimeout = 2 * time.Second
	topic := r.kafka.Topic(t, 1)
	r.publish(series(topic, 2, 0, 10)...)
	real, stuck, freed := r.broker(), make(chan struct{}), make(chan struct{})
	free := sync.OnceFunc(func() { close(freed) })
	defer free()
	var calls atomic.Int64
	r.forwardVia(r.cfg.DatabaseURL, publisherFunc(func(ctx context.Context, topic string, records []*broker.Record) error {
		if calls.Add(1) == 1 { // as a Watermill publisher does, which takes no context
			close(stuck)
			<-freed
		}
		return real.PublishBatch(ctx, topic, records)
	}))
	<-stuck
	testenv.Exec(t, r.db, `UPDATE tailrace.lease SET rewinds = rewinds + 1`)
	testenv.Until(t, r.db, `SELECT report -> 'paused' ? $1 OR NOT EXISTS (SELECT FROM tailrace.outbox_events) FROM tailrace.lease`, topic)
	require.EqualValues(t, 1, calls.Load())
	free()
	r.unsent(0)
	r.arrivedInOrder(topic, 10)
}
