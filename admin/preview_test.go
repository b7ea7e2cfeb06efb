package admin_test

import (
	"context"
	"flag"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

var (
	everything = admin.Filter{All: true}
	dryRun     = admin.Change{Actor: "on-call", DryRun: true}
)

// confirming returns the change that confirms a dry run.
func (r *rig) confirming(shown admin.Result, err error) admin.Change {
	require.NoError(r.t, err)
	require.NotEmpty(r.t, shown.Preview)
	change := onCall
	change.Preview = shown.Preview
	return change
}

func (r *rig) inState(state string) string {
	return r.value(`SELECT string_agg(message_id, ' ' ORDER BY seq) FROM tailrace.inbox WHERE state = $1`, state)
}

func TestAConfirmationSparesWhatJoinedAndWhatWasReplayedAndDiedAgain(t *testing.T) {
	for _, way := range []string{"preview", "prompt"} {
		t.Run(way, func(t *testing.T) {
			r := newRig(t).withKafka(testenv.FakeKafka(t))
			topic := r.smallTopic()
			r.broken.Store(true)
			r.serve(func(a *app.App) { r.record(a, "stock", topic) })
			dead, again := r.publish(topic, "a", 0), r.publish(topic, "b", 0)
			failed, failedAgain := r.publishOversized(topic, "c"), r.publishOversized(topic, "d")
			r.await("four to be stuck", func(s admin.Status) bool { return s.Dead == 2 && s.Failed == 2 })
			meanwhile := func(admin.Result) bool {
				require.NoError(t, errorOf(r.Replay(r.ctx, ids(again, failedAgain), onCall)))
				r.publish(topic, "e", 0)
				r.await("five to be stuck", func(s admin.Status) bool { return s.Dead == 3 && s.Failed == 2 })
				return true
			}
			change := onCall
			if change.Confirm = meanwhile; way == "preview" {
				change = r.confirming(r.Discard(r.ctx, everything, dryRun))
				meanwhile(admin.Result{})
			}

			result, err := r.Discard(r.ctx, everything, change)

			require.NoError(t, err)
			require.Equal(t, []int{4, 2, 2}, []int{result.Matched, result.Changed, result.MovedOn()})
			require.Equal(t, []string{failed, dead}, r.auditLog()[0].IDs)
		})
	}
}

func TestAParkedMessageIsAsShownWhileItFailsInTheSameWay(t *testing.T) {
	r := newRig(t)
	r.deadLetters("stock", 4, "timeout after %s ms")
	r.exec(`UPDATE tailrace.inbox SET state = 'parked', due_at = CASE WHEN seq < 4 THEN now() + interval '1 hour' END`)
	parked := admin.Filter{State: admin.StateParked}
	change := r.confirming(r.Discard(r.ctx, parked, dryRun))
	r.exec(`UPDATE tailrace.inbox SET attempts = 2, errors = errors || jsonb_build_object('at', now(), 'error', 'timeout after 900 ms') WHERE seq = 1;
		UPDATE tailrace.inbox SET attempts = 2, errors = errors || jsonb_build_object('at', now(), 'error', 'status 503') WHERE seq = 2;
		UPDATE tailrace.inbox SET state = 'applied', resolved_at = now(), due_at = NULL WHERE seq = 3;
		UPDATE tailrace.inbox SET due_at = now() + interval '1 hour' WHERE seq = 4`)

	require.NoError(t, errorOf(r.Discard(r.ctx, parked, change)))

	require.Equal(t, "m-1", r.inState("discarded"))
}

func TestAConfirmationIsMadeOnceByAnyNumberOfInstancesAndOutlastsAnInterruption(t *testing.T) {
	r := newRig(t)
	r.exec(`INSERT INTO tailrace.outbox_history (seq, created_at, finished_at, discarded, id, topic, source, payload)
		SELECT nextval('tailrace.outbox_seq'), clock_timestamp(), now(), false, n, 'orders', 'test', 'body' FROM generate_series(1, 2100) n`)
	filter := admin.HistoryFilter{Topic: "orders"}
	change := r.confirming(r.Resend(r.ctx, filter, dryRun))
	r.history("newcomer", "k", "")
	interrupted := change
	ctx, interrupt := context.WithCancel(r.ctx)
	defer interrupt()
	interrupted.Progress = func(int, int) { interrupt() }
	partly, err := r.Resend(ctx, filter, interrupted)
	require.ErrorContains(t, err, "stopped after 500 of 2100")
	outcome, err := r.Outcome(r.ctx, partly.ID, admin.Page{})
	require.NoError(t, err)
	require.False(t, outcome.Finished)

	var instances sync.WaitGroup
	for range 4 {
		instance, err := admin.New(r.db, r.cfg)
		require.NoError(t, err)
		instances.Go(func() {
			result, err := instance.Resend(r.ctx, filter, change)
			assert.NoError(t, err)
			assert.Equal(t, []int{2100, 2100}, []int{result.Matched, result.Changed})
		})
	}
	instances.Wait()
	result, err := r.Resend(r.ctx, filter, change)

	require.NoError(t, err)
	require.True(t, result.Repeated)
	require.Equal(t, 2100, result.Changed)
	require.Equal(t, r.value(`SELECT string_agg(n::text, ' ') FROM generate_series(1, 2100) n`), r.value(`SELECT string_agg(id, ' ' ORDER BY seq) FROM tailrace.outbox_events`))
	require.Len(t, r.auditLog(), 1)
}

func TestAPreviewConfirmsOnlyItsOwnChange(t *testing.T) {
	r := newRig(t)
	r.deadLetters("stock", 1, "bug %s")
	shown := dryRun
	shown.ID = "0199c2f4-7a1e-7c3b-9d52-3f6e8b1a4c70"
	first := r.confirming(r.Discard(r.ctx, everything, shown))
	r.deadLetters("stock", 600, "bug %s")
	second, cut := r.confirming(r.Discard(r.ctx, everything, shown)), first
	cut.Preview = cut.Preview[:len(cut.Preview)-2]

	require.ErrorContains(t, errorOf(r.Replay(r.ctx, everything, first)), "of another change")
	require.ErrorContains(t, errorOf(r.Discard(r.ctx, ids("m-1"), first)), "of another change")
	require.ErrorContains(t, errorOf(r.Discard(r.ctx, everything, cut)), "damaged")
	require.Empty(t, r.value(`SELECT max(part) FROM tailrace.change_parts`), "a dry run writes nothing")

	for _, change := range []admin.Change{first, second} { // as from two tabs
		result, err := r.Discard(r.ctx, everything, change)
		require.NoError(t, err)
		require.Equal(t, []int{1, 1}, []int{result.Matched, result.Changed})
	}
	require.Equal(t, "m-1", r.inState("discarded"))
}

func TestAConfirmedResendPutsNoOldValueAfterOneThatCameSinceThePreview(t *testing.T) {
	r := newRig(t)
	r.history("old", "k", "")
	filter := admin.HistoryFilter{Key: "k"}
	change := r.confirming(r.Resend(r.ctx, filter, dryRun))
	r.history("new", "k", "")

	result, err := r.Resend(r.ctx, filter, change)

	require.NoError(t, err)
	require.Equal(t, []int{1, 0}, []int{result.Matched, result.Changed})
	require.Zero(t, r.status().Unsent)
}

func TestAConfirmedEraseLeavesWhatCameSinceAndSaysSo(t *testing.T) {
	r := newRig(t)
	r.history("shown", "k", "")
	shown, err := r.Erase(r.ctx, admin.Aggregate{ID: "k"}, dryRun)
	change := r.confirming(shown.Result, err)
	r.history("newcomer", "k", "")

	for _, repeated := range []bool{false, true} {
		erasure, err := r.Erase(r.ctx, admin.Aggregate{ID: "k"}, change)
		require.NoError(t, err)
		require.Equal(t, repeated, erasure.Repeated)
		require.Equal(t, 1, erasure.Changed)
		require.Contains(t, strings.Join(erasure.Warnings, "\n"), "after the preview")
	}
	require.Equal(t, "shown", r.value(`SELECT string_agg(id, ' ') FROM tailrace.outbox_history WHERE erased`))
}

func TestAConfirmedPauseIsNotMadeAgainAndAResumeEndsOnlyThePauseThatItShowed(t *testing.T) {
	r := newRig(t)
	r.subscribe("stock", "orders")
	blocks := func() []admin.Block { return r.status().Handlers[0].Blocks }
	pause := r.confirming(r.Pause(r.ctx, "stock", 0, dryRun))
	require.NoError(t, errorOf(r.Pause(r.ctx, "stock", time.Hour, pause)))
	resume := r.confirming(r.Resume(r.ctx, "stock", dryRun))
	require.NoError(t, errorOf(r.Resume(r.ctx, "stock", onCall)))

	require.NoError(t, errorOf(r.Pause(r.ctx, "stock", time.Hour, pause)))
	require.Empty(t, blocks())

	require.NoError(t, errorOf(r.Pause(r.ctx, "stock", 0, admin.Change{Actor: "another", Reason: "a migration"})))
	result, err := r.Resume(r.ctx, "stock", resume)
	require.NoError(t, err)
	require.Zero(t, result.Changed)
	require.Equal(t, "another", blocks()[0].By)
}

func TestADiscardLeavesAMessageWhoseAttemptHasOutlastedItsHold(t *testing.T) {
	r := newRig(t)
	r.deadLetters("stock", 2, "bug %s")
	r.exec(`UPDATE tailrace.inbox SET state = 'parked', due_at = now(), running = nullif(seq = 1, false)`)
	attempt, err := r.db.BeginTx(r.ctx, nil)
	require.NoError(t, err)
	defer attempt.Rollback()
	_, err = attempt.ExecContext(r.ctx, `UPDATE tailrace.inbox SET state = 'applied', resolved_at = now() WHERE seq = 1`)
	require.NoError(t, err)

	result, err := r.Discard(r.ctx, admin.Filter{State: admin.StateParked}, onCall)

	require.NoError(t, err)
	require.Equal(t, []int{2, 1, 1}, []int{result.Matched, result.Changed, result.Busy})
	require.Equal(t, "m-2", r.inState("discarded"))
}

func TestAReplaySaysWhatKeepsItFromBeingTriedAndLaterWhatCameOfIt(t *testing.T) {
	r := newRig(t).withKafka(testenv.FakeKafka(t))
	topic := r.smallTopic()
	r.broken.Store(true)
	stock := func(a *app.App) { r.record(a, "stock", topic) }
	stop := r.serve(stock)
	r.publish(topic, "a", 0)
	r.publishOversized(topic, "b")
	r.await("both to be stuck", func(s admin.Status) bool { return s.Dead == 1 && s.Failed == 1 })
	require.NoError(t, stop())

	result, err := r.Replay(r.ctx, everything, onCall)
	require.NoError(t, err)
	outcome, err := r.Outcome(r.ctx, result.ID, admin.Page{})
	require.NoError(t, err)
	require.Regexp(t, "no forwarder is running.*no instance of handler stock reports", strings.Join(result.Warnings, " "))
	require.Equal(t, result.Warnings, outcome.Result.Warnings)
	require.Equal(t, "[{parked 1} {unsent 1}]", fmt.Sprint(outcome.Now))

	r.broken.Store(false)
	r.serve(stock)
	testenv.Eventually(t, "both to be tried", func() bool {
		outcome, err = r.Outcome(r.ctx, result.ID, admin.Page{})
		require.NoError(t, err)
		return fmt.Sprint(outcome.Now) == "[{applied 1} {failed 1}]"
	})
	require.Empty(t, outcome.Result.Warnings)
	require.False(t, outcome.Succeeded())
}

var deadRows = flag.Int("dead", 10_000, "dead letters for BenchmarkIncident")

// BenchmarkIncident times what an operator does to many dead letters, of which every other is
// chosen, and reports the size of their preview.
func BenchmarkIncident(b *testing.B) {
	r := rigOn(b, testenv.DatabaseURL(b))
	r.deadLetters("stock", 2**deadRows, `charge order %s: Post "https://payments.example/v1/charges": status 503: the provider is down for maintenance`)
	r.exec(`UPDATE tailrace.inbox SET topic = 'other' WHERE random() < 0.5`)
	filter := admin.Filter{Topic: "orders"}
	b.Run("list", func(b *testing.B) {
		for b.Loop() {
			require.NoError(b, errorOf(r.List(r.ctx, filter, admin.Page{})))
		}
	})
	b.Run("preview, replay and outcome", func(b *testing.B) {
		for b.Loop() {
			change := r.confirming(r.Replay(r.ctx, filter, dryRun))
			result, err := r.Replay(r.ctx, filter, change)
			require.NoError(b, err)
			outcome, err := r.Outcome(r.ctx, result.ID, admin.Page{})
			require.NoError(b, err)
			require.Equal(b, result.Matched, outcome.Waiting())
			b.ReportMetric(float64(len(change.Preview)), "preview-bytes")
			b.StopTimer()
			r.exec(`UPDATE tailrace.inbox SET state = 'dead', due_at = NULL`)
			b.StartTimer()
		}
	})
}
