package drivers_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func pgxBehindPgBouncer(t *testing.T, direct, mode string) *sql.DB {
	t.Helper()
	u, err := url.Parse(testenv.PgBouncer(t, direct))
	require.NoError(t, err)
	u.RawQuery = "sslmode=disable&default_query_exec_mode=" + mode
	return openPgxSQL(t, u.String())
}

func TestWholeAppRunsOnEachPool(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(t *testing.T, url string) *sql.DB{
		"pgx":                    openPgxSQL,
		"pgx in simple protocol": func(t *testing.T, url string) *sql.DB { return openPgxSQL(t, url+simpleProtocol) },
		"pgx behind PgBouncer":   func(t *testing.T, url string) *sql.DB { return pgxBehindPgBouncer(t, url, "exec") },
		"pgx behind PgBouncer, caching descriptions": func(t *testing.T, url string) *sql.DB {
			return pgxBehindPgBouncer(t, url, "cache_describe")
		},
		"binary parameters": func(t *testing.T, url string) *sql.DB { return testenv.Open(t, url+"&binary_parameters=yes") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			direct := testenv.DatabaseURL(t)
			runWholeApp(t, open(t, direct), shop{db: testenv.Open(t, direct)})
		})
	}
}

// complaints keeps what is logged with an error that the test did not cause. Most
// of the App's loops only log a statement that fails, and try again.
type complaints struct {
	sync.Mutex
	lines []string
}

var errOnPurpose = errors.New("on purpose")

func (c *complaints) Write(line []byte) (int, error) {
	c.Lock()
	defer c.Unlock()
	if s := string(line); strings.Contains(s, "err") && !strings.Contains(s, errOnPurpose.Error()) {
		c.lines = append(c.lines, s)
	}
	return len(line), nil
}

func (c *complaints) requireNone(t *testing.T) {
	t.Helper()
	c.Lock()
	defer c.Unlock()
	require.Empty(t, c.lines)
}

func runWholeApp(t *testing.T, db *sql.DB, s shop) {
	ctx, kafka, logged := t.Context(), testenv.FakeKafka(t), new(complaints)
	cfg := config.Config{
		Kafka:   config.Kafka{Brokers: kafka.Addrs},
		Handler: config.Handler{Retry: config.Retry{QuickAttempts: 1, MaxAttempts: 1000, Delay: 10 * time.Millisecond, MaxDelay: 50 * time.Millisecond}},
		Logger:  slog.New(slog.NewTextHandler(logged, &slog.HandlerOptions{Level: slog.LevelWarn})),
	}
	require.NoError(t, migrations.Up(ctx, db, cfg))
	testenv.Exec(t, s.db, `CREATE TABLE effects (seq serial, handler text, seen text)`)
	raw := outbox.Define(kafka.Topic(t, 1), "Raw", outbox.WithCodec(outbox.Bytes("application/octet-stream")))
	deadLetters := kafka.Topic(t, 1)

	const header = "\x00\xff'\\$1"
	var fixed atomic.Bool
	record := func(handler string) func(context.Context, *app.Tx, []byte) error {
		return func(ctx context.Context, tx *app.Tx, payload []byte) error {
			if !fixed.Load() {
				return errOnPurpose
			}
			_, err := tx.ExecContext(ctx, `INSERT INTO effects (handler, seen) VALUES ($1, $2)`,
				handler, fmt.Sprintf("%#v %q", payload, app.EnvelopeOf(ctx).Message.Metadata["odd"]))
			return err
		}
	}
	a := newApp(t, db, cfg)
	a.Handle("single", app.On(raw, record("single")))
	a.Handle("batched", app.On(raw, record("batched")), app.BatchSize(10))
	a.Handle("doomed", app.On(raw, func(context.Context, *app.Tx, []byte) error { return middleware.Permanent(errOnPurpose) }),
		app.Unordered(), app.CopyDeadLetters(middleware.DeadLetters{Topic: deadLetters}))
	stop := testenv.Background(t, a.Run)
	until := func(query string) {
		t.Helper()
		testenv.Eventually(t, query, func() bool {
			logged.requireNone(t)
			return testenv.Value[bool](t, s.db, query)
		})
	}

	payloads := [][]byte{nil, {}, {0, 0xff, '\\', '\''}, []byte(`\x00`)}
	var want []string
	publish := func() {
		var events []outbox.Event
		for _, payload := range payloads {
			e := raw.New(payload).WithHeader("odd", header)
			e.AggregateID = `k"'\{,}`
			events, want = append(events, e), append(want, fmt.Sprintf("%#v %q", payload, header))
		}
		require.NoError(t, a.InTx(ctx, func(tx *app.Tx) error { return tx.Publish(ctx, events...) }))
	}
	publish() // these go by way of the inbox's table
	until(`SELECT count(*) = 8 AND max(attempts) > 1 FROM tailrace.inbox WHERE state = 'parked'`)
	fixed.Store(true)
	until(`SELECT count(*) = 8 FROM effects`)
	publish() // and these straight from the broker
	until(`SELECT count(*) = 16 FROM effects`)
	until(`SELECT count(*) = 16 FROM tailrace.events WHERE status = 'PUBLISHED'`)
	logged.requireNone(t)
	require.NoError(t, stop())

	for _, handler := range []string{"single", "batched"} {
		require.Equal(t, strings.Join(want, "\n"),
			testenv.Value[string](t, s.db, `SELECT string_agg(seen, E'\n' ORDER BY seq) FROM effects WHERE handler = $1`, handler), handler)
	}
	for i, letter := range kafka.Read(t, deadLetters, 2*len(payloads)) {
		require.Equal(t, payloads[i%len(payloads)], letter.Value)
	}
}
