package admin_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

// blocks returns those of the rig's one handler.
func (r *rig) blocks() []admin.Block {
	status, err := r.Status(r.ctx)
	require.NoError(r.t, err)
	if len(status.Handlers) == 0 {
		return nil
	}
	return status.Handlers[0].Blocks
}

func (r *rig) changes(result admin.Result, err error) int {
	r.t.Helper()
	require.NoError(r.t, err)
	return result.Changed
}

func TestAPauseOutlastsARestartAndARename(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	var calls atomic.Int64
	route := app.On(stepsOn(topic), func(context.Context, *app.Tx, step) error { calls.Add(1); return nil })
	stop := r.serve(func(a *app.App) { a.Handle("old", route) })
	testenv.Until(t, r.db, `SELECT count(*) = 1 FROM tailrace.handler_topics`)
	require.Equal(t, 1, r.changes(r.Pause(r.ctx, " old ", 0, admin.Change{Actor: "ada", Reason: "maintenance"})))
	require.NoError(t, stop())

	id := r.publish(topic, "k", 1)
	r.serve(func(a *app.App) { a.Handle("new", route, app.RenamedFrom("old")) })
	testenv.Until(t, r.db, `SELECT count(*) = 1 FROM tailrace.inbox_probation`) // the message is at the gate
	blocks := r.blocks()
	require.Equal(t, []admin.Block{{Kind: admin.BlockPause, Since: blocks[0].Since, By: "ada", Reason: "maintenance"}}, blocks)
	trace, err := r.Trace(r.ctx, id)
	require.NoError(t, err)
	require.Equal(t, []admin.Delivery{{Handler: "new", State: admin.StateNotReceived, Blocks: blocks}}, trace.Roots[0].Deliveries)
	require.Zero(t, calls.Load())

	require.Equal(t, 1, r.changes(r.Resume(r.ctx, "old", onCall)))
	testenv.Until(t, r.db, `SELECT count(*) = 1 FROM tailrace.inbox WHERE state = 'applied'`)
	require.Zero(t, r.changes(r.Resume(r.ctx, "new", onCall)))
	require.Equal(t, `pause handler="old" ada, resume handler="new" on-call`,
		r.value(`SELECT string_agg(concat_ws(' ', action, target, actor), ', ' ORDER BY id) FROM tailrace.audit`))
}

func TestASecondPauseSetsANewEndAndTheHandlerResumesByItself(t *testing.T) {
	r := newRig(t)
	r.exec(`SELECT tailrace.handler_id('h')`)
	r.changes(r.Pause(r.ctx, "h", 2*time.Hour, onCall))
	first := r.blocks()[0]
	require.Equal(t, 2*time.Hour, first.Until.Sub(first.Since))

	result, err := r.Pause(r.ctx, "h", 0, onCall)
	require.NoError(t, err)
	require.Contains(t, result.Warnings[0], "replaces a pause")
	first.Until = time.Time{}
	require.Equal(t, []admin.Block{first}, r.blocks())

	r.changes(r.Pause(r.ctx, "h", time.Millisecond, onCall))
	testenv.Eventually(t, "the pause to end", func() bool { return len(r.blocks()) == 0 })
	require.Zero(t, r.changes(r.Resume(r.ctx, "h", onCall)))
}

func TestResumeEndsAnErrorsPauseButNotAnOpenBreaker(t *testing.T) {
	r := newRig(t).withKafka(testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	var calls atomic.Int64
	r.publish(topic, "k", 1)
	r.serve(func(a *app.App) {
		a.Handle("h", app.Breaker(1), app.OnCall(stepsOn(topic), func(context.Context, string, step) ([]outbox.Event, error) {
			if calls.Add(1) == 2 {
				return nil, app.PauseFor(errors.New("429"), time.Hour)
			}
			return nil, errors.New("503")
		}))
	})
	testenv.Eventually(t, "both blocks", func() bool { return len(r.blocks()) == 2 })
	blocks := r.blocks()
	require.Equal(t, []admin.Block{
		{Kind: admin.BlockErrorPause, Since: blocks[0].Since, Until: blocks[0].Since.Add(time.Hour), Reason: "429"},
		{Kind: admin.BlockBreaker, Since: blocks[1].Since, Reason: "503"},
	}, blocks)

	result, err := r.Resume(r.ctx, "h", onCall)
	require.NoError(t, err)
	require.Contains(t, result.Warnings[0], "still stopped by its open breaker")
	testenv.Eventually(t, "the next probe", func() bool { return calls.Load() > 2 })
	require.Equal(t, blocks[1:], r.blocks())
}
