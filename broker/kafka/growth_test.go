package kafka_test

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// newGrowingSender has sent 1 to 20 to a topic of one partition.
func newGrowingSender(t *testing.T, cluster *testenv.Broker, topicConfigs ...string) (s *sender, stop func() error) {
	s = newSender(t, cluster, 1, topicConfigs...)
	s.cfg.Kafka.MetadataRefresh = 100 * time.Millisecond
	s.publish(10, 1, 20)
	stop = s.forward()
	s.drained()
	return s, stop
}

func (s *sender) commit(client *kadm.Client, group string, offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(s.topic, 0, offset, -1)
	testenv.Eventually(s, "a commit", func() bool { return client.CommitAllOffsets(s.Context(), group, offsets) == nil })
}

// groupAt makes a consumer group that has read up to an offset.
func (s *sender) groupAt(offset int64) (name string, readTo func(int64)) {
	name, client := s.cluster.Name(s, "group"), kadm.NewClient(s.cluster.Client(s))
	s.commit(client, name, offset)
	return name, func(offset int64) { s.commit(client, name, offset) }
}

func (s *sender) grown() []admin.GrownTopic {
	status, err := s.admin().Status(s.Context())
	require.NoError(s, err)
	return status.GrownTopics
}

func (s *sender) waitsFor(words string) {
	s.Helper()
	testenv.Eventually(s, "the topic to wait for "+words, func() bool {
		grown := s.grown()
		return len(grown) == 1 && strings.Contains(grown[0].WaitingFor, words)
	})
}

func (s *sender) uses(partitions int) {
	s.Helper()
	testenv.Until(s, s.db, `SELECT partitions = $1 FROM tailrace.topics`, partitions)
	require.Empty(s, s.grown())
}

// partitionsOf sends some numbers, and counts the partitions that they go to.
func (s *sender) partitionsOf(first, last int) int {
	s.publish(10, first, last)
	s.drained()
	return testenv.Value[int](s, s.db, `
		SELECT count(DISTINCT broker_partition) FROM tailrace.outbox_history WHERE convert_from(payload, 'UTF8')::int >= $1`, first)
}

func TestKeysStayInTheirPartitionsUntilEveryGroupHasCaughtUp(t *testing.T) {
	t.Parallel()
	s, stop := newGrowingSender(t, testenv.Kafka(t))
	slow, slowReadsTo := s.groupAt(1)
	quick, quickReadsTo := s.groupAt(1)
	s.cluster.AddPartitions(t, s.topic, 3)
	s.waitsFor(slow)
	require.Equal(t, 1, s.partitionsOf(21, 40))
	s.doctorSays("partitions", admin.SeverityWarning, "uses 1 of its 3 partitions")

	require.NoError(t, stop())
	s.forward()
	require.Equal(t, 1, s.partitionsOf(41, 60))
	quickReadsTo(60)
	testenv.Eventually(t, "a wait for the slow group alone", func() bool { return !strings.Contains(s.grown()[0].WaitingFor, quick) })
	s.waitsFor(slow)

	slowReadsTo(60)
	s.uses(3)
	require.Equal(t, 3, s.partitionsOf(61, 80))
}

func TestTopicThatGrowsWhileNoForwarderRunsKeepsItsKeysInPlace(t *testing.T) {
	t.Parallel()
	s, stop := newGrowingSender(t, testenv.Kafka(t))
	require.NoError(t, stop())
	// A handler that has yet to commit anything is unknown to Kafka.
	testenv.Exec(t, s.db, `
		WITH h AS (INSERT INTO tailrace.handlers (id, name, consumer_group) VALUES (1, 'new', $2) RETURNING id)
		INSERT INTO tailrace.handler_topics (handler_id, topic) SELECT id, $1 FROM h`, s.topic, s.topic+".new")
	s.cluster.AddPartitions(t, s.topic, 3)
	s.forward()
	require.Equal(t, 1, s.partitionsOf(21, 40))
	s.waitsFor(s.topic + ".new")
}

func TestKilledForwardersSendsAreFoundThoughTheTopicHasGrown(t *testing.T) {
	t.Parallel()
	s, stop := newGrowingSender(t, testenv.Kafka(t))
	require.NoError(t, stop())
	s.publish(10, 21, 30)
	s.forwardAndDie(1)
	s.cluster.AddPartitions(t, s.topic, 3)
	waited := make(chan struct{})
	allow := sync.OnceFunc(func() { close(waited) })
	defer allow()
	s.forwardVia(s.cfg.DatabaseURL, func(send func() error) error {
		<-waited
		return send()
	})
	s.waitsFor("from before this forwarder")
	allow()
	s.uses(3)
	s.sentOnce(30)
}

