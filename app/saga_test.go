package app_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/tailracetest"
)

// walk is a saga's state: the numbers of its steps.
type walk struct{ Taken []int }

type walkFunc = func(context.Context, *app.Tx, *app.State[walk], step) error

func take(ctx context.Context, tx *app.Tx, s *app.State[walk], v step) error {
	s.Data.Taken = append(s.Data.Taken, v.N)
	return record("saga")(ctx, tx, step{s.ID(), v.N})
}

func takeThen(then func(*app.State[walk])) walkFunc {
	return func(ctx context.Context, tx *app.Tx, s *app.State[walk], v step) error {
		then(s)
		return take(ctx, tx, s, v)
	}
}

// ring is a deadline's function, which takes the step 0.
func ring(ctx context.Context, tx *app.Tx, s *app.State[walk]) error { return take(ctx, tx, s, step{}) }

func (r *rig) publish(events ...outbox.Event) {
	r.Helper()
	a := r.app()
	require.NoError(r, a.InTx(r.Context(), func(tx *app.Tx) error { return tx.Publish(r.Context(), events...) }))
}

const (
	countWaiting  = `SELECT count(*) = $1 FROM tailrace.inbox WHERE resolved_at IS NULL AND errors::text LIKE '%it waits%'`
	someoneQueues = `SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event IN ('transactionid', 'tuple')`
)

func TestStepsBeforeTheirStartWaitVisiblyAtNoCostAndKeepTheirOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.Handler.Retry.MaxAttempts = 1
	start, other := stepsOn(r.steps.Topic(), "Begun"), stepsOn(r.kafka.Topic(t, 1), "Other")
	r.run("saga", app.Saga(app.Start(start, take), app.Step(r.steps, take), app.Step(other, take)))

	r.publish(other.New(step{"k", 2}))
	testenv.Until(t, r.db, countWaiting, 1)
	r.publish(r.steps.New(step{"k", 3}), r.steps.New(step{"k", 4}))
	testenv.Until(t, r.db, countWaiting, 3)

	ops, err := admin.New(r.db, r.cfg)
	require.NoError(t, err)
	list, err := ops.List(t.Context(), admin.Filter{State: admin.StateParked}, admin.Page{})
	require.NoError(t, err)
	require.Len(t, list.Items, 1)
	require.Contains(t, list.Items[0].Error, "it waits for Begun to start the saga of its key")
	require.Zero(t, list.Items[0].Attempts)
	status, err := ops.Status(t.Context())
	require.NoError(t, err)
	require.Empty(t, status.Waiting)
	require.Equal(t, "In handler saga, steps wait for the start of 1 saga.", status.AwaitedStarts[0].String())
	status.At = status.At.Add(time.Minute)
	problems := map[string]string{}
	for _, p := range status.Judge().Problems {
		problems[p.Kind] = p.What
		require.NotContains(t, p.What, "retrying")
	}
	require.Equal(t, "Handler saga has steps that wait for the start of 1 saga", problems["start_awaited"])

	// The start is behind 3 and 4 on their topic and key, and 5 comes hard on its heels.
	r.publish(start.New(step{"k", 1}), r.steps.New(step{"k", 5}))
	r.applied("saga", "k", 1, 2, 3, 4, 5)
}

func TestAStartThatWasHeldBehindAFailingEarlyStepGoesOn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	start := stepsOn(r.steps.Topic(), "Begun")
	var fixed atomic.Bool
	r.run("saga", app.Saga(app.Start(start, take), app.Step(r.steps, take)), app.Middleware(func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			if !fixed.Load() {
				return nil, errors.New("not yet")
			}
			return next(msg)
		}
	}))
	r.publish(r.steps.New(step{"k", 2}), r.steps.New(step{"k", 3}), start.New(step{"k", 1}), r.steps.New(step{"k", 4}))
	r.inbox("parked", 4)

	fixed.Store(true)

	r.applied("saga", "k", 1, 2, 3, 4)
}

