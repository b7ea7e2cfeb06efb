// Package sourcetest is what the tests of the sources cdc and debezium share: an
// outbox, writers, and the check that everything arrived in order.
package sourcetest

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/observe"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

// Outbox is a migrated database and a topic. Its payloads are numbers that ascend
// within each key, so order can be read off the records.
type Outbox struct {
	testing.TB
	DB     *sql.DB
	Kafka  *testenv.Broker
	Topic  string
	Config config.Config
	// AfterSend, if set, is called by the forwarders that are started from then on.
	AfterSend func(observe.Send)
}

// New migrates the database, and makes the topic.
func New(t testing.TB, databaseURL string, k *testenv.Broker) *Outbox {
	o := &Outbox{TB: t, DB: testenv.Open(t, databaseURL), Kafka: k, Topic: k.Topic(t, 3), Config: config.Config{
		DatabaseURL: databaseURL, Logger: testenv.Logger(t), Kafka: config.Kafka{Brokers: k.Addrs},
		Forwarder: config.Forwarder{PollInterval: 10 * time.Millisecond},
	}}
	require.NoError(t, migrations.Up(t.Context(), o.DB, o.Config))
	// Slots are named across the server, which tests share.
	o.Config.Debezium.Slot = testenv.Value[string](t, o.DB, `SELECT current_database()`)
	return o
}

// Resolved returns Config as it now is, with the defaults.
func (o *Outbox) Resolved() config.Config {
	cfg, err := o.Config.Resolve()
	require.NoError(o, err)
	return cfg
}

// Store returns the outbox's schema on the caller's pool.
func (o *Outbox) Store(db *sql.DB) *store.Store { return store.New(db, o.Resolved().Schema) }

// Forward runs a forwarder as Config now is. Without brokers it has no publisher.
func (o *Outbox) Forward(options ...forwarder.Option) (stop func() error) {
	db, err := store.Open(o.Config.DatabaseURL)
	require.NoError(o, err)
	o.Cleanup(func() { db.Close() })
	return o.ForwardOn(db, options...)
}

// ForwardOn is Forward with the caller's pool.
func (o *Outbox) ForwardOn(db *sql.DB, options ...forwarder.Option) (stop func() error) {
	var publisher broker.Publisher
	if len(o.Config.Kafka.Brokers) > 0 {
		b, err := kafka.New(o.Config)
		require.NoError(o, err)
		o.Cleanup(func() { b.Close() })
		publisher = b
	}
	f, err := forwarder.FromStore(o.Store(db), publisher, o.Resolved(), o.AfterSend, options...)
	require.NoError(o, err)
	return testenv.Background(o, f.Run)
}

// PublishSQL publishes to topic $1 and key $2 the numbers from $3 to $4.
const PublishSQL = `SELECT count(tailrace.publish($1, 'thing', $2, 'Counted', to_jsonb(n))) FROM generate_series($3::integer, $4::integer) AS n`

// Publish publishes the numbers from first to last.
func (o *Outbox) Publish(on testenv.Execer, key string, first, last int) {
	o.Helper()
	testenv.Exec(o, on, PublishSQL, o.Topic, key, first, last)
}

// Schedule schedules the numbers from first to last, the last one first, and waits until they are released.
func (o *Outbox) Schedule(key string, first, last int) {
	o.Helper()
	testenv.Exec(o, o.DB, `SELECT tailrace.schedule(NULL, now() + interval '1 hour', $1, 'thing', $2, 'Counted', to_jsonb(n))
		FROM generate_series($4::integer, $3::integer, -1) AS n`, o.Topic, key, first, last)
	testenv.Exec(o, o.DB, `UPDATE tailrace.scheduled_events SET due_at = now() + convert_from(payload, 'UTF8')::integer * interval '20 ms'`)
	testenv.Until(o, o.DB, `SELECT NOT EXISTS (SELECT FROM tailrace.scheduled_events)`)
}

// Begin opens a transaction, which is rolled back if the test leaves it open.
func (o *Outbox) Begin() *sql.Tx {
	tx, err := o.DB.Begin()
	require.NoError(o, err)
	o.Cleanup(func() { tx.Rollback() })
	return tx
}

// Write keeps three writers counting, each on a key of its own, until stop.
func (o *Outbox) Write() (stop func() error) {
	return testenv.Background(o, func(ctx context.Context) error {
		var writers errgroup.Group
		for w := range 3 {
			writers.Go(func() error {
				for n := 1; wait.Sleep(ctx, 10*time.Millisecond); n += 2 {
					if _, err := o.DB.Exec(PublishSQL, o.Topic, fmt.Sprint("writer-", w), n, n+1); err != nil {
						return err
					}
				}
				return nil
			})
		}
		return writers.Wait()
	})
}

// AwaitWrites returns once the writers have published some more.
func (o *Outbox) AwaitWrites() {
	o.Helper()
	testenv.Until(o, o.DB, `SELECT count(*) > $1 + 30 FROM tailrace.events`, testenv.Value[int](o, o.DB, `SELECT count(*) FROM tailrace.events`))
}

// AwaitMoves returns once an event published from now on is in history.
func (o *Outbox) AwaitMoves() {
	o.Helper()
	testenv.Until(o, o.DB, `SELECT EXISTS (SELECT FROM tailrace.outbox_history WHERE seq > $1)`,
		testenv.Value[int](o, o.DB, `SELECT last_value FROM tailrace.outbox_seq`))
}

// Unsent counts the events in the outbox.
func (o *Outbox) Unsent() int {
	return testenv.Value[int](o, o.DB, `SELECT count(*) FROM tailrace.outbox_events`)
}

// AwaitTrouble waits until the active forwarder reports trouble with its source
// that has these words in it, or none if they are "", and returns the report.
func (o *Outbox) AwaitTrouble(words string) (trouble string) {
	o.Helper()
	testenv.Eventually(o, fmt.Sprintf("the source's trouble to be %q", words), func() bool {
		err := o.DB.QueryRow(`SELECT coalesce(report ->> 'source_trouble', '') FROM tailrace.lease WHERE holder IS NOT NULL`).Scan(&trouble)
		return err == nil && strings.Contains(trouble, words) && (words != "" || trouble == "")
	})
	return trouble
}

// RequireDelivered waits for the outbox to empty. Every event must then be on the
// topic, and each key's first arrivals must count up from 1 with no gap.
func (o *Outbox) RequireDelivered() {
	o.Helper()
	testenv.Until(o, o.DB, `SELECT NOT EXISTS (SELECT FROM tailrace.outbox_events)`)
	seen, reached := map[string]bool{}, map[string]int{}
	for _, record := range o.Kafka.ReadAll(o, o.Topic) {
		id := Headers(record)[header.UUID]
		if seen[id] {
			continue
		}
		seen[id] = true
		reached[string(record.Key)]++
		require.Equal(o, strconv.Itoa(reached[string(record.Key)]), string(record.Value), "the next first arrival of key %s", record.Key)
	}
	require.NotEmpty(o, seen)
	require.Equal(o, testenv.Value[int](o, o.DB, `SELECT count(*) FROM tailrace.events WHERE topic = $1`, o.Topic), len(seen), "events on the topic")
}

// Headers returns those of a record's headers that have a value.
func Headers(record *kgo.Record) map[string]string {
	headers := map[string]string{}
	for _, h := range record.Headers {
		if h.Value != nil {
			headers[h.Key] = string(h.Value)
		}
	}
	return headers
}
