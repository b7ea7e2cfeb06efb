package admin_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// schedule commits a step that is due in so many hours, and returns its id.
func (r *rig) schedule(name, topic, key string, hours int) string {
	return r.value(`SELECT tailrace.schedule($1, now() + $4::integer * interval '1 hour', $2, 'walk', $3, 'Step',
		jsonb_build_object('Key', $3::text, 'N', $4::integer))`, name, topic, key, hours)
}

func (r *rig) scheduledNames(filter admin.ScheduledFilter) (names []string) {
	for page := (admin.Page{Limit: 1}); ; {
		list, err := r.Scheduled(r.ctx, filter, page)
		require.NoError(r.t, err)
		for _, e := range list.Events {
			names = append(names, e.Name)
		}
		if page.After = list.Next; list.Next == "" {
			return names
		}
	}
}

func TestScheduledEventsAreListedByDueTimeAndAreNoBacklog(t *testing.T) {
	r := newRig(t)
	r.schedule("late", "walks", "a", 3)
	r.schedule("soon", "walks", "b", 1)
	id := r.schedule("other", "rides", "a", 2)

	require.Equal(t, []string{"soon", "other", "late"}, r.scheduledNames(admin.ScheduledFilter{}))
	require.Equal(t, []string{"late"}, r.scheduledNames(admin.ScheduledFilter{Topic: " walks ", Key: "a"}))
	require.Equal(t, []string{"soon", "other"}, r.scheduledNames(admin.ScheduledFilter{Names: []string{id, "soon"}}))
	status := r.status()
	require.Equal(t, admin.ScheduledStatus{Events: 3, NextDueAt: status.Scheduled.NextDueAt}, status.Scheduled)
	require.WithinDuration(t, status.At.Add(time.Hour), status.Scheduled.NextDueAt, time.Minute)
	require.Zero(t, status.Unsent)

	details, err := r.Show(r.ctx, "other")
	require.NoError(t, err)
	require.Equal(t, admin.StateScheduled, details.Items[0].State)
	require.JSONEq(t, `{"Key": "a", "N": 2}`, string(details.Items[0].Payload))
	for _, page := range []admin.Page{{After: "nowhere"}, {After: "9223372036854775807-1"}, {Before: "1-1"}} {
		_, err = r.Scheduled(r.ctx, admin.ScheduledFilter{}, page)
		require.ErrorIs(t, err, admin.ErrInvalid)
	}
}

func TestEventsThatAnOperatorSendsNowKeepTheOrderOfTheirDueTimes(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	r.serve(func(a *app.App) { r.record(a, "walker", topic) })
	for _, hours := range []int{3, 1, 4, 2} {
		r.schedule(string(rune('a'+hours)), topic, "a", hours)
	}
	r.schedule("stays", topic, "b", 1)

	result, err := r.SendScheduled(r.ctx, admin.ScheduledFilter{Key: "a"}, onCall)

	require.NoError(t, err)
	require.Equal(t, 4, result.Changed)
	r.awaitSteps("walker", "a", "1 2 3 4")
	require.Equal(t, []string{"stays"}, r.scheduledNames(admin.ScheduledFilter{}))
	require.Equal(t, `send key="a" 4`, r.value(`SELECT concat_ws(' ', action, target, cardinality(ids)) FROM tailrace.audit`))
}

func TestACancelTakesOnlyThePreviewedEventsAndShowsInTheirTrace(t *testing.T) {
	r := newRig(t)
	id := r.schedule("remind", "walks", "a", 1)
	r.schedule("expire", "walks", "a", 2)
	ofKey := admin.ScheduledFilter{Key: "a"}
	preview, err := r.CancelScheduled(r.ctx, ofKey, admin.Change{Actor: "on-call", DryRun: true})
	require.NoError(t, err)
	r.schedule("expire", "walks", "a", 3)
	r.schedule("new", "walks", "a", 4)

	result, err := r.CancelScheduled(r.ctx, ofKey, admin.Change{Actor: "on-call", Reason: "asked", Preview: preview.Preview})

	require.NoError(t, err)
	require.Equal(t, []int{2, 1}, []int{result.Matched, result.Changed})
	require.Equal(t, []string{"expire", "new"}, r.scheduledNames(ofKey))
	require.Equal(t, admin.StateCancelled, r.trace(id).Roots[0].State)

	_, err = r.CancelScheduled(r.ctx, admin.ScheduledFilter{Names: []string{"new", "remind"}}, onCall)
	require.ErrorIs(t, err, admin.ErrNotFound)
	_, err = r.CancelScheduled(r.ctx, admin.ScheduledFilter{}, onCall)
	require.ErrorIs(t, err, admin.ErrInvalid)
	_, err = r.CancelScheduled(r.ctx, ofKey, admin.Change{Actor: "on-call"})
	require.ErrorIs(t, err, admin.ErrInvalid)
	require.Len(t, r.scheduledNames(ofKey), 2)
}

func TestATraceFindsAScheduledEventUnderItsCause(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	r.serve(func(a *app.App) {
		a.Handle("remind", app.On(stepsOn(topic), func(ctx context.Context, tx *app.Tx, _ step) error {
			return tx.Publish(ctx, stepsOn("reminders").New(step{Key: "later"}).After(time.Hour).Named("remind/a"))
		}))
	})
	cause := r.publish(topic, "a", 1)
	testenv.Until(t, r.db, `SELECT count(*) = 1 FROM tailrace.scheduled_events`)
	r.awaitSent()

	for _, term := range []string{cause, "a", "later", "remind/a", r.value(`SELECT id FROM tailrace.scheduled_events`)} {
		trace := r.trace(term)
		require.Equal(t, cause, trace.Roots[0].ID, term)
		require.Equal(t, "remind/a", trace.Roots[0].Effects[0].ScheduledAs, term)
		require.Contains(t, trace.Outcome.Summary, "Waiting: Step is scheduled for ", term)
	}
}

func TestTheVerdictNamesAScheduledEventThatAnOpenTransactionKeepsBack(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t))
	r.schedule("remind", r.kafka.Topic(t, 1), "a", 1)
	r.exec(`UPDATE tailrace.scheduled_events SET due_at = now() - interval '2 minutes'`)
	tx, err := r.db.BeginTx(r.ctx, nil)
	require.NoError(t, err)
	_, err = tx.ExecContext(r.ctx, `SELECT tailrace.unschedule('remind')`)
	require.NoError(t, err)
	r.serve(nil)

	r.await("the warning", func(s admin.Status) bool {
		return len(s.Verdict.Problems) == 1 && s.Verdict.Problems[0].Kind == "scheduled_late"
	})
	require.NoError(t, tx.Rollback())
	r.await("the all-clear", func(s admin.Status) bool { return s.Verdict.Level == admin.LevelOK && s.Scheduled.Events == 0 })
}

func TestAnEraseNamesTheScheduledEventsThatItLeaves(t *testing.T) {
	r := newRig(t)
	r.schedule("remind", "walks", "a", 1)
	r.schedule("other", "walks", "b", 1)

	erasure, err := r.Erase(r.ctx, admin.Aggregate{ID: "a"}, onCall)

	require.NoError(t, err)
	require.Equal(t, 1, erasure.Unreached.ScheduledEvents)
	require.Contains(t, erasure.Warnings[0], "scheduled events keep their payloads (1)")
}
