package kafka_test

import (
	"context"
	"database/sql"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lib/pq"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// service is a migrated database, and the instances that run on it. Its events
// are numbers, and its handler lists those that it applies.
type service struct {
	*testing.T
	cfg config.Config
	db  *sql.DB
	log *journal
}

func newService(t *testing.T, kafka config.Kafka) *service {
	s := &service{T: t, log: &journal{}}
	s.cfg = config.Config{
		DatabaseURL: testenv.DatabaseURL(t), Kafka: kafka,
		Logger: slog.New(slog.NewTextHandler(s.log, nil)),
	}
	t.Cleanup(func() { _, _ = io.WriteString(t.Output(), s.log.String()) })
	s.db = testenv.Open(t, s.cfg.DatabaseURL)
	require.NoError(t, migrations.Up(t.Context(), s.db, s.cfg))
	testenv.Exec(t, s.db, `CREATE TABLE applied (seq serial, n int)`)
	return s
}

// run starts an instance that forwards and, if it is given routes, consumes.
func (s *service) run(routes ...app.HandlerOption) (stop func() error) {
	a, err := app.New(s.db, s.cfg)
	require.NoError(s, err)
	if len(routes) > 0 {
		a.Handle("list", routes...)
	}
	return testenv.Background(s, a.Run)
}

func numbers(topic string) outbox.Definition[int] { return outbox.Define[int](topic, "Number") }

func list(ctx context.Context, tx *app.Tx, n int) error {
	_, err := tx.ExecContext(ctx, `INSERT INTO applied (n) VALUES ($1)`, n)
	return err
}

// publish commits the numbers from first to last. An empty key is none.
func (s *service) publish(topic, key string, first, last int) {
	s.Helper()
	testenv.Exec(s, s.db, `SELECT tailrace.publish($1, 'list', nullif($2, ''), 'Number', to_jsonb(n)) FROM generate_series($3::int, $4) n`,
		topic, key, first, last)
}

const countEvents = `SELECT count(*) FROM tailrace.events WHERE topic = $1 AND status = $2`

func (s *service) count(topic, status string) int {
	return testenv.Value[int](s, s.db, countEvents, topic, status)
}

func (s *service) await(topic, status string, n int) {
	s.Helper()
	testenv.Until(s, s.db, `SELECT (`+countEvents+`) = $3`, topic, status, n)
}

// applied waits for as many effects as there are numbers, and compares them.
func (s *service) applied(want ...int64) {
	s.Helper()
	testenv.Until(s, s.db, `SELECT count(*) >= $1 FROM applied`, len(want))
	require.EqualValues(s, want, testenv.Value[pq.Int64Array](s, s.db, `SELECT array_agg(n ORDER BY seq) FROM applied`))
}

// The messages under which the forwarder and a consumer log their trouble.
const (
	forwarderTrouble = "cannot send to a topic"
	consumerTrouble  = "cannot read from Kafka"
)

// logs waits for a line that has all of the parts.
func (s *service) logs(parts ...string) {
	s.Helper()
	testenv.Eventually(s, "a log line with "+strings.Join(parts, " and "), func() bool {
		return slices.ContainsFunc(strings.Split(s.log.String(), "\n"), func(line string) bool {
			return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
		})
	})
}

type journal struct {
	mu   sync.Mutex
	text strings.Builder
}

func (j *journal) Write(p []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.Write(p)
}

func (j *journal) reset() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.text.Reset()
}

func (j *journal) String() string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.text.String()
}
