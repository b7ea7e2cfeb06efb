package app_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/internal/testenv"
)

func (r *rig) appWithPool(connections int) *app.App {
	db := testenv.Open(r, r.cfg.DatabaseURL)
	db.SetMaxOpenConns(connections)
	a, err := app.New(db, r.cfg)
	require.NoError(r, err)
	return a
}

func TestWaitingForAConnectionIsNoPartOfAnAttempt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const timeout, keys = time.Hour, 12
	for i := range keys {
		r.produce(fmt.Sprint("k", i), 1)
	}
	var previousEnded time.Time
	a := r.appWithPool(2) // so one attempt at a time
	a.Handle("h", app.Concurrency(keys), app.Timeout(timeout), r.recordThen("h", func(ctx context.Context, _ step) error {
		deadline, _ := ctx.Deadline()
		assert.False(t, deadline.Add(-timeout).Before(previousEnded), "the attempt's time ran while it waited")
		previousEnded = time.Now()
		return nil
	}))
	testenv.Background(t, a.Run)
	r.inbox("applied", keys)
}

func TestStuckHandlerLeavesAConnectionForEachOther(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	release := make(chan struct{})
	defer close(release)
	var stuck atomic.Int64
	other := stepsOn(r.kafka.Topic(t, 1), "Step")
	a := r.appWithPool(4) // three for handlers
	a.Handle("stuck", app.Concurrency(16), app.Timeout(time.Hour), r.recordThen("stuck", func(context.Context, step) error {
		stuck.Add(1)
		<-release
		return nil
	}))
	a.Handle("well", app.On(other, record("well")))
	for i := range 30 {
		r.produce(fmt.Sprint("k", i), 1)
	}
	testenv.Background(t, a.Run)
	testenv.Eventually(t, "the stuck handler to take all that it may", func() bool { return stuck.Load() >= 2 })

	// This needs the pool's last connection, for the event and for the forwarder.
	require.NoError(t, a.InTx(t.Context(), func(tx *app.Tx) error { return tx.Publish(t.Context(), other.New(step{"w", 1})) }))
	r.applied("well", "w", 1)
	require.EqualValues(t, 2, stuck.Load())
}
