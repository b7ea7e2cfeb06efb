package tailracetest_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/tailracetest"
)

const urlVariable = "TAILRACE_TEST_DATABASE_URL"

func TestMain(m *testing.M) { testenv.Main(m) }

// onServer has the settings of a test that does not use the variable.
func onServer(t testing.TB) config.Config { return config.Config{DatabaseURL: testenv.DatabaseURL(t)} }

var tick = outbox.Define[int]("ticks", "Tick")

func countDown(ctx context.Context, tx *app.Tx, n int) error {
	if n == 0 {
		return nil
	}
	return tx.Publish(ctx, tick.New(n-1))
}

func TestDeliverTakesOneStepAndRunUntilQuietTheRest(t *testing.T) {
	t.Parallel()
	env := tailracetest.New(t, onServer(t))
	env.App.Handle("countdown", app.On(tick, countDown))

	first := tick.New(3)
	env.Deliver(first)
	require.Equal(t, []int{2}, tailracetest.Published(env, tick))
	env.Deliver(first)
	require.Equal(t, []int{2}, tailracetest.Published(env, tick))

	env.RunUntilQuiet()
	require.Equal(t, []int{2, 1, 0}, tailracetest.Published(env, tick))
	messages := env.Messages("ticks")
	require.Equal(t, first.ID, messages[2].Metadata["correlation_id"])
	require.Equal(t, messages[1].UUID, messages[2].Metadata["causation_id"])
}

func TestOnlyCommittedEventsCountAsPublished(t *testing.T) {
	t.Parallel()
	env := tailracetest.New(t, config.Config{DatabaseURL: testenv.DatabaseURL(t), Schema: "elsewhere"})
	for n, commit := range []bool{false, true} {
		tx, err := env.DB.Begin()
		require.NoError(t, err)
		require.NoError(t, env.App.Publish(t.Context(), tx, tick.New(n)))
		if commit {
			require.NoError(t, tx.Commit())
		} else {
			require.NoError(t, tx.Rollback())
		}
	}
	require.Equal(t, []int{1}, tailracetest.Published(env, tick))
}

func TestEventsOfSeveralTopicsComeInTheirOrder(t *testing.T) {
	t.Parallel()
	env := tailracetest.New(t, onServer(t))
	tock := outbox.Define[int]("tocks", "Tock")
	var batches [][]int
	note := func(_ context.Context, _ *app.Tx, batch []app.Received[int]) error {
		var values []int
		for _, r := range batch {
			values = append(values, r.Value)
		}
		batches = append(batches, values)
		return nil
	}
	env.App.Handle("clock", app.OnBatch(tick, note), app.OnBatch(tock, note), app.BatchSize(2))

	env.Deliver(tick.New(1), tock.New(2), tick.New(3), tick.New(4), tick.New(5), tock.New(6))
	require.Equal(t, [][]int{{1}, {2}, {3, 4}, {5}, {6}}, batches)
}

func TestRetriesAreBroughtForward(t *testing.T) {
	t.Parallel()
	env := tailracetest.New(t, onServer(t))
	var calls atomic.Int32
	env.App.Handle("patient", app.OnCall(tick, func(_ context.Context, _ string, n int) ([]outbox.Event, error) {
		if calls.Add(1) < 3 {
			return nil, middleware.RetryAfter(errors.New("too many requests"), time.Hour)
		}
		return []outbox.Event{tick.New(n + 1)}, nil
	}))

	env.Deliver(tick.New(1))
	require.EqualValues(t, 3, calls.Load())
	require.Equal(t, []int{2}, tailracetest.Published(env, tick))
}

func TestAMessageThatKeepsFailingIsADeadLetterWithNoEffect(t *testing.T) {
	t.Parallel()
	env := tailracetest.New(t, onServer(t))
	env.App.Handle("broken", app.On(tick, func(ctx context.Context, tx *app.Tx, n int) error {
		return errors.Join(countDown(ctx, tx, n), errors.New("it broke"))
	}))

	event := tick.New(7)
	env.Deliver(event)
	require.Equal(t, []tailracetest.DeadLetter{
		{Handler: "broken", MessageID: event.ID, Topic: "ticks", Payload: []byte("7"), Attempts: 5, Error: "it broke"},
	}, env.DeadLetters())
	require.Empty(t, env.Messages("ticks"))
}

func TestReplayAppliesADeadLetterAndWhatItHeld(t *testing.T) {
	t.Parallel()
	env := newLedger(t)
	_, err := env.DB.Exec(`ALTER TABLE ledger ADD CONSTRAINT too_strict CHECK (cents < 1000)`)
	require.NoError(t, err)
	env.Deliver(Paid.New(Payment{"ada", 5000}), Paid.New(Payment{"ada", 1}))
	require.Equal(t, "ada", env.DeadLetters()[0].Key)

	_, err = env.DB.Exec(`ALTER TABLE ledger DROP CONSTRAINT too_strict`)
	require.NoError(t, err)
	env.Replay()
	require.Equal(t, []Payment{{"ada", 5000}, {"ada", 1}}, tailracetest.Published(env, Credited))
}