func TestAnEarlyStepWaitsWhateverAMiddlewareMakesOfItsError(t *testing.T) {
	t.Parallel()
	env := tailracetest.New(t, config.Config{DatabaseURL: testenv.DatabaseURL(t)})
	ignore := app.Ignore[walk, step]
	env.App.Handle("saga", app.Saga(app.Start(begun, ignore), app.Step(stepped, ignore)), app.Middleware(func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			if _, err := next(msg); err != nil {
				return nil, app.Permanent(errors.New(err.Error()))
			}
			return nil, nil
		}
	}))

	env.Deliver(stepped.New(step{"k", 2}))

	require.Empty(t, env.DeadLetters())
	require.Equal(t, 1, tailracetest.SagaOf[walk](env, "saga", "k").Waiting)
}

func TestOneIDRunsOneFunctionAtATimeAcrossTopics(t *testing.T) {
	t.Parallel()
	for name, isolation := range map[string]app.HandlerOption{"read committed": app.Concurrency(4), "serializable": app.Serializable()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			start, other := stepsOn(r.kafka.Topic(t, 1), "Begun"), stepsOn(r.kafka.Topic(t, 1), "Other")
			entered, release := make(chan struct{}, 100), map[int]chan struct{}{1: make(chan struct{}), 3: make(chan struct{})}
			slow := func(ctx context.Context, tx *app.Tx, s *app.State[walk], v step) error {
				if wait := release[v.N]; wait != nil {
					entered <- struct{}{}
					<-wait
				}
				return take(ctx, tx, s, v)
			}
			r.run("saga", isolation, app.Saga(app.Start(start, slow), app.Step(r.steps, slow), app.Step(other, slow)))
			// A topic that joined the group later would wait for the function that the test holds.
			r.publish(start.New(step{"first", 0}), r.steps.New(step{"first", 0}), other.New(step{"first", 0}))
			testenv.Until(t, r.db, `SELECT count(*) = 3 FROM public.effects`)

			// First while the start's row is not yet committed, and then beside a step.
			for first, event := range []outbox.Event{start.New(step{"k", 1}), r.steps.New(step{"k", 3})} {
				n := 2*first + 1
				r.publish(event)
				<-entered
				r.publish(other.New(step{"k", n + 1}))
				testenv.Until(t, r.db, someoneQueues)
				close(release[n])
				testenv.Until(t, r.db, `SELECT count(*) = $1 FROM public.effects`, 3+n+1)
				for len(entered) > 0 {
					<-entered
				}
			}
			require.JSONEq(t, `{"Taken":[1,2,3,4]}`, testenv.Value[string](t, r.db, `SELECT data FROM tailrace.sagas WHERE id = 'k'`))
		})
	}
}

func TestARenamedSagaKeepsItsStateAndItsDeadlines(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.Service = r.kafka.Name(t, "shop")
	saga := app.Saga(app.Start(r.steps, takeThen(func(s *app.State[walk]) { s.Deadline("bell", time.Hour) })), app.OnDeadline("bell", ring))
	a := r.app()
	a.Handle("saga", saga, app.FromNow(), app.MessageType(func(*message.Message) string { return "Step" }))
	stop := testenv.Background(t, a.Run)
	testenv.Until(t, r.db, `SELECT count(start_offsets) = 1 FROM tailrace.handler_topics`)
	r.produce("k", 1)
	r.applied("saga", "k", 1)
	require.NoError(t, stop())
	topic := r.cfg.Service + ".saga.deadlines"

	r.cfg.Service += "-renamed"
	testenv.Exec(t, r.db, `UPDATE tailrace.scheduled_events SET due_at = now()`)
	r.run("walker", saga, app.RenamedFrom("saga"), app.MessageType(func(*message.Message) string { return "Step" }))

	r.applied("saga", "k", 1, 0)
	require.Equal(t, "k", string(r.kafka.Read(t, topic, 1)[0].Key))
	require.JSONEq(t, `{"Taken":[1,0]}`, testenv.Value[string](t, r.db, `SELECT data FROM tailrace.sagas`))
	ops, err := admin.New(r.db, r.cfg)
	require.NoError(t, err)
	_, err = ops.Rebuild(t.Context(), "walker", nil, admin.Change{Actor: "on-call", Reason: "a test"})
	require.ErrorContains(t, err, "is a saga")
}

var begun, stepped, finished = stepsOn("begun", "Begun"), stepsOn("steps", "Step"), stepsOn("finished", "Finished")

