package roles_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder/cdc"
	"github.com/tailrace-go/tailrace/internal/debezium"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/migrations"
)

const countEvents = `SELECT count(*) = $2 FROM tailrace.events WHERE status = $1`

func TestPublisherPublishesFromGoAndSQL(t *testing.T) {
	r := newRig(t)
	publisher := r.as(migrations.Publisher)
	r.publish(r.app(publisher), "steps", step{Key: "a"})
	testenv.Exec(t, publisher.db, `SELECT tailrace.publish('steps', 'walk', 'a', 'Step', '{"Key": "a"}'), tailrace.publish_bytes('steps', 'walk', 'a', 'Step', '', NULL)`)
	require.True(t, testenv.Value[bool](t, r.root, countEvents, "INIT", 3))
}

func TestForwarderSendsFailsCleansUpAndServesMetrics(t *testing.T) {
	for _, source := range []config.Source{config.SourcePolling, config.SourceCDC} {
		t.Run(string(source), func(t *testing.T) {
			r := newRig(t)
			k, topic := r.withKafka()
			forwarder, cleaned := r.as(migrations.Forwarder), r.neglect()
			forwarder.cfg.Source, forwarder.cfg.Retention.ArchiveDir = source, t.TempDir()
			if source == config.SourceCDC {
				r.exec(`ALTER ROLE ` + forwarder.name + ` REPLICATION`)
			}
			a := r.app(forwarder, app.WithCDC(cdc.New))
			testenv.Background(t, a.Run)
			if source == config.SourceCDC {
				r.until(`SELECT count(*) > 0 FROM pg_stat_replication WHERE usename = $1 AND state = 'streaming'`, forwarder.name)
			}
			r.until(cleaned)

			r.publish(r.app(r.as(migrations.Publisher)), topic, step{"a", heavy}, step{Key: "a"}, step{Key: "b"})
			r.until(countEvents, "FAILED", 1)
			r.until(countEvents, "PUBLISHED", 1)
			require.Equal(t, "b", string(k.Read(t, topic, 1)[0].Key))
			r.awaitMetrics(a)
		})
	}
}

func TestForwarderFollowsDebeziumAndNotesALostSlot(t *testing.T) {
	r := newRig(t)
	r.exec(`ALTER ROLE ` + r.owner.name + ` REPLICATION`)
	slot := r.database
	r.owner.cfg.Debezium.Slot = slot
	cfg, err := r.owner.cfg.Resolve()
	require.NoError(t, err)
	require.NoError(t, debezium.Enable(t.Context(), store.New(r.owner.db, cfg.Schema), cfg))
	forwarder := r.as(migrations.Forwarder)
	forwarder.cfg.Source = config.SourceDebezium
	testenv.Background(t, r.app(forwarder).Run)

	r.publish(r.app(r.as(migrations.Publisher)), "steps", step{Key: "a"})
	testenv.Eventually(t, "the confirmed event to move", func() bool {
		// As a connector does: its heartbeat notes the slot, and it confirms what came before.
		position := testenv.Value[string](t, r.root, store.ConnectorHeartbeat)
		r.exec(store.NotingHeartbeat(cfg.Schema))
		r.exec(`SELECT pg_replication_slot_advance('` + slot + `', '` + position + `')`)
		return testenv.Value[bool](t, r.root, countEvents, "PUBLISHED", 1)
	})
	r.exec(`SELECT pg_drop_replication_slot('` + slot + `')`)
	r.until(`SELECT lost FROM tailrace.debezium`)
}

