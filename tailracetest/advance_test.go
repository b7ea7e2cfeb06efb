package tailracetest_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/tailracetest"
)

func publish(t *testing.T, env *tailracetest.Env, events ...outbox.Event) {
	require.NoError(t, env.App.InTx(t.Context(), func(tx *app.Tx) error { return tx.Publish(t.Context(), events...) }))
}

func TestAdvanceFiresAChainOfTimersEachFromItsOwnTime(t *testing.T) {
	t.Parallel()
	env := tailracetest.New(t, onServer(t))
	env.App.Handle("chain", app.OnCall(tick, func(_ context.Context, _ string, n int) ([]outbox.Event, error) {
		if n >= 100 {
			return nil, nil
		}
		return []outbox.Event{tick.New(n + 1).After(time.Hour).Named("next")}, nil
	}))
	publish(t, env, tick.New(200).After(2*time.Hour+time.Millisecond), tick.New(100).After(2*time.Hour-time.Millisecond))
	env.Deliver(tick.New(0))

	env.Advance(3*time.Hour - time.Millisecond)
	require.Equal(t, []int{1, 100, 2, 200}, tailracetest.Published(env, tick))
	env.Advance(time.Millisecond)
	require.Equal(t, []int{1, 100, 2, 200, 3}, tailracetest.Published(env, tick))
}

func TestNoTimePassesWithoutAdvance(t *testing.T) {
	t.Parallel()
	env := tailracetest.New(t, onServer(t))
	publish(t, env, tick.New(1).After(time.Millisecond), tick.New(0).At(time.Now().Add(-time.Hour)))
	env.RunUntilQuiet()
	testenv.Until(t, env.DB, `SELECT bool_and(due_at < now() - interval '200 ms') FROM tailrace.events WHERE status = 'SCHEDULED'`)
	require.Equal(t, []int{0}, tailracetest.Published(env, tick))
	env.Advance(time.Millisecond)
	require.Equal(t, []int{0, 1}, tailracetest.Published(env, tick))
}

func TestEventsForOneMomentFireInTheOrderOfPublishing(t *testing.T) {
	t.Parallel()
	env := tailracetest.New(t, onServer(t))
	noon := time.Now().Add(time.Hour)
	for n := range 3 {
		publish(t, env, tick.New(n).At(noon))
	}
	env.Advance(time.Hour)
	require.Equal(t, []int{0, 1, 2}, tailracetest.Published(env, tick))
}
