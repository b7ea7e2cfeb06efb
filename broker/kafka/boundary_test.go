package kafka_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// otherService has a database of its own, and reads the sender's topic.
func (s *sender) otherService() *reader {
	r := &reader{newService(s.T, config.Kafka{Brokers: s.cluster.Addrs}), s.cluster, s.topic}
	r.cfg.Service = s.cluster.Name(s, "service")
	return r
}

func (s *sender) growTo(partitions int) {
	s.Helper()
	s.cluster.AddPartitions(s, s.topic, partitions)
	s.uses(partitions)
}

func (s *sender) force(partitions int) {
	s.Helper()
	_, err := s.admin().Repartition(s.Context(), s.topic, onCall)
	require.NoError(s, err)
	s.uses(partitions)
}

// startStuckAt runs the handler, whose function waits at one number until it is released.
func (r *reader) startStuckAt(stuck int) (release func()) {
	released, release := context.WithCancel(r.Context())
	r.run(app.Timeout(10*time.Minute), app.On(numbers(r.topic), func(ctx context.Context, tx *app.Tx, n int) error {
		if n == stuck {
			<-released.Done()
		}
		return list(ctx, tx, n)
	}))
	return release
}

// appliedInKeyOrder waits for the numbers from 1 to last, which have ten keys.
func (r *reader) appliedInKeyOrder(last int) {
	r.Helper()
	testenv.Until(r, r.db, `SELECT count(*) = $1 FROM applied`, last)
	require.Empty(r, testenv.Value[string](r, r.db, `
		SELECT coalesce(string_agg(n || ' after ' || before, ', '), '')
		FROM (SELECT n, lag(n) OVER (PARTITION BY n % 10 ORDER BY seq) AS before FROM applied) pairs WHERE n <= before`))
}

// awaitWaitOr returns once records wait at a boundary, or a number from first on is applied.
func (r *reader) awaitWaitOr(first int) {
	r.Helper()
	testenv.Eventually(r, "records to wait", func() bool {
		return strings.Contains(r.log.String(), "wait for older ones") ||
			testenv.Value[bool](r, r.db, `SELECT EXISTS (SELECT FROM applied WHERE n >= $1)`, first)
	})
}

func TestNewHandlerReadsKeysInOrderAcrossEachGrowth(t *testing.T) {
	t.Parallel()
	s, stop := newGrowingSender(t, testenv.Kafka(t))
	s.growTo(2)
	require.NoError(t, stop()) // so the successor's records are the first after the switch
	s.forward()
	s.partitionsOf(21, 40)
	s.growTo(3)
	s.partitionsOf(41, 60)

	r := s.otherService()
	release := r.startStuckAt(1)
	r.awaitWaitOr(21)
	release()
	r.appliedInKeyOrder(60)
}

func TestRebuildReadsKeysInOrderAcrossAGrowth(t *testing.T) {
	t.Parallel()
	s, _ := newGrowingSender(t, testenv.Kafka(t))
	r := s.otherService()
	stop := r.start()
	r.saved(20)
	s.growTo(3)
	s.partitionsOf(21, 40)
	require.NoError(t, stop()) // so that it finds the new partitions at once
	stop = r.start()
	r.saved(40)
	require.NoError(t, stop())

	_, err := r.admin().Rebuild(t.Context(), "list", []string{"applied"}, onCall)
	require.NoError(t, err)
	r.log.reset()
	release := r.startStuckAt(1)
	r.awaitWaitOr(21)
	release()
	r.appliedInKeyOrder(40)
}

func TestForcedSwitchKeepsOrderForAHandlerThatIsBehind(t *testing.T) {
	t.Parallel()
	s, _ := newGrowingSender(t, testenv.Kafka(t))
	s.groupAt(1)
	s.cluster.AddPartitions(t, s.topic, 3)
	s.waitsFor("to catch up")
	r := s.otherService()
	release := r.startStuckAt(1)
	s.force(3)
	s.partitionsOf(21, 40)

	r.awaitWaitOr(21)
	release()
	r.appliedInKeyOrder(40)
}

func TestSendersRestoreToBeforeASwitchKeepsOrderForAHandlerThatIsBehind(t *testing.T) {
	t.Parallel()
	s, stop := newGrowingSender(t, testenv.Kafka(t))
	require.NoError(t, stop())
	backup := *s
	backup.cfg.DatabaseURL = testenv.DatabaseURL(t)
	backup.db = testenv.Open(t, backup.cfg.DatabaseURL)
	testenv.CopyDatabase(t, s.cfg.DatabaseURL, backup.cfg.DatabaseURL)
	stop = s.forward()
	s.growTo(2)
	s.partitionsOf(21, 40)
	require.NoError(t, stop())
	s.groupAt(1)
	backup.forward()
	require.Equal(t, 1, backup.partitionsOf(41, 60))

	r := s.otherService()
	release := r.startStuckAt(testenv.Value[int](t, s.db, `
		SELECT min(convert_from(payload, 'UTF8')::int) FROM tailrace.outbox_history WHERE broker_partition = 1`))
	r.awaitWaitOr(41)
	release()
	r.appliedInKeyOrder(60)
}