func TestAForeignRecordHasOnlyWhatItIsGiven(t *testing.T) {
	t.Parallel()
	env := tailracetest.New(t, onServer(t))
	var seen []string
	env.App.Handle("foreign", app.On(tick, func(ctx context.Context, _ *app.Tx, n int) error {
		msg := app.EnvelopeOf(ctx).Message
		seen = append(seen, fmt.Sprint(n, " ", string(broker.OriginOf(msg).Key), " ", msg.Metadata))
		return nil
	}))

	// With no id, equal records are told apart by their offsets.
	env.DeliverMessage("ticks", "k", message.NewMessage("", []byte("1")))
	env.DeliverMessage("ticks", "k", message.NewMessage("", []byte("1")))
	require.Equal(t, []string{"1 k map[]", "1 k map[]"}, seen)
}

func TestEachEnvHasADatabaseThatGoesWithItsTest(t *testing.T) {
	t.Parallel()
	server, err := url.Parse(testenv.DatabaseURL(t))
	require.NoError(t, err)
	var names []string
	t.Run("three spellings", func(t *testing.T) {
		for _, spelling := range []string{
			server.String(),
			server.String() + "&dbname=postgres",
			fmt.Sprintf("host=%s port=%s user=postgres dbname=postgres sslmode=disable", server.Hostname(), server.Port()),
		} {
			var name string
			require.NoError(t, tailracetest.New(t, config.Config{DatabaseURL: spelling}).DB.QueryRow(`SELECT current_database()`).Scan(&name))
			require.NotContains(t, names, name)
			names = append(names, name)
		}
	})
	var left int
	require.NoError(t, testenv.Open(t, server.String()).
		QueryRow(`SELECT count(*) FROM pg_database WHERE datname = ANY (string_to_array($1, ','))`, strings.Join(names, ",")).Scan(&left))
	require.Zero(t, left)
}

func TestTheServerComesFromTheVariable(t *testing.T) {
	t.Setenv(urlVariable, testenv.DatabaseURL(t)+"\r\n")
	require.NoError(t, tailracetest.New(t, config.Config{}).DB.Ping())

	t.Setenv(urlVariable, " ")
	require.Contains(t, failuresOf(t, func(t testing.TB) { tailracetest.New(t, config.Config{}) }), "set "+urlVariable)
}

func TestMistakesFailTheTestWithTheirCause(t *testing.T) {
	t.Parallel()
	for want, mistake := range map[string]func(*tailracetest.Env){
		`no handler reads topic "ticks"`: func(env *tailracetest.Env) { env.Deliver(tick.New(1)) },
		`no handler takes type "Tock"`: func(env *tailracetest.Env) {
			env.App.Handle("countdown", app.On(tick, countDown))
			env.Deliver(outbox.Event{Topic: "ticks", Type: "Tock"})
		},
		"no dead letter to replay": func(env *tailracetest.Env) { env.Replay() },
		`there is no handler "h"`:  func(env *tailracetest.Env) { env.Pause("h") },
		"stopped by its open breaker: the provider is down": func(env *tailracetest.Env) {
			env.App.Handle("h", app.Breaker(1), app.OnCall(tick, func(context.Context, string, int) ([]outbox.Event, error) { return nil, errDown }))
			env.Deliver(tick.New(1))
		},
		"it has no route": func(env *tailracetest.Env) {
			env.App.Handle("empty")
			env.RunUntilQuiet()
		},
		"publish in a loop": func(env *tailracetest.Env) {
			env.App.Handle("countdown", app.On(tick, countDown))
			env.Deliver(tick.New(-1))
			env.RunUntilQuiet()
		},
		"does not decode": func(env *tailracetest.Env) {
			env.App.Handle("countdown", app.On(tick, countDown))
			env.DeadLetters() // too early to have seen it
			env.Deliver(outbox.Event{Topic: "ticks", Payload: []byte("{")})
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			cfg := onServer(t)
			require.Contains(t, failuresOf(t, func(t testing.TB) { mistake(tailracetest.New(t, cfg)) }), want)
		})
	}
}

// failuresOf runs a test to the end of its cleanups, and returns what it failed with.
func failuresOf(t *testing.T, test func(testing.TB)) string {
	inner := &failingTest{TB: t}
	var running sync.WaitGroup
	running.Go(func() { test(inner) })
	running.Wait()
	for _, cleanup := range slices.Backward(inner.cleanups) {
		cleanup()
	}
	return strings.Join(inner.failures, "\n")
}

type failingTest struct {
	testing.TB
	failures []string
	cleanups []func()
}

func (f *failingTest) Cleanup(fn func()) { f.cleanups = append(f.cleanups, fn) }
func (f *failingTest) Failed() bool      { return len(f.failures) > 0 }

func (f *failingTest) Errorf(format string, args ...any) {
	f.failures = append(f.failures, fmt.Sprintf(format, args...))
}

func (f *failingTest) Fatalf(format string, args ...any) {
	f.Errorf(format, args...)
	runtime.Goexit()
}