func TestLostBatchIsAckedWholeBeforeItsKeysMove(t *testing.T) {
	t.Parallel()
	s, stop := newGrowingSender(t, testenv.FakeKafka(t))
	require.NoError(t, stop())
	probed, resumed := make(chan struct{}), make(chan struct{})
	resume := sync.OnceFunc(func() { close(resumed) })
	defer resume()
	sends := 0
	s.forwardVia(s.cfg.DatabaseURL, func(send func() error) error {
		switch sends++; sends {
		case 2:
			s.cluster.Fake.Fault(kfake.Fault{Keys: only(kmsg.Produce), Err: kerr.RequestTimedOut}) // it appends all the same
		case 4: // the third was the probe
			close(probed)
			<-resumed
		}
		return send()
	})
	s.partitionsOf(21, 21)
	s.publish(10, 22, 40)
	next(t, probed)
	s.cluster.AddPartitions(t, s.topic, 3)
	testenv.Until(t, s.db, `SELECT partitions = 3 OR grown_to = 3 FROM tailrace.topics`)
	resume()
	s.uses(3)
	s.sentOnce(40)
}

func TestEventsSentWhileAGroupCatchesUpMustBeReadToo(t *testing.T) {
	t.Parallel()
	s, _ := newGrowingSender(t, testenv.FakeKafka(t))
	group, readTo := s.groupAt(1)
	s.cluster.AddPartitions(t, s.topic, 3)
	s.waitsFor(group)
	require.Equal(t, 1, s.partitionsOf(21, 40))
	readTo(20) // all that there was when the forwarder began to wait

	looks := s.cluster.Fake.Fault(kfake.Fault{Keys: only(kmsg.OffsetFetch), Observe: true, Count: -1})
	testenv.Eventually(t, "some more looks at the group", func() bool { return looks.Hits() >= 4 || len(s.grown()) == 0 })
	require.Len(t, s.grown(), 1)
	readTo(40)
	s.uses(3)
}

func TestBusyTopicSwitchesThoughItsGroupIsAlwaysALittleBehind(t *testing.T) {
	t.Parallel()
	s, _ := newGrowingSender(t, testenv.Kafka(t))
	_, readTo := s.groupAt(0)
	client := kadm.NewClient(s.cluster.Client(t))
	s.cluster.AddPartitions(t, s.topic, 3)
	last, seen := 20, int64(0)
	testenv.Eventually(t, "the switch", func() bool {
		// Events keep coming, and the group commits what was there one round ago.
		last++
		s.publish(10, last, last)
		readTo(seen)
		if ends, err := client.ListEndOffsets(t.Context(), s.topic); err == nil && ends.Error() == nil {
			seen = ends[s.topic][0].Offset
		}
		return testenv.Value[int](t, s.db, `SELECT partitions FROM tailrace.topics`) == 3
	})
	s.drained()
	require.Len(t, s.cluster.ReadAll(t, s.topic), last)
}

func TestOperatorCanEndTheWait(t *testing.T) {
	t.Parallel()
	s, _ := newGrowingSender(t, testenv.Kafka(t), "cleanup.policy=compact")
	change := admin.Change{Actor: "on-call", Reason: "it is rebuilt tonight"}
	_, err := s.admin().Repartition(t.Context(), s.topic, change)
	require.ErrorIs(t, err, admin.ErrNotFound)
	s.cluster.AddPartitions(t, s.topic, 3)
	s.waitsFor("it is compacted")

	_, err = s.admin().Repartition(t.Context(), s.topic, admin.Change{Actor: "on-call"})
	require.ErrorIs(t, err, admin.ErrInvalid)
	preview, err := s.admin().Repartition(t.Context(), s.topic, admin.Change{Actor: "on-call", DryRun: true})
	require.NoError(t, err)
	require.Contains(t, preview.Warnings[0], "it is compacted")
	require.False(t, s.grown()[0].Forced)

	result, err := s.admin().Repartition(t.Context(), " "+s.topic+"\n", change)
	require.NoError(t, err)
	require.Equal(t, 1, result.Changed)
	s.uses(3)
	require.Equal(t, 3, s.partitionsOf(21, 40))
	log, err := s.admin().Audit(t.Context(), admin.Page{})
	require.NoError(t, err)
	require.Len(t, log.Entries, 1)
	entry := log.Entries[0]
	require.Equal(t, []string{"on-call", "repartition", "topic=" + strconv.Quote(s.topic), change.Reason},
		[]string{entry.Actor, entry.Action, entry.Target, entry.Reason})

	s.cluster.AddPartitions(t, s.topic, 4) // the operator's word was for that wait alone
	s.waitsFor("it is compacted")
	require.False(t, s.grown()[0].Forced)
}

func TestGroupThatCannotBeSeenIsNotTakenToHaveCaughtUp(t *testing.T) {
	t.Parallel()
	s, _ := newGrowingSender(t, testenv.FakeKafka(t))
	s.groupAt(20)
	hidden := s.cluster.Fake.Fault(kfake.Fault{Keys: only(kmsg.OffsetFetch), Err: kerr.GroupAuthorizationFailed, Count: -1})
	s.cluster.AddPartitions(t, s.topic, 2)
	s.waitsFor("grant this client Describe")
	hidden.Remove()
	s.uses(2)
}

func TestTopicThatIsCreatedAgainStartsAfresh(t *testing.T) {
	t.Parallel()
	s, stop := newGrowingSender(t, testenv.FakeKafka(t))
	require.NoError(t, stop())
	s.groupAt(1)
	require.NoError(t, s.cluster.Fake.DeleteTopic(s.topic))
	s.cluster.CreateTopic(t, s.topic, 3)
	s.forward()
	require.Equal(t, 3, s.partitionsOf(21, 40))
}
