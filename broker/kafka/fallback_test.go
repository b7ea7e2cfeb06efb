package kafka_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func only(key kmsg.Key) []kmsg.Key { return []kmsg.Key{key} }

func TestWithoutAProducerIDEventsGoOnAndDoctorSaysWhy(t *testing.T) {
	t.Parallel()
	s := newSender(t, testenv.FakeKafka(t), 2)
	s.cfg.Kafka.MetadataRefresh = 10 * time.Millisecond
	denied := s.cluster.Fake.Fault(kfake.Fault{Keys: only(kmsg.InitProducerID), Err: kerr.ClusterAuthorizationFailed, Count: -1})
	s.cluster.Fake.Fault(kfake.Fault{Keys: only(kmsg.Produce), Err: kerr.RequestTimedOut}) // it appends all the same
	s.publish(3, 1, 20)
	s.forward()
	s.sentOnce(20) // the tail still helps
	s.doctorSays("repeats", admin.SeverityWarning, "grant this client IdempotentWrite")

	denied.Remove()
	last := 20
	testenv.Eventually(t, "a producer id", func() bool {
		last++
		s.publish(3, last, last)
		return testenv.Value[bool](t, s.db, `SELECT EXISTS (SELECT FROM tailrace.producers)`)
	})
	s.doctorSays("repeats", admin.SeverityOK, "")
	s.sentOnce(last)
}

func TestBrokerThatKnowsNoProducerIDsGetsEventsWithout(t *testing.T) {
	t.Parallel()
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.InitProducerID.Int16(), -1)
	s := newSender(t, testenv.FakeKafka(t, kfake.MaxVersions(versions)), 2)
	s.publish(3, 1, 20)
	s.forward()
	s.sentOnce(20)
	s.doctorSays("repeats", admin.SeverityWarning, "Kafka gives no producer id")
}

func TestBrokerThatRejectsEveryProducerGetsEventsWithout(t *testing.T) {
	t.Parallel()
	s := newSender(t, testenv.FakeKafka(t), 1)
	s.cluster.Fake.Fault(kfake.Fault{Keys: only(kmsg.Produce), Err: kerr.UnsupportedForMessageFormat, Count: -1, When: func(request kmsg.Request) bool {
		var batch kmsg.RecordBatch
		return batch.ReadFrom(request.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records) == nil && batch.ProducerID >= 0
	}})
	s.publish(3, 1, 20)
	s.forward()
	s.sentOnce(20)
	s.doctorSays("repeats", admin.SeverityWarning, "rejects idempotent writes to topic "+s.topic)
}

func TestBrokerThatIsStartingIsWaitedForUntilItGivesAProducerID(t *testing.T) {
	t.Parallel()
	s := newSender(t, testenv.FakeKafka(t), 1)
	s.cluster.Fake.Fault(kfake.Fault{Keys: only(kmsg.InitProducerID), Err: kerr.CoordinatorLoadInProgress, Count: 3})
	s.publish(3, 1, 20)
	s.forward()
	s.sentOnce(20)
	for _, record := range s.cluster.ReadAll(t, s.topic) {
		require.GreaterOrEqual(t, record.ProducerID, int64(0))
	}
}

func TestWithoutReadALostAckRepeatsNothingAndAKillEndsOnTheNewestValue(t *testing.T) {
	t.Parallel()
	s := newSender(t, testenv.FakeKafka(t), 1)
	s.cfg.Kafka.MetadataRefresh = 10 * time.Millisecond
	denied := s.cluster.Fake.Fault(kfake.Fault{Keys: only(kmsg.Fetch), Err: kerr.TopicAuthorizationFailed, Count: -1})
	s.cluster.Fake.Fault(kfake.Fault{Keys: only(kmsg.Produce), Err: kerr.RequestTimedOut, Count: 2})
	s.publish(1, 1, 3)
	stop := s.forward()
	s.drained()
	require.NoError(t, stop())
	s.publish(1, 4, 5)
	s.forwardAndDie(1)
	s.forward()
	s.drained()
	s.doctorSays("repeats", admin.SeverityWarning, "cannot read back topic "+s.topic+" after a takeover: grant this client Read")

	denied.Remove()
	require.Equal(t, map[string][]int{"key-0": {1, 2, 3, 4, 5, 4, 5}}, s.wire())
	testenv.Eventually(t, "the warning to go", func() bool {
		s.publish(1, 6, 6)
		return testenv.Value[bool](t, s.db, `SELECT NOT report ? 'repeats' FROM tailrace.lease`)
	})
}

func TestKeyWhoseOlderEventHasLeftTheLogEndsOnItsNewest(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*sender){
		"by retention":  func(s *sender) { require.NoError(s, s.cluster.Fake.DeleteRecords(s.topic, 0, 1)) },
		"by compaction": func(s *sender) { s.cluster.Fake.Compact() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSender(t, testenv.FakeKafka(t), 1, "cleanup.policy=compact,delete")
			s.cfg.Forwarder.BatchSize = 1
			s.publish(1, 1, 3)
			s.forwardAndDie(3)
			remove(s)
			require.NotContains(t, s.wire()["key-0"], 1)
			s.forward()
			s.drained()
			numbers := s.wire()["key-0"]
			require.Equal(t, []int{1, 2, 3}, numbers[len(numbers)-3:])
		})
	}
}

// copyOf is the record that an older release, or a mirror, makes of an unsent event.
func (s *sender) copyOf(n int) *kgo.Record {
	record := &kgo.Record{Topic: s.topic, Key: []byte("key-0"), Value: []byte(strconv.Itoa(n))}
	for name, column := range map[string]string{
		"ce_id": `id`, "ce_sequence": `lpad(seq::text, 20, '0')`, "ce_time": `to_char(created_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')`,
	} {
		value := testenv.Value[string](s, s.db, `SELECT `+column+` FROM tailrace.outbox_events WHERE payload = $1`, record.Value)
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	return record
}

func TestCopiesInTheLogCountOnlyIfTheyAreCommittedAndInOrder(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		copies, want []int
		aborted      bool
	}{
		"in order":            {copies: []int{1, 2}, want: []int{1, 2, 3}},
		"ending on a repeat":  {copies: []int{1, 2, 1}, want: []int{1, 2, 1, 1, 2, 3}},
		"in an aborted batch": {copies: []int{1, 2}, aborted: true, want: []int{1, 2, 1, 2, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSender(t, testenv.Kafka(t), 1)
			s.publish(1, 1, 3)
			var copies []*kgo.Record
			for _, n := range c.copies {
				copies = append(copies, s.copyOf(n))
			}
			if c.aborted {
				client := s.cluster.Client(t, kgo.TransactionalID(s.topic))
				require.NoError(t, client.BeginTransaction())
				require.NoError(t, client.ProduceSync(t.Context(), copies...).FirstErr())
				require.NoError(t, client.EndTransaction(t.Context(), kgo.TryAbort))
			} else {
				s.cluster.Produce(t, copies...)
			}
			s.forward()
			s.drained()
			require.Equal(t, c.want, s.wire()["key-0"])
		})
	}
}
