package app_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/outbox"
)

// produceKeys sends one step for each of n keys, over the partitions in turn.
func (r *rig) produceKeys(prefix string, n, partitions int) {
	records := make([]*kgo.Record, n)
	for i := range records {
		records[i] = r.recordOf(fmt.Sprint(prefix, i), 1)
		records[i].Partition = int32(i % partitions)
	}
	r.kafka.Produce(r, records...)
}

func (r *rig) onCall(fn func(step) error) app.HandlerOption {
	return app.OnCall(r.steps, func(_ context.Context, _ string, s step) ([]outbox.Event, error) { return nil, fn(s) })
}

func (r *rig) breakerIsOpen(open bool) {
	r.Helper()
	testenv.Until(r, r.db, `SELECT count(*) = 1 FROM tailrace.handler_controls WHERE (breaker_until > now()) = $1`, open)
}

func TestOutageCostsNoAttemptAndLeavesItsBacklogInTheBroker(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, testenv.Kafka(t), 2)
	r.cfg.Handler.Retry = config.Retry{QuickAttempts: 1, MaxAttempts: 2, Delay: time.Hour, MaxDelay: time.Hour}
	var up atomic.Bool
	var failed atomic.Int64
	r.produceKeys("k", 300, 2)
	r.run("h", app.Concurrency(2), r.onCall(func(step) error {
		if up.Load() {
			return nil
		}
		failed.Add(1)
		return errors.New("503")
	}))
	r.breakerIsOpen(true)
	opened := failed.Load()
	testenv.Eventually(t, "several probes", func() bool { return failed.Load() >= opened+6 })
	require.Less(t, testenv.Value[int](t, r.db, `SELECT count(*) FROM tailrace.inbox`), 10)

	up.Store(true)
	r.inbox("applied", 300) // also those that were parked for an hour before it opened
	r.breakerIsOpen(false)
}

func TestParkedMessagesAreProbesAndSpendNoAttemptInAnOutage(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.Handler.Retry = config.Retry{QuickAttempts: 1, MaxAttempts: 2, Delay: time.Millisecond, MaxDelay: time.Millisecond}
	var up atomic.Bool
	r.produce("k", 1, 2)
	r.run("h", app.Breaker(1), r.onCall(func(step) error {
		if up.Load() {
			return nil
		}
		return app.RetryAfter(errors.New("503"), time.Millisecond)
	}))
	testenv.Until(t, r.db, `SELECT count(*) = 1 FROM tailrace.inbox WHERE state = 'parked' AND jsonb_array_length(errors) > 3`)
	up.Store(true)
	r.inbox("applied", 2)
}

func TestPermanentErrorsDoNotOpenTheBreaker(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.produceKeys("k", 30, 1)
	r.run("h", r.onCall(func(step) error { return app.Permanent(errors.New("400")) }))
	r.inbox("dead", 30)
	require.Zero(t, testenv.Value[int](t, r.db, `SELECT count(*) FROM tailrace.handler_controls`))
}

func TestGoodMessagesPassARunOfBadOnes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.Handler.Retry = config.Retry{QuickDelay: time.Millisecond, Delay: time.Hour, MaxDelay: time.Hour}
	var bad, badBeforeLastGood atomic.Int64
	r.produceKeys("bad", 2000, 1)
	r.produceKeys("good", 50, 1)
	r.run("h", r.onCall(func(s step) error {
		if strings.HasPrefix(s.Key, "bad") {
			bad.Add(1)
			return errors.New("500")
		}
		badBeforeLastGood.Store(bad.Load())
		return nil
	}))
	r.inbox("applied", 50)
	require.Less(t, badBeforeLastGood.Load(), int64(1000), "of the 6,000 calls that they would get in order")
}

