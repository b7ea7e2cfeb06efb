package metrics_test

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/admin/metrics"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/observe"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func newCollector(t testing.TB, databaseURL string) (*metrics.Collector, *sql.DB) {
	t.Helper()
	db, cfg := testenv.Open(t, databaseURL), config.Config{Logger: testenv.Logger(t)}
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	ops, err := admin.New(db, cfg)
	require.NoError(t, err)
	collector := metrics.New(ops, testenv.Logger(t))
	return collector, db
}

// scrape returns each metric's values by their labels' values, such as "[ok orders]".
// A histogram's buckets have the bound after that.
func scrape(t *testing.T, collector prometheus.Collector) map[string]map[string]float64 {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(collector))
	families, err := registry.Gather()
	require.NoError(t, err)
	all := map[string]map[string]float64{}
	for _, family := range families {
		values := map[string]float64{}
		for _, m := range family.Metric {
			var labels []string
			for _, label := range m.Label {
				labels = append(labels, label.GetValue())
			}
			values[fmt.Sprint(labels)] = m.GetGauge().GetValue() + m.GetCounter().GetValue() + float64(m.GetHistogram().GetSampleCount())
			for _, bucket := range m.GetHistogram().GetBucket() {
				values[fmt.Sprint(labels, bucket.GetUpperBound())] = float64(bucket.GetCumulativeCount())
			}
		}
		all[family.GetName()] = values
	}
	return all
}

func TestTheBacklogIsTrueWithNoForwarder(t *testing.T) {
	t.Parallel()
	collector, db := newCollector(t, testenv.DatabaseURL(t))
	require.Equal(t, map[string]float64{"[(other)]": 0}, scrape(t, collector)["tailrace_unsent_events"])

	_, err := db.Exec(`SELECT tailrace.publish('orders', 'order', n::text, 'Placed', '{}') FROM generate_series(1, 3) n;
		UPDATE tailrace.outbox_events SET created_at = created_at - interval '1 day'`)
	require.NoError(t, err)
	_, err = db.Exec(`SELECT pg_create_logical_replication_slot('metrics_test', 'pgoutput', true)`)
	require.NoError(t, err)

	got := scrape(t, collector)
	require.EqualValues(t, 3, got["tailrace_unsent_events"]["[orders]"])
	require.InEpsilon(t, 86400, got["tailrace_oldest_unsent_age_seconds"]["[orders]"], 0.01)
	require.Equal(t, map[string]float64{"[]": 0}, got["tailrace_forwarder_active"])
	require.Contains(t, got["tailrace_slot_retained_bytes"], "[metrics_test]")
}

func TestWithoutTheDatabaseItsFiguresAreAbsentAndNotZero(t *testing.T) {
	t.Parallel()
	proxy, url := testenv.ProxyDatabase(t, testenv.DatabaseURL(t))
	collector, _ := newCollector(t, url)
	collector.ObserveSend(observe.Send{Topic: "orders", Err: errors.New("no leader")})
	proxy.Refuse()

	got := scrape(t, collector)
	require.Equal(t, map[string]float64{"[]": 0}, got["tailrace_database_up"])
	require.NotContains(t, got, "tailrace_unsent_events")
	require.Equal(t, map[string]float64{"[error orders]": 1, "[ok orders]": 0}, got["tailrace_send_attempts_total"])
}

func TestTopicsPastTheHundredthShareALabelAndNoneIsLost(t *testing.T) {
	t.Parallel()
	collector, db := newCollector(t, testenv.DatabaseURL(t))
	_, err := db.Exec(`SELECT tailrace.publish('topic-' || n, NULL, NULL, NULL, '{}') FROM generate_series(1, 130) n`)
	require.NoError(t, err)
	for n := range 130 {
		collector.ObserveSend(observe.Send{Topic: fmt.Sprint("topic-", n), Latencies: []time.Duration{time.Second}})
	}

	got := scrape(t, collector)
	for _, name := range []string{"tailrace_unsent_events", "tailrace_published_events_total"} {
		require.Len(t, got[name], 101, name)
		require.EqualValues(t, 30, got[name]["[(other)]"], name)
	}
}

func TestLatenciesFallInTheBucketsOfAPrometheusHistogram(t *testing.T) {
	t.Parallel()
	collector, _ := newCollector(t, testenv.DatabaseURL(t))
	collector.ObserveSend(observe.Send{Topic: "orders", Latencies: []time.Duration{0, time.Millisecond, time.Millisecond + 1}})
	collector.ObserveSend(observe.Send{Topic: "orders", Latencies: []time.Duration{time.Second, 24 * time.Hour}})

	got := scrape(t, collector)["tailrace_publish_latency_seconds"]
	for bucket, want := range map[string]float64{" 0.001": 2, " 0.0025": 3, " 0.5": 3, " 1": 4, " 1800": 4, "": 5} {
		require.Equal(t, want, got["[orders]"+bucket], bucket)
	}
	collector.HandlerObserver(consume.Spec{Name: "stock", Rate: consume.Rate{Count: 1, Per: time.Second}})
	problems, err := testutil.CollectAndLint(collector)
	require.NoError(t, err)
	require.Empty(t, problems)
}

// BenchmarkObserveSend sets a batch of 2,000 against the same in a stock histogram.
func BenchmarkObserveSend(b *testing.B) {
	send := observe.Send{Topic: "orders", Latencies: slices.Repeat([]time.Duration{40 * time.Millisecond}, 2000)}
	b.Run("batch", func(b *testing.B) {
		collector, _ := newCollector(b, testenv.DatabaseURL(b))
		for b.Loop() {
			collector.ObserveSend(send)
		}
	})
	b.Run("stock", func(b *testing.B) {
		histogram := prometheus.NewHistogram(prometheus.HistogramOpts{Name: "stock"})
		for b.Loop() {
			for _, latency := range send.Latencies {
				histogram.Observe(latency.Seconds())
			}
		}
	})
}
