package app_test

import (
	"context"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestNothingBeforeTheFirstStartOrOnANewPartitionIsSkipped(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.Kafka.MetadataRefresh = 200 * time.Millisecond
	r.produce("old", 1, 2)
	r.run("h", app.On(r.steps, record("h")))
	r.applied("h", "old", 1, 2)

	r.kafka.AddPartitions(t, r.steps.Topic(), 2)
	record := r.recordOf("new", 1)
	record.Partition = 1
	r.kafka.Produce(t, record)
	r.applied("h", "new", 1)
}

func TestStopLetsARunningHandlerFinishAndStartsNoOther(t *testing.T) {
	eachWay(t, func(t *testing.T, way app.HandlerOption) {
		r := newRig(t)
		running, finish := make(chan struct{}), make(chan struct{})
		a := r.app()
		a.Handle("h", way, r.recordThen("h", func(ctx context.Context, _ step) error {
			close(running)
			<-finish
			return ctx.Err()
		}))
		ctx, sigterm := context.WithCancel(t.Context())
		stop := testenv.Background(t, func(context.Context) error { return a.Run(ctx) })
		r.produce("k", 1)
		<-running
		sigterm()
		r.produce("k", 2)
		close(finish)
		require.NoError(t, stop())
		require.Equal(t, []int64{1}, r.effects("h", "k"))
		r.inbox("parked", 0)
	})
}

func TestHandlerCutOffByAStopIsRedeliveredAndNotPoisoned(t *testing.T) {
	eachWay(t, func(t *testing.T, way app.HandlerOption) {
		r := newRig(t)
		r.cfg.ShutdownTimeout = 8 * time.Second
		r.cfg.Handler.Retry.MaxAttempts = 1
		running := make(chan struct{})
		stop := r.run("h", way, r.recordThen("h", func(ctx context.Context, _ step) error {
			close(running)
			<-ctx.Done()
			return middleware.Permanent(ctx.Err())
		}))
		r.produce("k", 1)
		<-running
		if err := stop(); !errors.Is(err, app.ErrShutdownTimeout) { // a busy machine can cause that
			require.NoError(t, err)
		}
		r.run("h", way, app.On(r.steps, record("h")))
		r.applied("h", "k", 1)
	})
}

func TestRunFailsWhenAHandlerWillNotStop(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.ShutdownTimeout = 500 * time.Millisecond
	running, finish := make(chan struct{}), make(chan struct{})
	defer close(finish)
	stop := r.run("h", r.recordThen("h", func(context.Context, step) error { close(running); <-finish; return nil }))
	r.produce("k", 1)
	<-running
	require.ErrorIs(t, stop(), app.ErrShutdownTimeout)
}

func TestRunFailsWhenASubscriberStopsOrCannotStart(t *testing.T) {
	t.Parallel()
	for want, closeFirst := range map[string]bool{"has stopped": false, "cannot subscribe": true} {
		r := newRig(t)
		pubSub := gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil)
		a := r.app(app.WithBroker(broker.Adapter{Publisher: pubSub, NewSubscriber: func(broker.Subscription) (message.Subscriber, error) { return pubSub, nil }}))
		a.Handle("h", app.On(r.steps, record("h")))
		if closeFirst {
			require.NoError(t, pubSub.Close())
		}
		failed := make(chan error)
		go func() { failed <- a.Run(t.Context()) }()
		if !closeFirst {
			require.NoError(t, a.InTx(t.Context(), func(tx *app.Tx) error { return tx.Publish(t.Context(), r.steps.New(step{"k", 1})) }))
			r.applied("h", "k", 1)
			require.NoError(t, pubSub.Close())
		}
		require.ErrorContains(t, <-failed, want)
	}
}

func TestServiceStartsAndTakesWritesWhileKafkaIsDown(t *testing.T) {
	t.Parallel()
	kafka, network := testenv.ProxiedKafka(t)
	r := newRigOn(t, kafka, 1)
	network.Refuse()
	a, declared := r.app(), stepsOn(kafka.Name(t, "declared"), "Step")
	a.CreateTopics(broker.Topic{Name: declared.Topic(), Partitions: 2})
	a.Handle("h", app.On(declared, record("h")))
	testenv.Background(t, a.Run)
	require.NoError(t, a.InTx(t.Context(), func(tx *app.Tx) error { return tx.Publish(t.Context(), declared.New(step{"k", 1})) }))
	testenv.Until(t, r.db, `SELECT report ? 'paused' FROM tailrace.lease`)
	network.Heal()
	r.applied("h", "k", 1)

	network.Silence()
	require.NoError(t, a.InTx(t.Context(), func(tx *app.Tx) error { return tx.Publish(t.Context(), declared.New(step{"k", 2})) }))
	network.Cut()
	network.Heal()
	r.applied("h", "k", 1, 2)
	network.Silence() // the stop at the test's end must not wait for it
}