var finish = takeThen((*app.State[walk]).End)

func newSagaEnv(t *testing.T, parts ...app.SagaPart[walk]) *tailracetest.Env {
	t.Parallel()
	env := tailracetest.New(t, config.Config{DatabaseURL: testenv.DatabaseURL(t)})
	testenv.Exec(t, env.DB, `CREATE TABLE public.effects (seq serial, handler text, key text, n int)`)
	env.App.Handle("saga", app.Saga(parts...))
	return env
}

func taken(env *tailracetest.Env, id string) []int {
	return tailracetest.SagaOf[walk](env, "saga", id).Data.Taken
}

func TestADeadlineThatIsOnItsWayDoesNothingOnceItNoLongerCounts(t *testing.T) {
	env := newSagaEnv(t,
		app.Start(begun, takeThen(func(s *app.State[walk]) { s.Deadline("bell", 0) })),
		app.Step(finished, finish),
		app.Step(stepped, takeThen(func(s *app.State[walk]) {
			if s.CancelDeadline("bell"); s.ID() == "replaced" {
				s.DeadlineAt("bell", time.Now().Add(time.Hour))
			}
		})),
		app.OnDeadline("bell", ring))
	for _, id := range []string{"kept", "cancelled", "replaced", "ended"} {
		env.Deliver(begun.New(step{id, 1}))
	}
	require.Equal(t, 4, testenv.Value[int](t, env.DB, `SELECT count(*) FROM tailrace.events WHERE event_type = 'bell' AND status = 'PUBLISHED'`))

	env.Deliver(stepped.New(step{"cancelled", 2}), stepped.New(step{"replaced", 2}), finished.New(step{"ended", 2}))
	env.RunUntilQuiet()

	require.Equal(t, []int{1, 0}, taken(env, "kept"))
	for _, id := range []string{"cancelled", "replaced", "ended"} {
		require.Equal(t, []int{1, 2}, taken(env, id), id)
	}
	env.Advance(time.Hour)
	require.Equal(t, []int{1, 2, 0}, taken(env, "replaced"))
}

func TestEndingCancelsDeadlinesAndLaterEventsAreNotDroppedUnseen(t *testing.T) {
	env := newSagaEnv(t,
		app.Start(begun, takeThen(func(s *app.State[walk]) { s.Deadline("bell", time.Hour) })),
		app.Step(stepped, take), app.Step(finished, finish), app.AfterEnd(finished, take), app.OnDeadline("bell", ring))

	env.Deliver(begun.New(step{"open", 1}), begun.New(step{"open", 2}), begun.New(step{"k", 1}), finished.New(step{"k", 2}))
	require.Equal(t, "open", testenv.Value[string](t, env.DB, `SELECT string_agg(aggregate_id, ' ') FROM tailrace.scheduled_events`))
	env.Deliver(finished.New(step{"k", 3}), stepped.New(step{"k", 4}), begun.New(step{"k", 5}))

	require.Equal(t, tailracetest.Saga[walk]{Started: true, Ended: true, Data: walk{[]int{1, 2, 3}}}, tailracetest.SagaOf[walk](env, "saga", "k"))
	dead := env.DeadLetters()
	require.Len(t, dead, 3)
	for i, want := range []string{"it would start the saga of its key, which is open", "has ended", "has ended"} {
		require.Contains(t, dead[i].Error, want)
	}

	testenv.Exec(t, env.DB, `DELETE FROM tailrace.sagas WHERE id = 'k'`) // as retention does
	env.Deliver(finished.New(step{"k", 6}))
	require.Equal(t, tailracetest.Saga[walk]{Waiting: 1}, tailracetest.SagaOf[walk](env, "saga", "k"))
}

func TestAKindWithAStartAndAStepBeginsItsSagaOnlyOnce(t *testing.T) {
	env := newSagaEnv(t, app.Start(stepped, takeThen(func(s *app.State[walk]) { s.Data.Taken = []int{-1} })), app.Step(stepped, take))

	env.Deliver(stepped.New(step{"k", 1}), stepped.New(step{"k", 2}))

	require.Equal(t, []int{-1, 1, 2}, taken(env, "k"))
}

