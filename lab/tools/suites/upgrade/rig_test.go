package upgrade_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// The dumps hold these names and this payload, so they cannot change.
const topic, handler = "steps", "walker"

// step has as its key the state that the key's first step is left in.
type step struct {
	Key    string
	N      int
	Weight string `json:",omitempty"`
}

var (
	steps  = outbox.Define(topic, "Step", outbox.KeyedBy("walk", func(s step) string { return s.Key }))
	onCall = admin.Change{Actor: "on-call", Reason: "not wanted"}
)

// A topic with smallRecords refuses a step that is heavy.
const smallRecords = "max.message.bytes=1000"

var heavy = strings.Repeat("x", 1000)

// rig is a service on a database that it has just migrated.
type rig struct {
	*testing.T
	db    *sql.DB
	cfg   config.Config
	kafka *testenv.Broker
	app   *app.App
	admin *admin.Admin
}

func newRig(t *testing.T, driver, databaseURL string, handle func(context.Context, *app.Tx, step) error, topicConfigs ...string) *rig {
	db, err := sql.Open(driver, databaseURL)
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	r := &rig{T: t, db: db, kafka: testenv.FakeKafka(t)}
	r.kafka.CreateTopic(t, topic, 1, topicConfigs...)
	const ages = 100 * 365 * 24 * time.Hour // so that no dump expires
	r.cfg = config.Config{
		Logger: testenv.Logger(t), Kafka: config.Kafka{Brokers: r.kafka.Addrs}, Retention: config.Retention{History: ages, Inbox: ages},
	}
	require.NoError(t, migrations.Up(t.Context(), r.db, r.cfg))
	r.admin, err = admin.New(r.db, r.cfg)
	require.NoError(t, err)
	r.app, err = app.New(r.db, r.cfg)
	require.NoError(t, err)
	r.app.Handle(handler, app.On(steps, handle))
	return r
}

func (r *rig) publish(list ...step) {
	r.Helper()
	require.NoError(r, r.app.InTx(r.Context(), func(tx *app.Tx) (err error) {
		for _, s := range list {
			err = errors.Join(err, tx.Publish(r.Context(), steps.New(s)))
		}
		return err
	}))
}

// waiting is the counts of a status.
type waiting struct{ unsent, failed, parked, held, dead int64 }

func (r *rig) await(want waiting) {
	r.Helper()
	var got waiting
	defer func() { require.Equal(r, want, got) }() // to show the difference after a timeout
	testenv.Eventually(r, "the status", func() bool {
		s, err := r.admin.Status(r.Context())
		got = waiting{s.Unsent, s.Failed, s.Parked, s.Held, s.Dead}
		return err == nil && got == want
	})
}

func (r *rig) changed(result admin.Result, err error) int {
	r.Helper()
	require.NoError(r, err)
	return result.Changed
}

// claim is a consumer in another language, and reports whether its message is new.
func (r *rig) claim() bool {
	return testenv.Value[bool](r, r.db, `SELECT tailrace.claim('billing', 'm-1')`)
}

// leftWaiting is what every dump has waiting.
var leftWaiting = waiting{unsent: 4, failed: 1, parked: 1, held: 2, dead: 1}
