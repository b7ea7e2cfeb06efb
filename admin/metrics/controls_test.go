package metrics_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestEachControlShowsInTheMetrics(t *testing.T) {
	t.Parallel()
	_, db := newCollector(t, testenv.DatabaseURL(t))
	kafka := testenv.Kafka(t)
	cfg, kind := config.Config{Logger: testenv.Logger(t), Kafka: config.Kafka{Brokers: kafka.Addrs}}, outbox.Define[int](kafka.Topic(t, 1), "N")
	a, err := app.New(db, cfg)
	require.NoError(t, err)
	answer := func(fn func() error) app.HandlerOption {
		return app.OnCall(kind, func(context.Context, string, int) ([]outbox.Event, error) { return nil, fn() })
	}
	var calls atomic.Int64
	a.Handle("limited", app.RateLimit(3000, time.Minute), answer(func() error { calls.Add(1); return nil }))
	a.Handle("capped", app.MaxInFlight(1), app.Concurrency(4), answer(func() error {
		_, err := db.Exec(`SELECT pg_sleep(0.02)`) // as the provider
		return err
	}))
	a.Handle("throttled", answer(func() error { return app.PauseFor(errors.New("429"), time.Hour) }))
	a.Handle("down", app.Breaker(1), answer(func() error { return errors.New("503") }))
	publish := func() {
		require.NoError(t, a.InTx(t.Context(), func(tx *app.Tx) error { return tx.Publish(t.Context(), kind.New(1), kind.New(2), kind.New(3)) }))
	}
	testenv.Background(t, a.Run)
	testenv.Eventually(t, "a call of limited, and a wait for the cap", func() bool {
		publish()
		return calls.Load() > 0 && scrape(t, a.Metrics())["tailrace_handler_wait_seconds_total"]["[capped in_flight]"] > 0
	})
	testenv.Until(t, db, `SELECT count(throttled_until) + count(breaker_until) = 2 FROM tailrace.handler_controls`)
	ops, err := admin.New(db, cfg)
	require.NoError(t, err)
	_, err = ops.Pause(t.Context(), "limited", 0, admin.Change{Actor: "ada", Reason: "maintenance"})
	require.NoError(t, err)

	got := scrape(t, a.Metrics())
	for metric, handler := range map[string]string{
		"tailrace_handler_paused": "[limited]", "tailrace_handler_paused_by_error": "[throttled]", "tailrace_handler_error_pauses_total": "[throttled]",
		"tailrace_handler_breaker_open": "[down]", "tailrace_handler_breaker_openings_total": "[down]",
	} {
		want := map[string]float64{"[limited]": 0, "[capped]": 0, "[throttled]": 0, "[down]": 0}
		want[handler] = 1
		require.Equal(t, want, got[metric], metric)
	}
	require.Equal(t, map[string]float64{"[limited]": 50}, got["tailrace_handler_rate_limit_per_second"])
	require.GreaterOrEqual(t, got["tailrace_handler_rate_limit_starts_total"]["[limited]"], 1.0)
	require.Positive(t, got["tailrace_handler_wait_seconds_total"]["[limited rate]"])
}
