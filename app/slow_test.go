package app_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestFunctionThatIgnoresItsTimeoutIsAbandoned(t *testing.T) {
	eachWay(t, func(t *testing.T, way app.HandlerOption) {
		r := newRig(t)
		var reports, blocked atomic.Int64
		r.cfg.Logger = countLogs(r.cfg.Logger, "a handler's function ignores its timeout and was abandoned; pass its context to whatever it waits for", &reports)
		unblock := make(chan struct{})
		r.produce("stuck", 1, 2)
		r.produce("other", 1)
		r.run("h", way, app.Timeout(time.Second), app.On(r.steps, func(ctx context.Context, tx *app.Tx, s step) error {
			err := record("h")(ctx, tx, s)
			if s == (step{"stuck", 1}) && !isClosed(unblock) {
				blocked.Add(1)
				<-unblock
				_, err := tx.Exec(`INSERT INTO effects (handler, key, n) VALUES ('h', 'stuck', -1)`)
				assert.Error(t, err)
			}
			return err
		}))
		r.applied("h", "other", 1)
		testenv.Until(t, r.db, `SELECT count(*) = 1 FROM tailrace.inbox WHERE errors::text LIKE '%abandoned%still not returned%'`)
		testenv.Until(t, r.db, `SELECT count(*) = 0 FROM pg_locks WHERE relation = 'effects'::regclass
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`)
		require.Positive(t, reports.Load())
		require.LessOrEqual(t, blocked.Load(), int64(4), "one for each batch that it was in, and one alone")

		close(unblock)
		r.applied("h", "stuck", 1, 2)
	})
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestTimeoutGetsNoQuickRetry(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.run("h", app.Timeout(50*time.Millisecond), app.Retry(config.Retry{Delay: time.Hour, MaxDelay: time.Hour}),
		app.OnCall(r.steps, func(ctx context.Context, _ string, _ step) ([]outbox.Event, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}))
	r.produce("k", 1)
	r.inbox("parked", 1)
	require.Equal(t, 1, testenv.Value[int](t, r.db, `SELECT attempts FROM tailrace.inbox`))
}

// meeting returns a call that succeeds only once n are in it together.
func meeting(n int64) func(context.Context, string, step) ([]outbox.Event, error) {
	var inside atomic.Int64
	all := make(chan struct{})
	return func(ctx context.Context, _ string, _ step) ([]outbox.Event, error) {
		if inside.Add(1) == n {
			close(all)
		}
		select {
		case <-all:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func TestParkedCallsThatAKillLeftInFlightResumeTogether(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	const calls = 200
	records := make([]*kgo.Record, calls)
	for i := range records {
		records[i] = r.recordOf(fmt.Sprint(i), 1)
	}
	r.kafka.Produce(t, records...)
	stop := r.run("h", app.Concurrency(calls), app.OnCall(r.steps, func(context.Context, string, step) ([]outbox.Event, error) {
		return nil, middleware.Permanent(errors.New("no"))
	}))
	r.inbox("dead", calls)
	require.NoError(t, stop())
	testenv.Exec(t, r.db, `UPDATE tailrace.inbox SET state = 'parked', running = true, hold = 1, due_at = now()`) // as a kill leaves them

	r.run("h", app.Concurrency(calls), app.Timeout(time.Hour), app.OnCall(r.steps, meeting(calls)))
	r.inbox("applied", calls)
}

func TestCallIsNotRepeatedBecauseItsRecordHadToWait(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	network, proxied := testenv.ProxyDatabase(t, r.cfg.DatabaseURL)
	r.cfg.DatabaseURL = proxied
	var calls, warnings atomic.Int64
	r.cfg.Logger = countLogs(r.cfg.Logger, "cannot record an outside call yet", &warnings)
	r.run("h", app.Timeout(time.Millisecond), app.OnCall(r.steps, func(ctx context.Context, _ string, _ step) ([]outbox.Event, error) {
		calls.Add(1)
		network.Refuse()
		return []outbox.Event{{Topic: "paid"}}, nil
	}))
	r.produce("k", 1)
	testenv.Eventually(t, "several tries to record it", func() bool { return warnings.Load() > 0 })
	network.Heal()
	r.inbox("applied", 1)
	require.EqualValues(t, 1, calls.Load())
	require.Equal(t, 1, testenv.Value[int](t, r.db, `SELECT count(*) FROM tailrace.events`))
}

func TestStopHandsOverEachHandlerAsSoonAsItIsIdle(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.ShutdownTimeout = time.Hour
	calling, answer := make(chan struct{}), make(chan struct{})
	finish := sync.OnceFunc(func() { close(answer) })
	defer finish()
	a := r.app()
	a.Handle("slow", app.Timeout(time.Hour), app.OnCall(r.steps, func(context.Context, string, step) ([]outbox.Event, error) {
		close(calling)
		<-answer
		return nil, nil
	}))
	a.Handle("quick", app.On(r.steps, record("quick")))
	ctx, sigterm := context.WithCancel(t.Context())
	stopped := testenv.Background(t, func(context.Context) error { return a.Run(ctx) })
	r.produce("k", 1)
	r.applied("quick", "k", 1)
	<-calling

	sigterm()
	testenv.Eventually(t, "the idle handler to leave its group", func() bool { return r.members("quick") == 0 })
	finish()
	require.NoError(t, stopped())
	r.inbox("applied", 2)
}

// members counts those of a handler's consumer group, once it is stable or empty; else -1.
func (r *rig) members(handler string) int {
	group := testenv.Value[string](r, r.db, `SELECT coalesce(min(consumer_group), 'none') FROM tailrace.handlers WHERE name = $1`, handler)
	client := r.kafka.Client(r)
	defer client.Close()
	described, err := kadm.NewClient(client).DescribeGroups(r.Context(), group)
	if g := described[group]; err == nil && (g.State == "Stable" || g.State == "Empty") {
		return len(g.Members)
	}
	return -1
}
