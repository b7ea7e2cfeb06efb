package kafka_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

// reader is a service whose handler lists the numbers that another producer sends.
type reader struct {
	*service
	cluster *testenv.Broker
	topic   string
}

func newReader(t *testing.T, cluster *testenv.Broker, partitions int) *reader {
	r := &reader{newService(t, config.Kafka{Brokers: cluster.Addrs}), cluster, cluster.Topic(t, partitions)}
	r.cfg.Service = cluster.Name(t, "service")
	return r
}

func (r *reader) start(options ...app.HandlerOption) (stop func() error) {
	return r.run(append(options, app.On(numbers(r.topic), list))...)
}

func (r *reader) group() string { return r.cfg.Service + ".list" }

// send produces numbers to the first partition, each in a batch of its own.
func (r *reader) send(numbers ...int) { r.sendTo(0, numbers...) }

func (r *reader) sendTo(partition int32, numbers ...int) {
	r.Helper()
	client := r.cluster.Client(r, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	for _, n := range numbers {
		record := &kgo.Record{Topic: r.topic, Partition: partition, Key: fmt.Append(nil, partition), Value: []byte(strconv.Itoa(n)), Headers: []kgo.RecordHeader{
			{Key: "_watermill_message_uuid", Value: fmt.Append(nil, "number-", n)}, {Key: "ce_type", Value: []byte("Number")},
		}}
		require.NoError(r, client.ProduceSync(r.Context(), record).FirstErr())
	}
}

// saved waits until the stored positions add up to offset.
func (r *reader) saved(offset int) {
	r.Helper()
	testenv.Until(r, r.db, `SELECT coalesce(sum(next_offset) = $1, false) FROM tailrace.positions`, offset)
}

// committed waits until the group's offsets add up to offset.
func (r *reader) committed(offset int64) {
	r.Helper()
	admin := kadm.NewClient(r.cluster.Client(r))
	testenv.Eventually(r, "a commit to Kafka", func() bool {
		offsets, err := admin.FetchOffsets(r.Context(), r.group())
		sum := int64(0)
		offsets.Each(func(o kadm.OffsetResponse) { sum += o.At })
		return err == nil && sum == offset
	})
}

// commitPlainly moves the group's offset as Kafka's tools and the last release do.
func (r *reader) commitPlainly(offset int64) {
	r.Helper()
	offsets, admin := kadm.Offsets{}, kadm.NewClient(r.cluster.Client(r))
	offsets.AddOffset(r.topic, 0, offset, -1)
	testenv.Eventually(r, "the group to be empty", func() bool { return admin.CommitAllOffsets(r.Context(), r.group(), offsets) == nil })
}

// backUp returns the service on a copy of its database.
func (r *reader) backUp() *reader {
	r.Helper()
	copied := *r.service
	copied.cfg.DatabaseURL = testenv.DatabaseURL(r)
	copied.db = testenv.Open(r, copied.cfg.DatabaseURL)
	testenv.CopyDatabase(r, r.cfg.DatabaseURL, copied.cfg.DatabaseURL)
	return &reader{&copied, r.cluster, r.topic}
}

func TestRestoredDatabaseGetsWhatItHasLost(t *testing.T) {
	t.Parallel()
	r := newReader(t, testenv.Kafka(t), 1)
	stop := r.start()
	r.send(1)
	r.saved(1)
	backup := r.backUp()
	r.send(2)
	r.applied(1, 2)
	require.NoError(t, stop())
	r.committed(2)

	backup.start()
	r.send(3)
	backup.applied(1, 2, 3)
}

func TestBackupFromBeforeTheFirstPositionStartsWhereTheLastReleaseStopped(t *testing.T) {
	t.Parallel()
	r := newReader(t, testenv.Kafka(t), 1)
	r.send(1, 2)
	r.commitPlainly(1)
	backup := r.backUp()
	for range 2 { // the second hands on what the first inherited
		stop := r.start()
		r.saved(2)
		r.committed(2)
		require.NoError(t, stop())
	}
	r.applied(2)

	backup.start()
	r.send(3)
	backup.applied(2, 3)
}

func TestDeletedGroupRepeatsNothingOnceTheInboxHasExpired(t *testing.T) {
	t.Parallel()
	r := newReader(t, testenv.Kafka(t), 1)
	stop := r.start()
	r.send(1, 2)
	r.applied(1, 2)
	require.NoError(t, stop())
	testenv.Exec(t, r.db, `DELETE FROM tailrace.inbox`)
	admin := kadm.NewClient(r.cluster.Client(t))
	testenv.Eventually(t, "the group to be deleted", func() bool {
		deleted, err := admin.DeleteGroup(t.Context(), r.group())
		return err == nil && deleted.Err == nil
	})

	r.start()
	r.send(3)
	r.applied(1, 2, 3)
}

func TestKafkasOffsetCountsOnlyOnceTheInboxHasForgottenThePosition(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		age  string
		want []int64
	}{"moved by a tool": {"0", []int64{1, 2, 3}}, "after a long rollback": {"30 days", []int64{1, 3}}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newReader(t, testenv.Kafka(t), 1)
			stop := r.start()
			r.send(1)
			r.applied(1)
			require.NoError(t, stop())
			r.send(2, 3)
			r.commitPlainly(2)
			testenv.Exec(t, r.db, `UPDATE tailrace.positions SET saved_at = saved_at - $1::interval`, c.age)

			r.start()
			r.applied(c.want...)
		})
	}
}

func TestPromotedStandbyGetsWhatItLacksInOrder(t *testing.T) {
	t.Parallel()
	r, primary := newReader(t, testenv.Kafka(t), 1), testenv.Postgres(t, map[string]string{"fsync": "off"})
	proxy, proxied := testenv.ProxyDatabase(t, primary.URL("postgres"))
	r.cfg.DatabaseURL, r.db = proxied, testenv.Open(t, proxied)
	require.NoError(t, migrations.Up(t.Context(), r.db, r.cfg))
	testenv.Exec(t, r.db, `CREATE TABLE applied (seq serial, n int)`)
	r.start()
	r.send(1)
	r.saved(1)
	standby := testenv.Standby(t, primary)
	require.NoError(t, standby.Promote(t.Context())) // it gets no more from here on

	// The poll is kept waiting on the old server, so that number 3 gets to the new one first.
	old, promoted := testenv.Open(t, primary.URL("postgres")), testenv.Open(t, standby.URL("postgres"))
	barrier, err := old.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer barrier.Rollback()
	testenv.Exec(t, barrier, `LOCK TABLE tailrace.positions`)
	r.send(2)
	r.applied(1, 2)
	const waiting = `SELECT pid FROM pg_locks WHERE relation = 'tailrace.positions'::regclass AND NOT granted`
	testenv.Until(t, old, `SELECT EXISTS (`+waiting+`)`)
	proxy.Redirect(standby.Addr())
	testenv.Exec(t, barrier, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
		WHERE backend_type = 'client backend' AND pid <> pg_backend_pid() AND pid NOT IN (`+waiting+`)`)
	r.send(3)
	testenv.Eventually(t, "an attempt at number 3", func() bool {
		var applied bool
		require.NoError(t, promoted.QueryRowContext(t.Context(), `SELECT count(*) > 1 FROM applied`).Scan(&applied))
		return applied || strings.Contains(standby.LogTail(), "check_era")
	})
	proxy.Cut()
	r.db = promoted
	r.applied(1, 2, 3)
}