func TestDatabaseOutageSpendsNoAttempt(t *testing.T) {
	eachWay(t, func(t *testing.T, way app.HandlerOption) {
		r := newRig(t)
		r.cfg.Handler.Retry.MaxAttempts = 1
		network, proxied := testenv.ProxyDatabase(t, r.cfg.DatabaseURL)
		r.cfg.DatabaseURL = proxied
		var nacks atomic.Int64
		r.cfg.Logger = countLogs(r.cfg.Logger, "Handler returned error", &nacks)
		var once atomic.Bool
		r.run("h", way, app.On(r.steps, func(ctx context.Context, tx *app.Tx, s step) error {
			if s.N == 2 && !once.Swap(true) {
				network.Refuse() // in the middle of an attempt
			}
			return record("h")(ctx, tx, s)
		}))
		r.produce("k", 1, 2, 3)
		testenv.Eventually(t, "several redeliveries", func() bool { return nacks.Load() >= 3 })
		network.Heal()
		r.applied("h", "k", 1, 2, 3)
		require.Zero(t, testenv.Value[int](t, r.db, `SELECT count(attempts) FROM tailrace.inbox`))
	})
}

func TestRebalanceCompletesWhileAMessageKeepsComingBack(t *testing.T) {
	eachWay(t, func(t *testing.T, way app.HandlerOption) {
		r := newRigOn(t, testenv.FakeKafka(t), 2)
		r.cfg.Service, r.cfg.Kafka.SessionTimeout = "svc", 10*time.Second
		var broken atomic.Bool
		var attempts atomic.Int64
		fail := failing(&broken, consume.ErrUnavailable) // a nack, each time
		route := r.recordThen("h", func(ctx context.Context, s step) error { attempts.Add(1); return fail(ctx, s) })
		r.run("h", way, route)
		r.produce("bad", 2, 3)
		testenv.Eventually(t, "a redelivery", func() bool { return attempts.Load() >= 2 })

		r.run("h", way, route)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := r.kafka.Fake.WaitGroupStable(ctx, "svc.h", 2)
		require.NoError(t, err)
		broken.Store(false)
		r.applied("h", "bad", 2, 3)
	})
}

func TestAbortedRecordsAreNeverHandled(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	producer := r.kafka.Client(t, kgo.TransactionalID(r.kafka.Name(t, "producer")))
	for n, end := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit} {
		require.NoError(t, producer.BeginTransaction())
		require.NoError(t, producer.ProduceSync(t.Context(), r.recordOf("k", n)).FirstErr())
		require.NoError(t, producer.EndTransaction(t.Context(), end))
	}
	r.run("h", app.On(r.steps, record("h")))
	r.applied("h", "k", 0, 2)
}

func TestUnreadableTopicDoesNotStopAHandlersOtherTopic(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, testenv.FakeKafka(t), 1)
	missing, forbidden := stepsOn(r.kafka.Name(t, "missing"), "Step"), stepsOn(r.kafka.Topic(t, 1), "Step")
	ban := r.kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: forbidden.Topic(), Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.run("h", app.On(r.steps, record("h")), app.On(missing, record("h")), app.On(forbidden, record("h")))
	r.produce("k", 1)
	r.applied("h", "k", 1)

	ban.Remove()
	r.kafka.CreateTopic(t, missing.Topic(), 1)
	for _, r.steps = range []outbox.Definition[step]{missing, forbidden} {
		r.produce(r.steps.Topic(), 1)
		r.applied("h", r.steps.Topic(), 1)
	}
}