func TestErrorCanPauseEveryInstanceAtNoCostInAttempts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.Handler.Retry.MaxAttempts = 1
	var calls, pauses atomic.Int64
	r.cfg.Logger = countLogs(r.cfg.Logger, "the handler is paused", &pauses)
	route := r.onCall(func(step) error {
		if calls.Add(1) == 1 {
			return app.PauseFor(errors.New("429"), time.Hour)
		}
		return nil
	})
	r.produceKeys("k", 5, 1)
	stop := r.run("h", route)
	testenv.Until(t, r.db, `SELECT count(*) = 1 FROM tailrace.handler_controls WHERE throttled_until > now() + interval '50 minutes'`)
	require.NoError(t, stop())
	r.run("h", route)
	testenv.Eventually(t, "the next instance to pause", func() bool { return pauses.Load() == 2 })
	testenv.Until(t, r.db, `SELECT count(*) = 1 FROM tailrace.inbox_probation`) // its first message is at the gate
	require.EqualValues(t, 1, calls.Load())

	testenv.Exec(t, r.db, `UPDATE tailrace.handler_controls SET throttled_until = NULL`)
	r.inbox("applied", 5)
}

// Starts can only come late on a busy machine, so this holds on any.
func TestInstancesShareOneRateForLiveAndParkedWork(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, testenv.Kafka(t), 3)
	r.cfg.Handler.Retry.QuickAttempts = 1
	const keys, perSecond = 30, 25
	var calls atomic.Int64
	var began atomic.Pointer[time.Time]
	route := r.onCall(func(step) error {
		n := calls.Add(1)
		assert.GreaterOrEqual(t, time.Since(*began.Load()), time.Duration(n-1)*time.Second/perSecond)
		if n%2 == 1 {
			return errors.New("every other")
		}
		return nil
	})
	for range 3 {
		r.run("h", route, app.Concurrency(8), app.RateLimit(perSecond, time.Second))
	}
	testenv.Eventually(t, "the instances to share the partitions", func() bool { return r.members("h") == 3 })
	began.Store(new(time.Now()))
	r.produceKeys("k", keys, 3)
	r.inbox("applied", keys)
}

func TestCallsInFlightAreCappedAcrossPartitions(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, testenv.Kafka(t), 4)
	var inFlight atomic.Int64
	three := meeting(3)
	r.produceKeys("k", 200, 4)
	r.run("h", app.Concurrency(8), app.MaxInFlight(3), app.OnCall(r.steps, func(ctx context.Context, key string, s step) ([]outbox.Event, error) {
		defer inFlight.Add(-1)
		assert.LessOrEqual(t, inFlight.Add(1), int64(3))
		_, err := r.db.ExecContext(ctx, `SELECT pg_sleep(0.002)`) // as the provider
		assert.NoError(t, err)
		return three(ctx, key, s)
	}))
	r.inbox("applied", 200)
}

func TestFailureToStoreAResultDoesNotCallAgain(t *testing.T) {
	t.Parallel()
	env := newEnvWithEffects(t)
	calls, stores := 0, 0
	env.App.Handle("h", app.OnCallThen(walked, func(ctx context.Context, _ string, _ step) (string, error) {
		assert.Nil(t, middleware.Tx(ctx))
		calls++
		return fmt.Sprint("result ", calls), nil
	}, func(ctx context.Context, tx *app.Tx, s step, result string) error {
		assert.NoError(t, errors.Join(record(result)(ctx, tx, s), tx.Publish(ctx, outbox.Event{Topic: "stored"})))
		if stores++; stores < 3 {
			return errors.New("a conflict")
		}
		return nil
	}))
	event := walked.New(step{"k", 1})
	env.Deliver(event, event)
	require.Equal(t, 1, calls)
	require.Equal(t, "result 1", testenv.Value[string](t, env.DB, `SELECT string_agg(handler, ', ') FROM effects`))
	require.Len(t, env.Messages("stored"), 1)
	require.Equal(t, event.ID, env.Messages("stored")[0].Metadata["causation_id"])
}

func TestPauseThatTheStoreFunctionAsksForIsKept(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const pause = time.Second
	var calls atomic.Int64
	var asked atomic.Pointer[time.Time]
	r.produce("k", 1)
	r.run("h", app.OnCallThen(r.steps, func(context.Context, string, step) (int64, error) { return calls.Add(1), nil },
		func(context.Context, *app.Tx, step, int64) error {
			if asked.CompareAndSwap(nil, new(time.Now())) {
				return app.PauseFor(errors.New("not now"), pause)
			}
			assert.GreaterOrEqual(t, time.Since(*asked.Load()), pause)
			return nil
		}))
	r.inbox("applied", 1)
	require.EqualValues(t, 1, calls.Load())
}
