package app_test

import (
	"context"
	"database/sql"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

// watchedService is an App on a plain lib/pq pool, seen as its monitoring sees it.
type watchedService struct {
	*app.App
	db *sql.DB
}

func newWatchedService(t *testing.T, cfg config.Config) *watchedService {
	t.Helper()
	cfg.Logger = testenv.Logger(t)
	db := testenv.Open(t, cfg.DatabaseURL)
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	a, err := app.New(db, cfg)
	require.NoError(t, err)
	return &watchedService{a, db}
}

// start runs the service until ctx ends. The function that it returns waits for that.
func (s *watchedService) start(ctx context.Context, t *testing.T) (stopped func()) {
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, s.Run(ctx)) })
	t.Cleanup(running.Wait)
	return running.Wait
}

func (s *watchedService) probe(t *testing.T, path string) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	s.AdminHandler().ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
	return response
}

func (s *watchedService) awaitReadiness(t *testing.T, status int) {
	t.Helper()
	testenv.Eventually(t, "/readyz to say "+http.StatusText(status), func() bool { return s.probe(t, "/readyz").Code == status })
}

// awaitMetrics waits until a scrape has had each of the lines, with " for each '.
func (s *watchedService) awaitMetrics(t *testing.T, lines ...string) {
	t.Helper()
	for _, line := range lines {
		line = "\ntailrace_" + strings.ReplaceAll(line, "'", `"`) + "\n"
		testenv.Eventually(t, line, func() bool { return strings.Contains(s.probe(t, "/metrics").Body.String(), line) })
	}
}

func (s *watchedService) publish(t *testing.T, events ...outbox.Event) {
	t.Helper()
	require.NoError(t, s.InTx(t.Context(), func(tx *app.Tx) error { return tx.Publish(t.Context(), events...) }))
}

func TestReadinessFollowsTheDatabaseAndHealthDoesNot(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*servers.Proxy){"down": (*servers.Proxy).Refuse, "silent": (*servers.Proxy).Silence} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			proxy, url := testenv.ProxyDatabase(t, testenv.DatabaseURL(t))
			s := newWatchedService(t, config.Config{DatabaseURL: url})
			s.awaitReadiness(t, http.StatusOK)

			fault(proxy)
			require.Equal(t, http.StatusServiceUnavailable, s.probe(t, "/readyz").Code)
			require.Equal(t, http.StatusOK, s.probe(t, "/healthz").Code)

			proxy.Heal()
			s.awaitReadiness(t, http.StatusOK)
		})
	}
}

func TestABrokerOutageShowsInTheMetricsAndLeavesTheServiceReady(t *testing.T) {
	t.Parallel()
	kafka, proxy := testenv.ProxiedKafka(t)
	kafka.CreateTopic(t, "orders", 1)
	placed := outbox.Define[int]("orders", "Placed")
	s := newWatchedService(t, config.Config{DatabaseURL: testenv.DatabaseURL(t), Kafka: config.Kafka{Brokers: kafka.Addrs}})
	s.Handle("stock", app.On(placed, func(context.Context, *app.Tx, int) error { return nil }))
	proxy.Refuse()
	s.start(t.Context(), t)
	s.publish(t, placed.New(1), placed.New(2))

	s.awaitMetrics(t, "topic_paused{topic='orders'} 1", "unsent_events{topic='orders'} 2", "database_up 1")
	s.awaitReadiness(t, http.StatusOK)

	proxy.Heal()
	s.awaitMetrics(t, "published_events_total{topic='orders'} 2", "publish_latency_seconds_count{topic='orders'} 2",
		"handler_messages_total{handler='stock',outcome='applied'} 2", "handler_lag_messages{handler='stock'} 0")
}

