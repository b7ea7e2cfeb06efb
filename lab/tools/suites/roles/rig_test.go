package roles_test

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// rig is a schema that was migrated by an owner who is no superuser, in a database
// that gives nothing to PUBLIC.
type rig struct {
	*testing.T
	root     *sql.DB // a superuser's, to arrange and to look
	address  url.URL
	database string
	owner    login
	cfg      config.Config
}

// login is a role, with the settings of a process that connects as it.
type login struct {
	name string
	db   *sql.DB
	cfg  config.Config
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	address, err := url.Parse(testenv.DatabaseURL(t))
	require.NoError(t, err)
	r := &rig{T: t, root: testenv.Open(t, address.String()), address: *address, database: address.Path[1:]}
	r.cfg = config.Config{Logger: watchfulLogger(t), Handler: config.Handler{
		Retry: config.Retry{QuickAttempts: 1, Delay: 10 * time.Millisecond, MaxDelay: 50 * time.Millisecond, MaxAttempts: 100_000},
	}}
	r.exec(`REVOKE ALL ON SCHEMA public FROM PUBLIC`)
	return r.withSchema("tailrace")
}

// withSchema returns the rig of one more schema in the same database.
func (r rig) withSchema(schema string) *rig {
	r.cfg.Schema = schema
	r.owner = r.newLogin("owner")
	r.exec(`GRANT CREATE ON DATABASE ` + r.database + ` TO ` + r.owner.name)
	testenv.Exec(r, r.owner.db, `ALTER DEFAULT PRIVILEGES REVOKE ALL ON FUNCTIONS FROM PUBLIC`)
	require.NoError(r, migrations.Up(r.Context(), r.owner.db, r.owner.cfg))
	return &r
}

func (r *rig) newLogin(job string) login {
	name := r.database + "_" + r.cfg.Schema + "_" + job // roles belong to the whole server
	r.exec(`CREATE ROLE ` + name + ` LOGIN`)
	address, cfg := r.address, r.cfg
	address.User = url.User(name)
	cfg.DatabaseURL = address.String()
	return login{name, testenv.Open(r, cfg.DatabaseURL), cfg}
}

// as returns a new role of these kinds, whose process does the matching work.
func (r *rig) as(kinds ...migrations.RoleKind) login {
	l := r.newLogin(string(kinds[0]))
	script, err := migrations.Grants(r.cfg, l.name, kinds...)
	require.NoError(r, err)
	testenv.Exec(r, r.owner.db, script)
	for _, kind := range kinds {
		if kind != migrations.Operator && kind != migrations.Viewer {
			l.cfg.Roles = append(l.cfg.Roles, config.Role(kind))
		}
	}
	require.NoError(r, migrations.Up(r.Context(), l.db, l.cfg), "with nothing to apply")
	return l
}

// withKafka gives later logins a broker, and returns a topic that refuses a heavy step.
func (r *rig) withKafka() (*testenv.Broker, string) {
	k := testenv.Kafka(r)
	r.cfg.Kafka.Brokers = k.Addrs
	return k, k.Topic(r, 1, "max.message.bytes=3000")
}

func (r *rig) app(l login, options ...app.Option) *app.App {
	a, err := app.New(l.db, l.cfg, options...)
	require.NoError(r, err)
	return a
}

func (r *rig) exec(query string) { r.Helper(); testenv.Exec(r, r.root, query) }

func (r *rig) until(query string, args ...any) { r.Helper(); testenv.Until(r, r.root, query, args...) }

type step struct {
	Key    string
	Weight string
}

var heavy = strings.Repeat("x", 5000)

func stepsOn(topic string) outbox.Definition[step] {
	return outbox.Define(topic, "Step", outbox.KeyedBy("walk", func(s step) string { return s.Key }))
}

func (r *rig) publish(a *app.App, topic string, steps ...step) {
	r.Helper()
	require.NoError(r, a.InTx(r.Context(), func(tx *app.Tx) (err error) {
		for _, s := range steps {
			err = errors.Join(err, tx.Publish(r.Context(), stepsOn(topic).New(s)))
		}
		return err
	}))
}

func accept(context.Context, *app.Tx, step) error { return nil }

// neglect leaves work for each part of housekeeping, and returns the query that
// tells when it is done.
func (r *rig) neglect() (done string) {
	r.exec(`
		CREATE TABLE tailrace.outbox_history_20200101 PARTITION OF tailrace.outbox_history FOR VALUES FROM ('2020-01-01Z') TO ('2020-01-02Z');
		ALTER TABLE tailrace.outbox_history_20200101 OWNER TO ` + r.owner.name + `;
		INSERT INTO tailrace.outbox_history (seq, created_at, finished_at, discarded, id, topic, source)
			VALUES (0, '2020-01-01Z', '2020-01-01Z', false, 'old', 'old', 'old');
		INSERT INTO tailrace.inbox (handler_id, resolved_at, message_id, state) VALUES (0, '2020-01-01Z', 'old', 'applied');
		INSERT INTO tailrace.inbox_probation VALUES (0, 'old', 1, 1, '2020-01-01Z')`)
	coming := testenv.Value[string](r, r.root, `SELECT 'tailrace.outbox_history_' || to_char(now() AT TIME ZONE 'UTC' + interval '3 days', 'YYYYMMDD')`)
	r.exec(`DROP TABLE ` + coming)
	return `SELECT to_regclass('tailrace.outbox_history_20200101') IS NULL AND to_regclass('` + coming + `') IS NOT NULL
		AND EXISTS (SELECT FROM tailrace.history_days WHERE archived_revision IS NOT NULL)
		AND NOT EXISTS (SELECT FROM tailrace.inbox WHERE handler_id = 0) AND NOT EXISTS (SELECT FROM tailrace.inbox_probation WHERE handler_id = 0)`
}

// awaitMetrics waits for a scrape that has the database's figures.
func (r *rig) awaitMetrics(a *app.App) {
	r.Helper()
	testenv.Eventually(r, "a scrape with the database's figures", func() bool {
		answer := httptest.NewRecorder()
		a.AdminHandler().ServeHTTP(answer, httptest.NewRequestWithContext(r.Context(), http.MethodGet, "/metrics", nil))
		return strings.Contains(answer.Body.String(), "\ntailrace_database_up 1\n")
	})
}

// watchfulLogger fails the test if a missing right is logged: work in the
// background only logs its errors, and tries again.
func watchfulLogger(t *testing.T) *slog.Logger {
	var denied deniedLine
	t.Cleanup(func() { require.Empty(t, denied.Load()) })
	return slog.New(slog.NewMultiHandler(testenv.Logger(t).Handler(), slog.NewTextHandler(&denied, nil)))
}

type deniedLine struct{ atomic.Value }

func (d *deniedLine) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "permission denied") {
		d.Store(string(line))
	}
	return len(line), nil
}
