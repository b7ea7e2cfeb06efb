package app_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/lib/pq"
	"github.com/lib/pq/pqerror"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestSecondTransactionInsideAHandlerIsRefused(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	inside, outside := stepsOn("inside", "Step"), stepsOn("outside", "Step")
	publish := func(ctx context.Context, topic string) error {
		return env.App.InTx(ctx, func(tx *app.Tx) error { return tx.Publish(ctx, outbox.Event{Topic: topic}) })
	}
	env.App.Handle("h",
		app.On(inside, func(ctx context.Context, _ *app.Tx, _ step) error { return publish(ctx, "refused") }),
		app.OnCall(outside, func(ctx context.Context, _ string, _ step) ([]outbox.Event, error) {
			return nil, publish(ctx, "allowed")
		}))

	env.Deliver(inside.New(step{"k", 1}), outside.New(step{"k", 2}))
	require.Contains(t, env.DeadLetters()[0].Error, "use the handler's own tx")
	require.Empty(t, env.Messages("refused"))
	require.Len(t, env.Messages("allowed"), 1)
}

func TestSecondTransactionIsRefusedForAMemberOfABatchToo(t *testing.T) {
	t.Parallel()
	env, steps := newEnv(t), stepsOn("steps", "Step")
	var err error
	env.App.Handle("h", app.OnBatch(steps, func(_ context.Context, _ *app.Tx, batch []app.Received[step]) error {
		err = env.App.InTx(batch[1].Message.Context(), func(*app.Tx) error { return nil })
		return nil
	}))
	env.Deliver(steps.New(step{"a", 1}), steps.New(step{"b", 1}))
	require.ErrorContains(t, err, "use the handler's own tx")
}

func TestSerializableTransactionThatConflictsRunsAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a, ctx := r.app(), t.Context()
	var (
		bothHaveRead sync.WaitGroup
		writers      errgroup.Group
	)
	bothHaveRead.Add(2)
	for range 2 {
		meet := sync.OnceFunc(func() { bothHaveRead.Done(); bothHaveRead.Wait() })
		writers.Go(func() error {
			return a.InSerializableTx(ctx, func(tx *app.Tx) error {
				var next int
				err := tx.GetContext(ctx, &next, `SELECT count(*) + 1 FROM public.effects`)
				meet()
				if err != nil {
					return err
				}
				if err := record("tx")(ctx, tx, step{"k", next}); err != nil {
					return err
				}
				return tx.Publish(ctx, r.steps.New(step{"k", next}))
			})
		})
	}
	require.NoError(t, writers.Wait())
	require.Equal(t, []int64{1, 2}, r.effects("tx", "k"))
	require.Equal(t, 2, testenv.Value[int](t, r.db, `SELECT count(*) FROM tailrace.events`))

	for code, want := range map[pqerror.Code]int{"40P01": 40, "23505": 1} {
		runs, failure := 0, &pq.Error{Code: code}
		require.ErrorIs(t, a.InSerializableTx(ctx, func(*app.Tx) error { runs++; return failure }), failure)
		require.Equal(t, want, runs, code)
	}
}

func TestHandlerGetsItsIsolationLevelAndEnvelope(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	steps := stepsOn("steps", "Step")
	var (
		level    string
		envelope app.Envelope
	)
	env.App.Handle("h", app.Serializable(), app.On(steps, func(ctx context.Context, tx *app.Tx, _ step) error {
		envelope = app.EnvelopeOf(ctx)
		return tx.GetContext(ctx, &level, `SHOW transaction_isolation`)
	}))
	event := steps.New(step{"k", 1})
	env.Deliver(event)

	assert.Equal(t, "serializable", level)
	assert.Equal(t, []string{event.ID, "steps", "Step", "k"}, []string{envelope.ID, envelope.Topic, envelope.Type, envelope.Key})
	assert.WithinDuration(t, testenv.Value[time.Time](t, env.DB, `SELECT created_at FROM tailrace.events`), envelope.Time, time.Millisecond)
	assert.Zero(t, app.EnvelopeOf(t.Context()))
}