func TestMetricsCountWhatFailsAndWhatWaitsBehindIt(t *testing.T) {
	t.Parallel()
	kafka := testenv.FakeKafka(t)
	kafka.CreateTopic(t, "orders", 1, "max.message.bytes=2000")
	placed := outbox.Define("orders", "Placed", outbox.KeyedBy("order", func(s string) string { return s[:1] }))
	s := newWatchedService(t, config.Config{DatabaseURL: testenv.DatabaseURL(t), Kafka: config.Kafka{Brokers: kafka.Addrs}})
	s.Handle("stock", app.On(placed, func(_ context.Context, _ *app.Tx, order string) error {
		if order == "bad" {
			return middleware.Permanent(io.ErrUnexpectedEOF)
		}
		return nil
	}))
	s.start(t.Context(), t)
	twice := placed.New("twice")
	s.publish(t, placed.New("bad"), placed.New("behind"), twice, twice, placed.New(strings.Repeat("x", 3000)))

	s.awaitMetrics(t, "failed_events{topic='orders'} 1", "event_failures_total{topic='orders'} 1", "forwarder_active 1",
		"dead_letters{handler='stock'} 1", "held_messages{handler='stock'} 1", "parked_messages{handler='stock'} 0",
		"handler_messages_total{handler='stock',outcome='dead'} 1", "handler_messages_total{handler='stock',outcome='duplicate'} 1",
		"handler_duration_seconds_count{handler='stock',outcome='error'} 1")
}

func TestWhileHandlersDrainTheListenerAnswersAndIsNotReady(t *testing.T) {
	t.Parallel()
	kafka := testenv.Kafka(t)
	port, err := servers.FreePort()
	require.NoError(t, err)
	address := (&net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port}).String()
	s := newWatchedService(t, config.Config{
		DatabaseURL: testenv.DatabaseURL(t), Kafka: config.Kafka{Brokers: kafka.Addrs}, Admin: config.Admin{Addr: address},
		ShutdownTimeout: 5 * time.Minute,
	})
	statusOf := func(path string) int {
		response, err := http.Get("http://" + address + path)
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		return response.StatusCode
	}
	placed := outbox.Define[int](kafka.Topic(t, 1), "Placed")
	var began atomic.Bool
	held, release := context.WithCancel(t.Context())
	defer release()
	s.Handle("stock", app.Timeout(5*time.Minute), app.On(placed, func(context.Context, *app.Tx, int) error {
		began.Store(true)
		<-held.Done()
		return nil
	}))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	stopped := s.start(ctx, t)
	s.publish(t, placed.New(1))
	testenv.Eventually(t, "a ready service at work", func() bool { return began.Load() && statusOf("/readyz") == http.StatusOK })

	stop()
	testenv.Eventually(t, "/readyz to say so", func() bool { return statusOf("/readyz") == http.StatusServiceUnavailable })
	require.Equal(t, http.StatusOK, statusOf("/healthz"))
	require.Equal(t, http.StatusOK, statusOf("/metrics"))

	release()
	stopped()
	require.Zero(t, statusOf("/healthz"), "the listener outlives Run")
}

func TestRunNamesAnAdminAddressThatIsTaken(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	s := newWatchedService(t, config.Config{DatabaseURL: testenv.DatabaseURL(t), Admin: config.Admin{Addr: taken.Addr().String()}})
	require.ErrorContains(t, s.Run(t.Context()), "TAILRACE_ADMIN_ADDR")
}

func TestARunningServiceDoesTheHousekeeping(t *testing.T) {
	t.Parallel()
	s := newWatchedService(t, config.Config{DatabaseURL: testenv.DatabaseURL(t), Kafka: config.Kafka{Brokers: testenv.Kafka(t).Addrs}})
	_, err := s.db.Exec(`INSERT INTO tailrace.inbox (handler_id, resolved_at, message_id, state) VALUES (1, now() - interval '1 year', 'old', 'applied')`)
	require.NoError(t, err)
	s.start(t.Context(), t)
	testenv.Eventually(t, "the old inbox row to expire", func() (gone bool) {
		require.NoError(t, s.db.QueryRow(`SELECT NOT EXISTS (SELECT FROM tailrace.inbox)`).Scan(&gone))
		return gone
	})
}
