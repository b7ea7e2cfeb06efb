package kafka_test

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

// sender is a migrated database whose forwarders send to one topic. Its events are
// numbers that ascend, so order and repeats can be read off the records.
type sender struct {
	*testing.T
	cluster *testenv.Broker
	topic   string
	cfg     config.Config
	db      *sql.DB
}

func newSender(t *testing.T, cluster *testenv.Broker, partitions int, topicConfigs ...string) *sender {
	s := &sender{T: t, cluster: cluster, topic: cluster.Topic(t, partitions, topicConfigs...), cfg: config.Config{
		Logger: testenv.Logger(t), Kafka: config.Kafka{Brokers: cluster.Addrs},
		Forwarder: config.Forwarder{PollInterval: 20 * time.Millisecond, BatchSize: 50, LeaseTTL: time.Minute},
	}}
	return s.on(testenv.DatabaseURL(t))
}

// on returns the same sender with another database.
func (s *sender) on(databaseURL string) *sender {
	other := *s
	other.cfg.DatabaseURL, other.db = databaseURL, testenv.Open(s, databaseURL)
	require.NoError(s, migrations.Up(s.Context(), other.db, other.cfg))
	return &other
}

// around is a publisher that puts a fault around the real send.
type around struct {
	*kafka.Broker
	fault func(send func() error) error
}

func (a around) PublishBatch(ctx context.Context, topic string, records []*broker.Record) error {
	// A frozen process does not see its context end.
	return a.fault(func() error { return a.Broker.PublishBatch(context.WithoutCancel(ctx), topic, records) })
}

func (s *sender) forward() (stop func() error) { return s.forwardVia(s.cfg.DatabaseURL, nil) }

// forwardVia starts a forwarder that shares nothing with the others, like a process.
func (s *sender) forwardVia(databaseURL string, fault func(send func() error) error) (stop func() error) {
	b, err := kafka.New(s.cfg)
	require.NoError(s, err)
	s.Cleanup(func() { b.Close() })
	var publisher broker.Publisher = b
	if fault != nil {
		publisher = around{b, fault}
	}
	f, err := forwarder.New(testenv.Open(s, databaseURL), publisher, s.cfg)
	require.NoError(s, err)
	return testenv.Background(s, f.Run)
}

// forwardAndDie runs a forwarder that can move nothing, until it has made some sends.
func (s *sender) forwardAndDie(sends int) {
	s.Helper()
	blocker, err := s.db.Begin()
	require.NoError(s, err)
	defer blocker.Rollback()
	testenv.Exec(s, blocker, `LOCK tailrace.outbox_history IN SHARE MODE`)
	network, proxied := testenv.ProxyDatabase(s, s.cfg.DatabaseURL)
	dead := make(chan struct{})
	die := sync.OnceFunc(func() { network.Refuse(); close(dead) })
	stop := s.forwardVia(proxied, func(send func() error) error {
		if sends == 0 {
			return context.Canceled
		}
		err := send()
		if err == nil {
			if sends--; sends == 0 {
				die()
			}
		}
		return err
	})
	next(s.T, dead)
	require.NoError(s, stop())
	require.NoError(s, blocker.Rollback())
	s.expireLease()
}

func (s *sender) expireLease() {
	testenv.Exec(s, s.db, `UPDATE tailrace.lease SET expires_at = now() - interval '1 second'`)
}

// publish commits the numbers from first to last, dealt among some keys or with none.
func (s *sender) publish(keys, first, last int) {
	s.Helper()
	testenv.Exec(s, s.db, `SELECT tailrace.publish($1, 'list', 'key-' || n % nullif($2, 0), 'Number', to_jsonb(n)) FROM generate_series($3::int, $4) n`,
		s.topic, keys, first, last)
}

func (s *sender) drained() {
	s.Helper()
	testenv.Until(s, s.db, `SELECT NOT EXISTS (SELECT FROM tailrace.outbox_events)`)
}

// wire returns each key's numbers as the topic has them, partition after partition.
func (s *sender) wire() map[string][]int {
	numbers := map[string][]int{}
	for _, record := range s.cluster.ReadAll(s, s.topic) {
		n, err := strconv.Atoi(strings.Trim(string(record.Value), `" `))
		require.NoError(s, err)
		numbers[string(record.Key)] = append(numbers[string(record.Key)], n)
	}
	return numbers
}

// sentOnce waits for the outbox to drain. The topic must then have the numbers from 1 to
// last once each, each key's in order, and where history says that they are.
func (s *sender) sentOnce(last int) {
	s.Helper()
	s.drained()
	var all, want []int
	for key, numbers := range s.wire() {
		if all = append(all, numbers...); key != "" {
			require.IsIncreasing(s, numbers, "key %s", key)
		}
	}
	for n := range last {
		want = append(want, n+1)
	}
	slices.Sort(all)
	require.Equal(s, want, all)

	var places []string
	for _, record := range s.cluster.ReadAll(s, s.topic) {
		places = append(places, fmt.Sprintf("%d/%d/%s", record.Partition, record.Offset, record.Value))
	}
	require.Zero(s, testenv.Value[int](s, s.db, `
		SELECT count(*) FROM tailrace.outbox_history
		WHERE concat(broker_partition, '/', broker_offset, '/', convert_from(payload, 'UTF8')) <> ALL (string_to_array($1, ','))`,
		strings.Join(places, ",")))
}

func (s *sender) admin() *admin.Admin {
	a, err := admin.New(s.db, config.Config{})
	require.NoError(s, err)
	return a
}

// doctorSays waits until a check of doctor's has a finding with these words.
func (s *sender) doctorSays(check string, severity admin.Severity, words string) {
	s.Helper()
	testenv.Eventually(s, "doctor to say "+words, func() bool {
		checkup, err := s.admin().Doctor(s.Context())
		require.NoError(s, err)
		return slices.ContainsFunc(checkup.Findings, func(f admin.Finding) bool {
			return f.Check == check && f.Severity == severity && strings.Contains(f.Message, words)
		})
	})
}
