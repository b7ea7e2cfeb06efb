package tailracetest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/tailracetest"
)

func ticks(n int) (events []outbox.Event) {
	for i := range n {
		events = append(events, tick.New(i))
	}
	return events
}

// provider fails with err while that is set. It has a lock only for its callers: the test
// reads it bare, so the race detector finds a call that is made between deliveries.
type provider struct {
	turn  chan struct{}
	err   error
	calls int
}

func withProvider(t *testing.T, err error, options ...app.HandlerOption) (*tailracetest.Env, *provider) {
	t.Parallel()
	env, p := tailracetest.New(t, onServer(t)), &provider{turn: make(chan struct{}, 1), err: err}
	env.App.Handle("h", append(options, app.OnCall(tick, func(_ context.Context, _ string, n int) ([]outbox.Event, error) {
		p.turn <- struct{}{}
		defer func() { <-p.turn }()
		p.calls++
		return []outbox.Event{answered.New(n)}, p.err
	}))...)
	return env, p
}

var (
	answered = outbox.Define[int]("answers", "Answered")
	errDown  = errors.New("the provider is down")
)

func TestTheDefaultBreakerHoldsNothingBack(t *testing.T) {
	env, p := withProvider(t, errDown)
	env.Deliver(ticks(20)...)
	require.Len(t, env.DeadLetters(), 20)
	require.Equal(t, 20*5, p.calls)
	require.Equal(t, tailracetest.NotBlocked, env.Blocked("h"))
}

func TestAnOpenBreakerTriesOneMessageForEachCall(t *testing.T) {
	env, p := withProvider(t, nil, app.Breaker(3))
	for outage := 1; outage <= 2; outage++ {
		p.err, p.calls = errDown, 0
		env.Deliver(ticks(20)...)
		require.Equal(t, tailracetest.BreakerOpen, env.Blocked("h"))
		require.Equal(t, 3+3+1, p.calls, "the quick attempts of two messages, and the call that opens it")

		for probes := 1; probes <= 6; probes++ {
			env.RunUntilQuiet()
			require.Equal(t, 7+probes, p.calls)
		}
		require.Empty(t, env.DeadLetters())

		p.err = nil
		env.RunUntilQuiet()
		require.Equal(t, tailracetest.NotBlocked, env.Blocked("h"))
		require.Len(t, tailracetest.Published(env, answered), 20*outage)
	}
}

func TestAParkedMessageIsTheProbeWhenNoOtherIsLeft(t *testing.T) {
	env, p := withProvider(t, app.RetryAfter(errDown, time.Hour), app.Breaker(2))
	env.Deliver(ticks(2)...)
	env.RunUntilQuiet()
	require.Equal(t, tailracetest.BreakerOpen, env.Blocked("h"))
	require.Equal(t, 3, p.calls)

	p.err = nil
	env.RunUntilQuiet()
	require.Len(t, tailracetest.Published(env, answered), 2)
}

func TestAPausedHandlerWaitsWhileOthersGoOn(t *testing.T) {
	env, p := withProvider(t, nil)
	env.App.Handle("countdown", app.On(tick, countDown))
	env.Pause("h")
	env.Deliver(tick.New(2))
	env.RunUntilQuiet()
	require.Equal(t, []int{1, 0}, tailracetest.Published(env, tick))
	require.Equal(t, tailracetest.Paused, env.Blocked("h"))
	require.Zero(t, p.calls)

	env.Resume("h")
	require.Equal(t, []int{2, 1, 0}, tailracetest.Published(env, answered))
	require.Equal(t, tailracetest.NotBlocked, env.Blocked("h"))
}

func TestAReplayWaitsForTheEndOfAPause(t *testing.T) {
	env, p := withProvider(t, app.Permanent(errDown))
	env.Deliver(tick.New(1))
	env.Pause("h")
	p.err = nil
	env.Replay()
	require.Equal(t, 1, p.calls)
	env.Resume("h")
	require.Equal(t, []int{1}, tailracetest.Published(env, answered))
}

func TestWaitsForTheRateLimitAndForAnErrorAreSkippedAndSummed(t *testing.T) {
	t.Parallel()
	env, calls := tailracetest.New(t, onServer(t)), 0
	env.App.Handle("h", app.RateLimit(3, time.Minute), app.OnCall(tick, func(context.Context, string, int) ([]outbox.Event, error) {
		if calls++; calls == 5 {
			return nil, app.PauseFor(errors.New("429"), time.Hour)
		}
		return nil, nil
	}))
	env.Deliver(ticks(4)...)
	require.Equal(t, time.Minute, env.Waited("h"))
	env.Deliver(tick.New(5))
	require.Equal(t, 6, calls)
	require.Equal(t, time.Minute+20*time.Second+time.Hour, env.Waited("h"), "the rate limit adds nothing to the pause")
}

func TestAProviderThatAlwaysAsksForAPauseBlocksTheHandler(t *testing.T) {
	env, p := withProvider(t, app.PauseFor(errors.New("429"), time.Second))
	env.Deliver(ticks(2)...)
	require.Equal(t, tailracetest.PausedByError, env.Blocked("h"))
	require.Equal(t, 100*time.Second, env.Waited("h"))

	p.err = nil
	env.Resume("h")
	require.Equal(t, []int{0, 1}, tailracetest.Published(env, answered))
}
