package admin_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

type trip struct{ Steps []int }

// withSaga runs a saga whose ids are its keys in capitals. Step 0 sets a deadline, and step 9 ends it.
func (r *rig) withSaga() (starts, steps string) {
	r.withKafka(testenv.Kafka(r.t))
	starts, steps = r.kafka.Topic(r.t, 1), r.kafka.Topic(r.t, 1)
	take := func(_ context.Context, _ *app.Tx, s *app.State[trip], v step) error {
		switch s.Data.Steps = append(s.Data.Steps, v.N); v.N {
		case 0:
			s.Deadline("late", time.Hour)
		case 9:
			s.End()
		}
		return nil
	}
	id := app.IdentifiedBy(func(v step) string { return strings.ToUpper(v.Key) })
	r.serve(func(a *app.App) {
		a.Handle("trip", app.Saga(app.Start(stepsOn(starts), take, id), app.Step(stepsOn(steps), take, id), app.AfterEnd(stepsOn(steps), take),
			app.OnDeadline("late", func(context.Context, *app.Tx, *app.State[trip]) error { return nil })))
	})
	return starts, steps
}

func (r *rig) awaitSaga(id string, steps int) {
	r.t.Helper()
	testenv.Until(r.t, r.db, `SELECT step_count = $2 FROM tailrace.sagas WHERE id = $1`, id, steps)
}

func TestATraceShowsASagaFromItsEarlyStepToItsExpiredHistory(t *testing.T) {
	r := newRig(t)
	starts, steps := r.withSaga()
	early := r.publish(steps, "a", 1)
	r.awaitSaga("A", 0)
	require.Contains(t, r.trace("A").Outcome.Summary, "Waiting: Step waits for the start of saga A of trip")

	start := r.publish(starts, "a", 0)
	r.awaitSaga("A", 2)

	for _, term := range []string{"A", "a", early} {
		trace := r.trace(term)
		require.Len(t, trace.Sagas, 1, term)
		saga := trace.Sagas[0]
		require.JSONEq(t, `{"Steps":[0,1]}`, string(saga.Data))
		require.Equal(t, []string{start, early}, []string{saga.Steps[0].ID, saga.Steps[1].ID})
		require.WithinDuration(t, saga.StartedAt.Add(time.Hour), saga.Deadlines[0].DueAt, time.Minute)
		require.Contains(t, trace.Outcome.Summary, "Waiting: saga A of trip is open, and its next deadline is late at ")
	}

	for n := range 60 {
		r.publish(steps, "a", 100+n)
	}
	last := r.publish(steps, "a", 9)
	r.awaitSaga("A", 63)
	r.awaitSent()
	r.exec(`DELETE FROM tailrace.outbox_history; DELETE FROM tailrace.inbox`)
	saga := r.trace("A").Sagas[0]
	require.Equal(t, admin.SagaEnded, saga.State)
	require.Len(t, saga.Steps, 50)
	require.Equal(t, []string{start, last}, []string{saga.Steps[0].ID, saga.Steps[49].ID})
}

func TestOpenSagasAreListedByAgeAndAnOperatorCanEndOne(t *testing.T) {
	r := newRig(t)
	starts, _ := r.withSaga()
	for _, key := range []string{"d", "c", "b", "a"} {
		r.publish(starts, key, 0)
	}
	r.awaitSaga("A", 1)
	r.exec(`UPDATE tailrace.sagas SET started_at = (SELECT max(started_at) FROM tailrace.sagas) WHERE id IN ('A', 'B')`)
	ids := func() (ids string) {
		for page := (admin.Page{Limit: 1}); ; {
			list, err := r.Sagas(r.ctx, admin.SagaFilter{Handler: "trip"}, page)
			require.NoError(t, err)
			if ids, page.After = ids+list.Sagas[0].ID, list.Next; list.Next == "" {
				return ids
			}
		}
	}
	require.Equal(t, "DCAB", ids())

	for _, changed := range []int{1, 0} {
		result, err := r.EndSaga(r.ctx, "trip", "C", onCall)
		require.NoError(t, err)
		require.Equal(t, changed, result.Changed)
	}

	require.Equal(t, "DAB", ids())
	require.Equal(t, "A B D", r.value(`SELECT string_agg(aggregate_id, ' ' ORDER BY aggregate_id) FROM tailrace.scheduled_events`))
	require.Equal(t, "end-saga", r.value(`SELECT action FROM tailrace.audit`))
	_, err := r.EndSaga(r.ctx, "trip", "c", onCall)
	require.ErrorIs(t, err, admin.ErrNotFound)
	for _, page := range []admin.Page{{After: "nowhere"}, {Before: "nowhere"}} {
		_, err = r.Sagas(r.ctx, admin.SagaFilter{}, page)
		require.ErrorIs(t, err, admin.ErrInvalid)
	}
}

func TestASagaThatMovesOnWhileItsEndIsConfirmedStaysOpen(t *testing.T) {
	r := newRig(t)
	starts, steps := r.withSaga()
	r.publish(starts, "a", 0)
	r.awaitSaga("A", 1)
	change := onCall
	change.Confirm = func(admin.Result) bool {
		r.publish(steps, "a", 1)
		r.awaitSaga("A", 2)
		return true
	}

	result, err := r.EndSaga(r.ctx, "trip", "A", change)

	require.NoError(t, err)
	require.Zero(t, result.Changed)
	require.Equal(t, admin.SagaOpen, r.trace("A").Sagas[0].State)

	change.Confirm = func(admin.Result) bool { return true }
	result, err = r.EndSaga(r.ctx, "trip", "A", change)
	require.NoError(t, err)
	require.Equal(t, 1, result.Changed)
}