func TestConsumerAppliesParksCopiesDeadLettersCleansUpAndServesMetrics(t *testing.T) {
	r := newRig(t)
	k, topic := r.withKafka()
	effects, copies := k.Topic(t, 1), k.Topic(t, 1)
	consumer, cleaned := r.as(migrations.Consumer), r.neglect()
	consumer.cfg.Retention.ArchiveDir = t.TempDir()
	var fixed atomic.Bool
	a := r.app(consumer)
	a.Handle("walker", app.CopyDeadLetters(middleware.DeadLetters{Topic: copies}), app.On(stepsOn(topic), func(ctx context.Context, tx *app.Tx, s step) error {
		switch {
		case s.Key == "dead":
			return middleware.Permanent(errors.New("never"))
		case s.Key == "parked" && !fixed.Load():
			return errors.New("not yet")
		}
		return tx.Publish(ctx, stepsOn(effects).New(s))
	}))
	a.Handle("latecomer", app.FromNow(), app.On(stepsOn(k.Topic(t, 1)), accept))
	testenv.Background(t, a.Run)
	r.until(cleaned) // before there is a forwarder to do it

	upstream := r.app(r.as(migrations.Publisher, migrations.Forwarder))
	testenv.Background(t, upstream.Run)
	r.publish(upstream, topic, step{Key: "plain"}, step{Key: "dead"}, step{Key: "parked"}, step{Key: "parked"})
	r.until(`SELECT count(*) = 2 AND max(attempts) > 1 FROM tailrace.inbox WHERE state = 'parked'`)
	fixed.Store(true)
	require.Len(t, k.Read(t, effects, 3), 3)
	require.Equal(t, "dead", string(k.Read(t, copies, 1)[0].Key))
	r.until(`SELECT count(start_offsets) = 1 FROM tailrace.handler_topics`)
	r.awaitMetrics(a)

	const claim = `SELECT tailrace.claim('billing', 'm-1')`
	require.True(t, testenv.Value[bool](t, consumer.db, claim))
	require.False(t, testenv.Value[bool](t, consumer.db, claim))
}

func (r *rig) admin(l login) *admin.Admin {
	ops, err := admin.New(l.db, l.cfg)
	require.NoError(r, err)
	return ops
}

func TestViewerLooksAndOperatorRepairs(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	_, topic := r.withKafka()
	service := r.app(r.as(migrations.Publisher, migrations.Forwarder, migrations.Consumer))
	service.Handle("walker", app.On(stepsOn(topic), func(context.Context, *app.Tx, step) error { return middleware.Permanent(errors.New("never")) }))
	stop := testenv.Background(t, service.Run)
	r.publish(service, topic, step{"replayed", ""}, step{"replayed", heavy}, step{"discarded", ""}, step{"discarded", heavy})
	r.until(`SELECT count(*) = 2 FROM tailrace.inbox WHERE state = 'dead'`)
	r.until(countEvents, "FAILED", 2)
	r.until(countEvents, "PUBLISHED", 2)
	require.NoError(t, stop())

	operator, viewer := r.as(migrations.Operator), r.as(migrations.Viewer)
	operator.cfg.Retention.ArchiveDir = t.TempDir()
	ops, change := r.admin(operator), admin.Change{Actor: "on-call", Reason: "a test"}
	look := func(ops *admin.Admin, stuck, audited int) {
		t.Helper()
		status, err := ops.Status(ctx)
		require.NoError(t, err)
		require.EqualValues(t, stuck, status.Failed+status.Dead)
		list, err := ops.List(ctx, admin.Filter{}, admin.Page{})
		require.NoError(t, err)
		require.Len(t, list.Items, stuck)
		for _, item := range list.Items {
			_, err := ops.Show(ctx, item.ID)
			require.NoError(t, err)
		}
		trace, err := ops.Trace(ctx, "discarded")
		require.NoError(t, err)
		require.Len(t, trace.Roots, 2)
		_, errMap := ops.Map(ctx)
		_, errHandler := ops.Handler(ctx, "walker")
		_, errSagas := ops.Sagas(ctx, admin.SagaFilter{}, admin.Page{})
		_, errScheduled := ops.Scheduled(ctx, admin.ScheduledFilter{}, admin.Page{})
		require.NoError(t, errors.Join(errMap, errHandler, errSagas, errScheduled))
		verified, err := ops.Verify(ctx, admin.HistoryFilter{Topic: topic}, admin.VerifyOptions{})
		require.NoError(t, err)
		require.Equal(t, 2, verified.Present)
		log, err := ops.Audit(ctx, admin.Page{})
		require.NoError(t, err)
		require.GreaterOrEqual(t, len(log.Entries), audited)
		checkup, err := ops.Doctor(ctx)
		require.NoError(t, err)
		for _, finding := range checkup.Findings {
			require.NotContains(t, finding.Message, "permission denied")
		}
	}
	look(ops, 4, 0)
	look(r.admin(viewer), 4, 0)
	require.True(t, testenv.Value[bool](t, viewer.db, countEvents, "FAILED", 2))

	changed := func(result admin.Result, err error) int {
		t.Helper()
		require.NoError(t, err)
		return result.Changed
	}
	require.Equal(t, 2, changed(ops.Replay(ctx, admin.Filter{Key: "replayed", Handler: "walker"}, change))+changed(ops.Replay(ctx, admin.Filter{Key: "replayed"}, change)))
	require.Equal(t, 2, changed(ops.Discard(ctx, admin.Filter{Key: "discarded"}, change)))
	require.Equal(t, 1, changed(ops.Resend(ctx, admin.HistoryFilter{Key: "replayed"}, change)))
	require.Equal(t, 2, changed(ops.Pause(ctx, "walker", 0, change))+changed(ops.Resume(ctx, "walker", change)))
	r.exec(`SELECT tailrace.schedule('remind', now() + interval '1 day', 'later', 'walk', 'a', 'Step', '{}')`)
	later := admin.ScheduledFilter{Topic: "later"}
	require.Equal(t, 2, changed(ops.SendScheduled(ctx, later, change))+changed(ops.CancelScheduled(ctx, later, change)))
	erasure, err := ops.Erase(ctx, admin.Aggregate{ID: "discarded"}, change)
	require.Equal(t, 3, changed(erasure.Result, err))

	cleaned := r.neglect()
	r.exec(`UPDATE tailrace.housekeeping SET holder = NULL`) // a stop on a busy machine can leave it held
	_, err = ops.Cleanup(ctx, change)
	require.NoError(t, err)
	require.True(t, testenv.Value[bool](t, r.root, cleaned))
	operator.cfg.Retention.ArchiveDir = ""
	require.NoError(t, r.admin(operator).StopArchiving(ctx, change))
	look(r.admin(viewer), 0, 7)
}

