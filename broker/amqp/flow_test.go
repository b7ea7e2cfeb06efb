//go:build rabbitmq

package amqp_test

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

// caller is a running service whose handler "h" calls a provider with each number.
type caller struct {
	t    *testing.T
	app  *app.App
	db   *sql.DB
	kind outbox.Definition[int]
}

func startCaller(t *testing.T, provider func(n int) error, options ...app.HandlerOption) *caller {
	c := &caller{t: t, kind: outbox.Define[int](newTopic(), "Counted")}
	c.app, c.db = newApp(t, config.RabbitMQ{URL: testenv.RabbitMQ(t).URL(), Timeout: waitTimeout})
	c.app.Handle("h", append(options, app.OnCall(c.kind, func(_ context.Context, _ string, n int) ([]outbox.Event, error) {
		return nil, provider(n)
	}))...)
	testenv.Background(t, c.app.Run)
	testenv.Until(t, c.db, `SELECT count(*) = 1 FROM tailrace.handler_topics`)
	return c
}

// send publishes the numbers below count.
func (c *caller) send(count int) {
	events := make([]outbox.Event, count)
	for n := range events {
		events[n] = c.kind.New(n)
	}
	store(c.t, c.app, events...)
}

func (c *caller) applied(count int) {
	c.t.Helper()
	testenv.Until(c.t, c.db, `SELECT count(*) = $1 FROM tailrace.inbox WHERE state = 'applied'`, count)
}

func TestAnOutageMakesNoDeadLetter(t *testing.T) {
	t.Parallel()
	var failed atomic.Int64
	c := startCaller(t, func(int) error {
		if failed.Add(1) <= 16 {
			return errors.New("503")
		}
		return nil
	}, app.Retry(config.Retry{MaxAttempts: 2, Delay: time.Hour, MaxDelay: time.Hour}))
	c.send(100)
	c.applied(100) // also those that were parked for an hour before the breaker opened
}

func TestGoodMessagesPassMoreBadOnesThanThePrefetch(t *testing.T) {
	t.Parallel()
	var failed, failedBeforeLastGood atomic.Int64
	c := startCaller(t, func(n int) error {
		if n < 2000 {
			failed.Add(1)
			return errors.New("500")
		}
		failedBeforeLastGood.Store(failed.Load())
		return nil
	}, app.Retry(config.Retry{QuickAttempts: 3, QuickDelay: time.Millisecond, Delay: time.Hour, MaxDelay: time.Hour}))
	c.send(2050)
	c.applied(50)
	require.Less(t, failedBeforeLastGood.Load(), int64(2000), "of the 6,000 calls that they would get in order")
}

func TestAnOperatorAndAnErrorCanPauseAHandler(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	c := startCaller(t, func(int) error {
		if calls.Add(1) == 1 {
			return app.PauseFor(errors.New("429"), time.Hour)
		}
		return nil
	}, app.Retry(config.Retry{MaxAttempts: 1}))
	c.send(20)
	testenv.Until(t, c.db, `SELECT count(*) = 1 FROM tailrace.handler_controls WHERE throttled_until > now()`)
	ops, err := admin.New(c.db, config.Config{})
	require.NoError(t, err)
	change := admin.Change{Actor: "ada", Reason: "maintenance"}
	_, err = ops.Pause(t.Context(), "h", 0, change)
	require.NoError(t, err)
	testenv.Exec(t, c.db, `UPDATE tailrace.handler_controls SET throttled_until = now()`) // the hour has passed
	testenv.Until(t, c.db, `SELECT now() > throttled_until + interval '1 second' FROM tailrace.handler_controls`)
	require.EqualValues(t, 1, calls.Load())

	_, err = ops.Resume(t.Context(), "h", change)
	require.NoError(t, err)
	c.applied(20)
}

// Starts can only come late on a busy machine, so this holds on any.
func TestTheRateLimitHoldsForManyWorkers(t *testing.T) {
	t.Parallel()
	const perSecond = 25
	var calls atomic.Int64
	var began atomic.Pointer[time.Time]
	c := startCaller(t, func(int) error {
		before := calls.Add(1) - 1
		assert.GreaterOrEqual(t, time.Since(*began.Load()), time.Duration(before)*time.Second/perSecond)
		return nil
	}, app.Concurrency(8), app.RateLimit(perSecond, time.Second))
	began.Store(new(time.Now()))
	c.send(50)
	c.applied(50)
}
