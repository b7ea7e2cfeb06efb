package app_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/outbox"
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

// gated is a handler whose attempts at the keys k0, k1 and so on wait for release.
func (r *rig) gated(a *app.App, keys int, other func(step) error) (started *atomic.Int64, release func()) {
	started, gate := new(atomic.Int64), make(chan struct{})
	a.Handle("h", app.Concurrency(16), app.Timeout(time.Hour), r.recordThen("h", func(_ context.Context, s step) error {
		if !strings.HasPrefix(s.Key, "k") {
			return other(s)
		}
		started.Add(1)
		<-gate
		return nil
	}))
	for i := range keys {
		r.produce(fmt.Sprint("k", i), 1)
	}
	return started, sync.OnceFunc(func() { close(gate) })
}

func TestParkedMessageIsRetriedWhileABacklogHoldsTheOtherConnections(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var fixed atomic.Bool
	a := r.appWithPool(4)
	started, release := r.gated(a, 0, func(step) error {
		if !fixed.Load() {
			return middleware.Permanent(errors.New("a bug"))
		}
		return nil
	})
	defer release()
	testenv.Background(t, a.Run)
	r.produce("bad", 1)
	r.inbox("dead", 1)
	for i := range 30 {
		r.produce(fmt.Sprint("k", i), 1)
	}
	testenv.Eventually(t, "the backlog to take all that it may", func() bool { return started.Load() >= 2 })

	fixed.Store(true)
	require.Equal(t, 1, r.repair((*store.Inbox).Replay, "h", "bad-1"))
	r.applied("h", "bad", 1)
}

func TestMessagesThatWaitForAConnectionDoNotStartAfterTheStop(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.appWithPool(4) // two for attempts, and one for the notes of probation
	started, release := r.gated(a, 30, nil)
	defer release()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var running errgroup.Group
	running.Go(func() error { return a.Run(ctx) })
	testenv.Eventually(t, "a third message to wait", func() bool {
		return started.Load() == 2 && testenv.Value[int](t, r.db, `SELECT count(*) FROM tailrace.inbox_probation`) > 2
	})

	stop()
	release()
	require.NoError(t, running.Wait())
	require.EqualValues(t, 2, started.Load())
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
	a.Handle("calls", app.OnCall(other, func(context.Context, string, step) ([]outbox.Event, error) { return nil, nil })) // it needs none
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