func TestPlainSubscriberReadsKeysInOrderAcrossAGrowth(t *testing.T) {
	t.Parallel()
	s, _ := newGrowingSender(t, testenv.Kafka(t))
	s.growTo(2)
	s.partitionsOf(21, 40)

	r := s.otherService()
	b, err := kafka.New(r.cfg)
	require.NoError(t, err)
	defer b.Close()
	subscriber, err := b.Subscriber(broker.Subscription{Group: s.cluster.Name(t, "group")})
	require.NoError(t, err)
	defer subscriber.Close()
	messages, err := subscriber.Subscribe(t.Context(), s.topic)
	require.NoError(t, err)
	first := next(t, messages)
	require.Equal(t, "1", string(first.Payload))
	r.logs("wait for older ones", "in_partition=0 until_offset=20")
	first.Ack()
	latest := map[int]int{}
	for range 39 {
		msg := next(t, messages)
		n, err := strconv.Atoi(string(msg.Payload))
		require.NoError(t, err)
		require.Greater(t, n, latest[n%10])
		require.NotContains(t, msg.Metadata, header.Follows)
		latest[n%10] = n
		msg.Ack()
	}
}

// naming lists the numbers whose records name a boundary, by the offsets in it.
func (s *sender) naming() map[string][]int {
	numbers := map[string][]int{}
	for _, record := range s.cluster.ReadAll(s, s.topic) {
		for _, h := range record.Headers {
			if _, ends, _ := strings.Cut(string(h.Value), " "); h.Key == header.Follows {
				n, err := strconv.Atoi(string(record.Value))
				require.NoError(s, err)
				numbers[ends] = append(numbers[ends], n)
				slices.Sort(numbers[ends])
			}
		}
	}
	return numbers
}

func TestOnlyATermsFirstRecordsNameTheBoundary(t *testing.T) {
	t.Parallel()
	s, stop := newGrowingSender(t, testenv.Kafka(t))
	s.growTo(2)
	require.Equal(t, 2, s.partitionsOf(21, 24))
	s.partitionsOf(25, 60)
	require.NoError(t, stop())
	s.forward()
	s.partitionsOf(61, 61)
	require.Equal(t, map[string][]int{"20,0": {21, 22, 23, 24, 61}}, s.naming())
}

func TestEveryRecordOfACompactedTopicNamesTheBoundary(t *testing.T) {
	t.Parallel()
	s, stop := newGrowingSender(t, testenv.Kafka(t), "cleanup.policy=compact")
	s.cluster.AddPartitions(t, s.topic, 2)
	s.waitsFor("it is compacted")
	s.force(2)
	for n := 21; n <= 26; n++ {
		if s.partitionsOf(n, n); n == 23 {
			require.NoError(t, stop())
			s.forward()
		}
	}
	require.Equal(t, map[string][]int{"20,0": {21, 22, 23, 24, 25, 26}}, s.naming())
}

func TestUnusedPartitionThatIsDownStopsOnlyTheSwitch(t *testing.T) {
	t.Parallel()
	s, stop := newGrowingSender(t, testenv.FakeKafka(t))
	s.groupAt(1)
	s.cluster.AddPartitions(t, s.topic, 2)
	s.waitsFor("to catch up")
	require.NoError(t, stop())
	s.cluster.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.ListOffsets}, Topic: s.topic, Partitions: []int32{1}, Err: kerr.LeaderNotAvailable, Count: -1})

	s.forward()
	require.Equal(t, 1, s.partitionsOf(21, 40))
	_, err := s.admin().Repartition(t.Context(), s.topic, onCall)
	require.NoError(t, err)
	s.waitsFor("a check of its partitions")
	require.Equal(t, 1, s.partitionsOf(41, 60))
}

func TestBoundaryThatIsNotThisLogsHoldsNothingUp(t *testing.T) {
	t.Parallel()
	for name, value := range map[string]string{
		"copied from another topic":  "AAAAAAAAAAAAAAAAAAAAAQ 0,1",
		"ahead of its own record":    "ID 5,1",
		"past the end of a cut log":  "ID 0,0,900",
		"of partitions that are not": "ID 0,0,0,7",
		"not numbers":                "ID 0,one",
		"empty":                      "",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSender(t, testenv.Kafka(t), 3)
			r := s.otherService()
			r.sendTo(1, 1)
			r.startStuckAt(1)
			r.saved(0)
			id := testenv.Value[string](t, r.db, `SELECT min(topic_id) FROM tailrace.positions`)
			record := &kgo.Record{Topic: s.topic, Value: []byte("2"), Headers: []kgo.RecordHeader{
				{Key: header.Type, Value: []byte("Number")}, {Key: header.Follows, Value: []byte(strings.Replace(value, "ID", id, 1))},
			}}
			require.NoError(t, s.cluster.Client(t, kgo.RecordPartitioner(kgo.ManualPartitioner())).ProduceSync(t.Context(), record).FirstErr())
			r.applied(2)
		})
	}
}