func TestOperatorSeeksRebuildsAndAcceptsAGap(t *testing.T) {
	r, ctx := newRig(t), t.Context()
	_, topic := r.withKafka()
	var runs atomic.Int32
	service := r.app(r.as(migrations.Publisher, migrations.Forwarder, migrations.Consumer))
	service.Handle("walker", app.On(stepsOn(topic), func(ctx context.Context, tx *app.Tx, s step) error {
		defer runs.Add(1)
		return tx.Publish(ctx, stepsOn(topic+".out").New(s))
	}))
	testenv.Background(t, service.Run)
	r.publish(service, topic, step{Key: "plain"})
	r.until(`SELECT coalesce(sum(next_offset), 0) = 1 FROM tailrace.positions`)

	ops, change := r.admin(r.as(migrations.Operator)), admin.Change{Actor: "on-call", Reason: "a test"}
	_, err := ops.Rebuild(ctx, "walker", nil, change)
	require.NoError(t, err)
	testenv.Eventually(t, "the rebuild", func() bool { return runs.Load() == 2 })
	_, err = ops.Seek(ctx, "walker", admin.Destination{End: true}, change)
	require.NoError(t, err)
	r.exec(`UPDATE tailrace.positions SET topic_id = 'deleted'`)
	r.exec(`UPDATE tailrace.handler_generations SET generation = generation + 1`)
	r.until(`SELECT count(*) > 0 FROM tailrace.gaps`)
	accepted, err := ops.AcceptGaps(ctx, "walker", change)
	require.NoError(t, err)
	require.Positive(t, accepted.Changed)
}

func TestTwoServicesShareADatabaseThroughTheirSchemas(t *testing.T) {
	first := newRig(t)
	_, topic := first.withKafka()
	second := first.withSchema("billing")
	var logins []login
	for _, r := range []*rig{first, second} {
		l := r.as(migrations.Publisher, migrations.Forwarder, migrations.Consumer)
		logins = append(logins, l)
		a := r.app(l)
		a.Handle("walker", app.On(stepsOn(topic), accept)) // one name, and yet two handlers
		testenv.Background(t, a.Run)
		r.publish(a, topic, step{Key: r.cfg.Schema})
	}
	for _, schema := range []string{"tailrace", "billing"} {
		first.until(`SELECT count(*) = 2 FROM ` + schema + `.inbox WHERE state = 'applied'`)
		first.until(`SELECT string_agg(aggregate_id || ' ' || status, ', ') = $1 FROM `+schema+`.events`, schema+" PUBLISHED")
	}
	require.False(t, first.may(logins[0], `SELECT FROM billing.outbox_events`))
	require.False(t, first.may(logins[1], `SELECT FROM tailrace.outbox_events`))
}
