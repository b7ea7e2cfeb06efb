package admin_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var onCall = admin.Change{Actor: "on-call", Reason: "fixed"}

// rig is a migrated database, with a broker once withKafka has been called.
type rig struct {
	*admin.Admin
	t      testing.TB
	ctx    context.Context
	cfg    config.Config
	db     *sql.DB
	kafka  *testenv.Broker
	broken atomic.Bool // the handlers from record fail while it is set
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	return rigOn(t, testenv.DatabaseURL(t))
}

func rigOn(t testing.TB, databaseURL string) *rig {
	r := &rig{t: t, ctx: t.Context(), db: testenv.Open(t, databaseURL), cfg: config.Config{Logger: testenv.Logger(t)}}
	require.NoError(t, migrations.Up(r.ctx, r.db, r.cfg))
	r.exec(`CREATE TABLE effects (n serial, handler text, key text, step integer)`)
	return r.configure(func(*config.Config) {})
}

func (r *rig) withKafka(cluster *testenv.Broker) *rig {
	r.kafka = cluster
	return r.configure(func(cfg *config.Config) { cfg.Kafka.Brokers = cluster.Addrs })
}

// configure changes the settings, and makes the Admin anew.
func (r *rig) configure(change func(*config.Config)) *rig {
	change(&r.cfg)
	var err error
	r.Admin, err = admin.New(r.db, r.cfg)
	require.NoError(r.t, err)
	return r
}

func (r *rig) exec(query string, args ...any) {
	r.t.Helper()
	testenv.Exec(r.t, r.db, query, args...)
}

func (r *rig) value(query string, args ...any) string {
	r.t.Helper()
	return testenv.Value[sql.NullString](r.t, r.db, query, args...).String
}

// serve runs a service, with the handlers that wire adds.
func (r *rig) serve(wire func(*app.App)) (stop func() error) {
	a, err := app.New(r.db, r.cfg)
	require.NoError(r.t, err)
	if wire != nil {
		wire(a)
	}
	return testenv.Background(r.t, a.Run)
}

type step struct {
	Key string
	N   int
}

func stepsOn(topic string) outbox.Definition[step] {
	return outbox.Define(topic, "Step", outbox.KeyedBy("walk", func(s step) string { return s.Key }))
}

// publish commits a step, and returns its id.
func (r *rig) publish(topic, key string, n int) string {
	return r.value(`SELECT tailrace.publish($1, 'walk', $2, 'Step', jsonb_build_object('Key', $2::text, 'N', $3::integer))`, topic, key, n)
}

// publishOversized commits an event that a topic from smallTopic refuses.
func (r *rig) publishOversized(topic, key string) string {
	return r.value(`SELECT tailrace.publish($1, 'walk', $2, 'Step', to_jsonb(repeat('x', 5000)))`, topic, key)
}

func (r *rig) smallTopic() string { return r.kafka.Topic(r.t, 1, "max.message.bytes=3000") }

// record is a handler that notes its steps. While the rig is broken, each key's
// step 0 becomes a dead letter, and step 100 is retried in an hour.
func (r *rig) record(a *app.App, name, topic string) {
	a.Handle(name, app.On(stepsOn(topic), func(ctx context.Context, tx *app.Tx, s step) error {
		switch {
		case r.broken.Load() && s.N == 0:
			return middleware.Permanent(fmt.Errorf("no stock for %s", s.Key))
		case r.broken.Load() && s.N == 100:
			return middleware.RetryAfter(errors.New("the provider is down"), time.Hour)
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO effects (handler, key, step) VALUES ($1, $2, $3)`, name, s.Key, s.N)
		return err
	}))
}

// awaitSteps waits until a handler has applied just these steps of a key, in order.
func (r *rig) awaitSteps(handler, key, steps string) {
	r.t.Helper()
	testenv.Until(r.t, r.db, `SELECT string_agg(step::text, ' ' ORDER BY n) = $3 FROM effects WHERE handler = $1 AND key = $2`, handler, key, steps)
}

// await returns the first status that fits.
func (r *rig) await(what string, fits func(admin.Status) bool) (status admin.Status) {
	r.t.Helper()
	testenv.Eventually(r.t, what, func() bool {
		status = r.status()
		return fits(status)
	})
	return status
}

func (r *rig) awaitSent() {
	r.await("an empty outbox", func(s admin.Status) bool { return s.Unsent == 0 })
}

func (r *rig) status() admin.Status {
	status, err := r.Status(r.ctx)
	require.NoError(r.t, err)
	return status
}

func (r *rig) trace(id string) admin.Trace {
	r.t.Helper()
	trace, err := r.Trace(r.ctx, id)
	require.NoError(r.t, err)
	return trace
}

// deadLetters stores n dead letters of a handler, each with its own key and with
// its number in place of the %s in message.
func (r *rig) deadLetters(handler string, n int, message string) {
	r.exec(`INSERT INTO tailrace.inbox (handler_id, message_id, state, seq, lane, parked_at, attempts, errors, topic, key, payload)
		SELECT tailrace.handler_id($1), 'm-' || seq, 'dead', seq, 2 * seq + 1, now(), 1,
			jsonb_build_array(jsonb_build_object('at', now(), 'error', format($3, seq))), 'orders', ('k-' || seq)::bytea, 'body'
		FROM (SELECT nextval('tailrace.inbox_seq') AS seq FROM generate_series(1, $2::integer)) numbers`, handler, n, message)
}

// history stores a published event without a broker. An empty cause is none.
func (r *rig) history(id, key, cause string) {
	r.exec(`INSERT INTO tailrace.outbox_history (seq, created_at, finished_at, discarded, id, topic, aggregate_id, causation_id, source, payload)
		VALUES (nextval('tailrace.outbox_seq'), clock_timestamp(), now(), false, $1, 'orders', $2, nullif($3, ''), 'test', 'body')`, id, key, cause)
}

// subscribe records a handler on a topic without running it.
func (r *rig) subscribe(handler, topic string) {
	r.exec(`INSERT INTO tailrace.handler_topics (handler_id, topic) VALUES (tailrace.handler_id($1), $2)`, handler, topic)
	r.exec(`UPDATE tailrace.handlers SET consumer_group = 'test.' || name WHERE name = $1`, handler)
}