func TestAnEventWithAnotherKeyFindsItsSagaAndOneWithNoneIsRefused(t *testing.T) {
	keyless := outbox.Define[step]("keyless", "Keyless")
	env := newSagaEnv(t, app.Start(begun, take), app.Step(keyless, take),
		app.Step(finished, finish, app.IdentifiedBy(func(s step) string { return strings.TrimPrefix(s.Key, "payment-") })), app.AfterEnd(finished, take))

	env.Deliver(finished.New(step{"payment-k", 2}), begun.New(step{"k", 1}), finished.New(step{"payment-k", 3}))
	env.Deliver(keyless.New(step{"k", 4}), finished.New(step{"payment-", 5}))
	env.DeliverMessage("begun", "\xff", message.NewMessage("binary", []byte(`{"N":6}`)))

	require.Equal(t, []int{1, 2, 3}, taken(env, "k"))
	dead := env.DeadLetters()
	require.Len(t, dead, 3)
	for i, want := range []string{"the message's key is empty: give its step app.IdentifiedBy", "the result of app.IdentifiedBy is empty", "is not text"} {
		require.Contains(t, dead[i].Error, want)
	}
}

func TestAMistakeWithTheStateCommitsNothing(t *testing.T) {
	mistakes := map[string]func(*app.State[walk]){
		`no app.OnDeadline for "bel"`:  func(s *app.State[walk]) { s.Deadline("bel", time.Hour) },
		`no app.OnDeadline for "Bell"`: func(s *app.State[walk]) { s.CancelDeadline("Bell") },
		"set after the saga's end":     func(s *app.State[walk]) { s.End(); s.Deadline("bell", time.Hour) },
		"the due time is unset":        func(s *app.State[walk]) { s.DeadlineAt("bell", time.Time{}) },
		"over the limit of 262144":     func(s *app.State[walk]) { s.Data.Taken = make([]int, 128<<10) },
	}
	env := newSagaEnv(t, app.Start(begun, takeThen(func(s *app.State[walk]) { mistakes[s.ID()](s) })), app.OnDeadline("bell", ring))

	for id := range mistakes {
		env.Deliver(begun.New(step{id, 1}))
	}

	dead := env.DeadLetters()
	require.Len(t, dead, len(mistakes))
	for _, letter := range dead {
		require.Contains(t, letter.Error, letter.Key)
		require.Equal(t, 1, letter.Attempts)
	}
	require.Zero(t, testenv.Value[int](t, env.DB, `SELECT (SELECT count(*) FROM tailrace.sagas) + (SELECT count(*) FROM public.effects)`))
}

func TestMistakesInASagasWiringAreRefusedByName(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	type secretive struct{ paid bool }
	start := app.Start(begun, take)
	byKey := app.IdentifiedBy(func(s step) string { return s.Key })
	for want, parts := range map[string][]app.HandlerOption{
		"add app.Start":            {app.Saga(app.Step(stepped, take))},
		"app.Start twice":          {app.Saga(start, start)},
		"only app.AfterEnd":        {app.Saga(start, app.AfterEnd(stepped, take))},
		"app.IdentifiedBy twice":   {app.Saga(app.Start(begun, take, byKey), app.Step(begun, take, byKey))},
		"app.OnDeadline twice":     {app.Saga(start, app.OnDeadline("bell", ring), app.OnDeadline("bell", ring))},
		"OnDeadline is not legal":  {app.Saga(start, app.OnDeadline("", ring))},
		"two sagas":                {app.Saga(start), app.Saga(start)},
		"routes beside app.Saga":   {app.Saga(start), app.On(stepped, record("saga"))},
		"cannot have app.Batch":    {app.Saga(start), app.BatchSize(2)},
		"cannot have app.MovedFro": {app.Saga(start), app.MovedFrom("other")},
		"paid is not exported": {app.Saga(app.Start(begun, func(_ context.Context, _ *app.Tx, s *app.State[secretive], _ step) error {
			s.Data.paid = true
			return nil
		}))},
	} {
		a := r.app()
		a.Handle("saga", parts...)
		require.ErrorContains(t, a.Run(t.Context()), want)
	}
}
