package app_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/tailracetest"
)

func newEnv(t *testing.T) *tailracetest.Env {
	return tailracetest.New(t, config.Config{DatabaseURL: testenv.DatabaseURL(t), Logger: testenv.Logger(t)})
}

func TestEachRouteOfABatchHasItsOwnTransactionAndKeysStayInOrder(t *testing.T) {
	t.Parallel()
	env := newEnv(t)
	kinds := []outbox.Definition[step]{stepsOn("t", "A"), stepsOn("t", "B"), stepsOn("t", "C")}
	var (
		routes       []app.HandlerOption
		sizes        []int
		got          = map[string][]int{}
		transactions = map[string]bool{}
	)
	for _, kind := range kinds {
		routes = append(routes, app.OnBatch(kind, func(ctx context.Context, tx *app.Tx, batch []app.Received[step]) error {
			var id string
			assert.NoError(t, tx.GetContext(ctx, &id, `SELECT pg_current_xact_id()::text`))
			assert.False(t, transactions[id], "two calls share a transaction")
			transactions[id], sizes = true, append(sizes, len(batch))
			for _, r := range batch {
				assert.Equal(t, kind.Type(), r.Type)
				got[r.Key] = append(got[r.Key], r.Value.N)
			}
			return nil
		}))
	}
	env.App.Handle("h", routes...)

	env.Deliver(kinds[0].New(step{"x", 1}), kinds[1].New(step{"x", 2}), kinds[0].New(step{"y", 1}), kinds[1].New(step{"y", 2}))
	require.Equal(t, []int{2, 2}, sizes, "other keys' events of a type join its batch")

	for seed := range uint64(5) {
		clear(got)
		random, want := rand.New(rand.NewPCG(seed, 0)), map[string][]int{}
		events := make([]outbox.Event, 60)
		for n := range events {
			key := fmt.Sprint("k", random.IntN(8))
			events[n], want[key] = kinds[random.IntN(len(kinds))].New(step{key, n}), append(want[key], n)
		}
		env.Deliver(events...)
		require.Equal(t, want, got, "seed %d", seed)
	}
}

func TestHeldMessagesAreDrainedWithinBatchSize(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var fixed atomic.Bool
	r.run("h", app.BatchSize(5), app.OnBatch(r.steps, func(_ context.Context, _ *app.Tx, batch []app.Received[step]) error {
		assert.LessOrEqual(t, len(batch), 5)
		if !fixed.Load() {
			return errors.New("not yet")
		}
		return nil
	}))
	numbers := rand.Perm(250) // more than a drainer takes at once
	r.produce("k", numbers...)
	r.inbox("parked", len(numbers))
	fixed.Store(true)
	r.inbox("applied", len(numbers))
}