// wholePath publishes through a handler that fails for a while, with every role
// in one process, and checks the result.
func wholePath(r *rig) {
	var attempts atomic.Int64
	a := r.app()
	a.Handle("h", app.BatchSize(5), app.FromNow(), r.recordThen("h", func(_ context.Context, s step) error {
		if s.N == 2 && attempts.Add(1) < 8 {
			return errors.New("not yet")
		}
		return nil
	}))
	testenv.Background(r, a.Run)
	testenv.Until(r, r.db, `SELECT count(*) = 1 FROM tailrace.handler_topics`)
	for n := range 4 {
		require.NoError(r, a.InTx(r.Context(), func(tx *app.Tx) error { return tx.Publish(r.Context(), r.steps.New(step{`k\`, n + 1})) }))
	}
	r.applied("h", `k\`, 1, 2, 3, 4)
	testenv.Until(r, r.db, `SELECT count(*) = 4 FROM tailrace.events WHERE status = 'PUBLISHED' AND now() - created_at < interval '5 minutes'`)
	for _, h := range r.kafka.ReadAll(r, r.steps.Topic())[0].Headers {
		if h.Key == "ce_time" {
			created, err := time.Parse(time.RFC3339Nano, string(h.Value))
			require.NoError(r, err)
			require.WithinDuration(r, time.Now(), created, 5*time.Minute)
		}
	}
}

func TestDatabasesOwnDefaultsMakeNoDifference(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	testenv.Exec(t, r.db, `DROP SCHEMA tailrace CASCADE`)
	database := testenv.Value[string](t, r.db, `SELECT quote_ident(current_database())`)
	for _, setting := range []string{
		`timezone = 'Pacific/Kiritimati'`, `datestyle = 'SQL, DMY'`, `intervalstyle = 'iso_8601'`, `bytea_output = 'escape'`, `search_path = ''`,
		`default_transaction_isolation = 'serializable'`, `standard_conforming_strings = off`, `extra_float_digits = -10`,
	} {
		testenv.Exec(t, r.db, `ALTER DATABASE `+database+` SET `+setting)
	}
	require.NoError(t, migrations.Up(t.Context(), testenv.Open(t, r.cfg.DatabaseURL), r.cfg))
	wholePath(r)
}

func TestWholePathWorksBehindPgBouncer(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	pooled, err := url.Parse(testenv.PgBouncer(t, r.cfg.DatabaseURL))
	require.NoError(t, err)
	pooled.RawQuery = "sslmode=disable"
	r.cfg.DatabaseURL = pooled.String()
	wholePath(r)
}

func TestRolesDoOnlyTheirOwnWork(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	brokers := r.cfg.Kafka.Brokers
	r.cfg.Kafka.Brokers, r.cfg.Roles = nil, []config.Role{config.RolePublisher}
	publisher := r.app()
	publisher.Handle("h", app.On(r.steps, record("publisher")))
	testenv.Background(t, publisher.Run)
	require.NoError(t, publisher.InTx(t.Context(), func(tx *app.Tx) error { return tx.Publish(t.Context(), r.steps.New(step{"k", 2})) }))

	r.cfg.Kafka.Brokers, r.cfg.Roles = brokers, []config.Role{config.RoleConsumer}
	r.run("h", app.On(r.steps, record("consumer")))
	r.produce("k", 1)
	r.applied("consumer", "k", 1)
	require.Zero(t, testenv.Value[int](t, r.db, `SELECT fence FROM tailrace.lease`))

	r.cfg.Roles = []config.Role{config.RoleForwarder}
	r.run("idle", app.On(r.steps, record("forwarder")))
	r.applied("consumer", "k", 1, 2)
	require.Equal(t, 1, testenv.Value[int](t, r.db, `SELECT count(*) FROM tailrace.handlers`))
}

func TestStuckHandlersLeaveTheForwarderItsConnections(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	pool := testenv.Open(t, r.cfg.DatabaseURL)
	pool.SetMaxOpenConns(4)
	a, err := app.New(pool, r.cfg)
	require.NoError(t, err)
	var stuck atomic.Int64
	release := make(chan struct{})
	defer close(release)
	a.Handle("h", app.Concurrency(50), app.Timeout(time.Hour), r.recordThen("h", func(context.Context, step) error {
		stuck.Add(1)
		<-release
		return nil
	}))
	for n := range 30 {
		r.produce(strconv.Itoa(n), n)
	}
	testenv.Background(t, a.Run)
	testenv.Eventually(t, "stuck handlers", func() bool { return stuck.Load() >= 2 }) // the third slot is the drainer's
	testenv.Exec(t, r.db, `SELECT tailrace.publish($1, NULL, NULL, 'Other', '{}')`, r.steps.Topic())
	testenv.Until(t, r.db, `SELECT status = 'PUBLISHED' FROM tailrace.events`)
}

func TestRunFailsWhenWhatHandlersNeedHasGone(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.app()
	a.Handle("h", app.On(r.steps, record("h")))
	testenv.Exec(t, r.db, `DROP FUNCTION tailrace.inbox_record`)
	r.produce("k", 1)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	require.ErrorContains(t, a.Run(ctx), "inbox_record")
}

func TestThePackagesExampleRuns(t *testing.T) {
	url := testenv.DatabaseURL(t)
	t.Setenv("TAILRACE_DATABASE_URL", url)
	t.Setenv("TAILRACE_KAFKA_BROKERS", strings.Join(testenv.FakeKafka(t).Addrs, ","))
	Example()
	require.Equal(t, "applied", testenv.Value[string](t, testenv.Open(t, url), `SELECT state FROM tailrace.inbox`))
}
