package forwarder_test

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// rig is a migrated database and a broker. A test's payloads are numbers that
// ascend within each key, so order can be read off the records.
type rig struct {
	*testing.T
	kafka *testenv.Broker
	cfg   config.Config
	db    *sql.DB
}

func newRig(t *testing.T, k *testenv.Broker) *rig { return newRigOn(t, k, testenv.DatabaseURL(t)) }

func newRigOn(t *testing.T, k *testenv.Broker, url string) *rig {
	r := &rig{T: t, kafka: k, db: testenv.Open(t, url), cfg: config.Config{
		DatabaseURL: url, Logger: testenv.Logger(t), Kafka: config.Kafka{Brokers: k.Addrs},
		Forwarder: config.Forwarder{PollInterval: 20 * time.Millisecond},
	}}
	require.NoError(t, migrations.Up(t.Context(), r.db, r.cfg))
	return r
}

func (r *rig) broker() *kafka.Broker {
	b, err := kafka.New(r.cfg)
	require.NoError(r, err)
	r.Cleanup(func() { b.Close() })
	return b
}

func (r *rig) forward(options ...forwarder.Option) (stop func() error) {
	return r.forwardVia(r.cfg.DatabaseURL, r.broker(), options...)
}

func (r *rig) forwardVia(url string, publisher broker.Publisher, options ...forwarder.Option) (stop func() error) {
	db, err := store.Open(url)
	require.NoError(r, err)
	r.Cleanup(func() { db.Close() })
	return r.forwardOn(db, publisher, options...)
}

func (r *rig) forwardOn(db *sql.DB, publisher broker.Publisher, options ...forwarder.Option) (stop func() error) {
	f, err := forwarder.New(db, publisher, r.cfg, options...)
	require.NoError(r, err)
	return testenv.Background(r, f.Run)
}

func numbered(topic, key string, n int) outbox.Event {
	return outbox.Event{Topic: topic, AggregateID: key, Type: "Step", Payload: []byte(strconv.Itoa(n))}
}

// series returns the events numbered from up to to, dealt among some keys.
func series(topic string, keys, from, to int) (events []outbox.Event) {
	for n := from; n < to; n++ {
		events = append(events, numbered(topic, fmt.Sprint("key-", n%keys), n))
	}
	return events
}

// begin opens a transaction that has published events.
func (r *rig) begin(events ...outbox.Event) *sql.Tx {
	r.Helper()
	tx, err := r.db.Begin()
	require.NoError(r, err)
	r.Cleanup(func() { tx.Rollback() })
	r.publishIn(tx, events...)
	return tx
}

func (r *rig) publishIn(tx *sql.Tx, events ...outbox.Event) {
	r.Helper()
	out, err := outbox.New(r.cfg)
	require.NoError(r, err)
	require.NoError(r, out.Publish(context.Background(), tx, events...))
}

func (r *rig) publish(events ...outbox.Event) {
	r.Helper()
	require.NoError(r, r.begin(events...).Commit())
}

// unsent waits until exactly n events are in the outbox.
func (r *rig) unsent(n int) {
	r.Helper()
	testenv.Until(r, r.db, `SELECT count(*) = $1 FROM tailrace.events WHERE status IN ('INIT', 'FAILED')`, n)
}

func (r *rig) count(status string) int {
	return testenv.Value[int](r, r.db, `SELECT count(*) FROM tailrace.events WHERE status = $1`, status)
}

func (r *rig) paused(topic, reason string) {
	r.Helper()
	testenv.Until(r, r.db, `SELECT report -> 'paused' ->> $1 ILIKE '%' || $2 || '%' FROM tailrace.lease`, topic, reason)
}

// firstArrivals returns each key's numbers in the order in which they first came.
func (r *rig) firstArrivals(topic string) map[string][]int {
	arrivals, seen := map[string][]int{}, map[string]bool{}
	for _, record := range r.kafka.ReadAll(r, topic) {
		if id := headersOf(record)["ce_id"]; !seen[id] {
			n, _ := strconv.Atoi(string(record.Value))
			seen[id], arrivals[string(record.Key)] = true, append(arrivals[string(record.Key)], n)
		}
	}
	return arrivals
}

// arrivedInOrder checks that the topic has n events, and each key's in order.
func (r *rig) arrivedInOrder(topic string, n int) {
	r.Helper()
	total := 0
	for key, numbers := range r.firstArrivals(topic) {
		require.IsIncreasing(r, numbers, "key %s", key)
		total += len(numbers)
	}
	require.Equal(r, n, total)
}

func headersOf(record *kgo.Record) map[string]string {
	headers := map[string]string{}
	for _, h := range record.Headers {
		headers[h.Key] = string(h.Value)
	}
	return headers
}

// publisherFunc puts a fault in front of the real broker.
type publisherFunc func(ctx context.Context, topic string, records []*broker.Record) error

func (f publisherFunc) PublishBatch(ctx context.Context, topic string, records []*broker.Record) error {
	return f(ctx, topic, records)
}

// repair runs one of the store's changes for operators on the failed events.
func (r *rig) repair(change func(*store.Outbox, context.Context, store.Tx, []int64) ([]string, error)) {
	seq := testenv.Value[int64](r, r.db, `SELECT seq FROM tailrace.outbox_failures`)
	s := store.New(r.db, "tailrace")
	require.NoError(r, s.InTx(r.Context(), nil, func(tx store.Tx) error {
		changed, err := change(s.Outbox, r.Context(), tx, []int64{seq})
		require.Len(r, changed, 1)
		return err
	}))
}
