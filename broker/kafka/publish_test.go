package kafka_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// waitTimeout is spent only by a failing test.
const waitTimeout = time.Minute

func newBroker(t *testing.T, cluster *testenv.Broker) *kafka.Broker {
	t.Helper()
	b, err := kafka.New(config.Config{Kafka: config.Kafka{Brokers: cluster.Addrs, Timeout: waitTimeout}, Logger: testenv.Logger(t)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Close()) })
	return b
}

func next[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(waitTimeout):
		require.FailNow(t, "nothing arrived")
	}
	return value
}

// answerProduce has the cluster give one answer of the test's to a send.
func answerProduce(cluster *testenv.Broker, fill func(*kmsg.ProduceResponse)) {
	cluster.Fake.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.ProduceResponse)
		fill(response)
		return response, nil, true
	})
}

func TestOnlyAVerdictOnTheRecordItselfRefusesIt(t *testing.T) {
	t.Parallel()
	cluster := testenv.FakeKafka(t, kfake.NumBrokers(1))
	b, topic := newBroker(t, cluster), cluster.Topic(t, 1)
	var refusals []error
	for code := int16(-1); code < 140; code++ {
		if code == 0 {
			continue
		}
		answerProduce(cluster, func(r *kmsg.ProduceResponse) {
			r.Topics = []kmsg.ProduceResponseTopic{{Topic: topic, Partitions: []kmsg.ProduceResponseTopicPartition{{ErrorCode: code}}}}
		})
		record := &broker.Record{ID: "1"}
		err := b.PublishBatch(t.Context(), topic, []*broker.Record{record})
		require.False(t, record.Acked, "code %d", code)
		require.NotEqual(t, err == nil, record.Refused == nil, "code %d must be trouble or a refusal", code)
		if record.Refused != nil {
			refusals = append(refusals, kerr.ErrorForCode(code))
		}
	}
	require.Equal(t, []error{kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord}, refusals)
}

func TestRefusalCarriesTheBrokersOwnReason(t *testing.T) {
	t.Parallel()
	cluster := testenv.FakeKafka(t, kfake.NumBrokers(1))
	b, topic := newBroker(t, cluster), cluster.Topic(t, 1)
	ofRecord := []kmsg.ProduceResponseTopicPartitionErrorRecord{{ErrorMessage: new("no key")}}
	for want, answer := range map[string]kmsg.ProduceResponseTopicPartition{
		`without a key$`:                 {ErrorRecords: []kmsg.ProduceResponseTopicPartitionErrorRecord{{}}},
		`\(the broker says "no key"\)$`:  {ErrorMessage: new("some were rejected"), ErrorRecords: ofRecord},
		`\(the broker says "a\\nb"\)$`:   {ErrorMessage: new("a\nb")},
		`\(the broker says "x{300}…"\)$`: {ErrorMessage: new(strings.Repeat("x", 5000))},
	} {
		answer.ErrorCode = kerr.InvalidRecord.Code
		answerProduce(cluster, func(r *kmsg.ProduceResponse) {
			r.Topics = []kmsg.ProduceResponseTopic{{Topic: topic, Partitions: []kmsg.ProduceResponseTopicPartition{answer}}}
		})
		record := &broker.Record{ID: "1"}
		require.NoError(t, b.PublishBatch(t.Context(), topic, []*broker.Record{record}))
		require.ErrorIs(t, record.Refused, sarama.ErrInvalidRecord)
		require.Regexp(t, want, record.Refused.Error())
	}
}

func TestAnswerThatLeavesThePartitionOutIsNoAck(t *testing.T) {
	t.Parallel()
	cluster := testenv.FakeKafka(t, kfake.NumBrokers(1))
	b, topic, record := newBroker(t, cluster), cluster.Topic(t, 1), &broker.Record{ID: "1"}
	answerProduce(cluster, func(*kmsg.ProduceResponse) {})
	require.ErrorContains(t, b.PublishBatch(t.Context(), topic, []*broker.Record{record}), "leaves it out")
	require.Equal(t, &broker.Record{ID: "1"}, record)
}

func TestThrottledSendEndsWithItsContext(t *testing.T) {
	t.Parallel()
	cluster := testenv.FakeKafka(t, kfake.NumBrokers(1))
	b, topic := newBroker(t, cluster), cluster.Topic(t, 1)
	answerProduce(cluster, func(r *kmsg.ProduceResponse) {
		r.ThrottleMillis = int32(time.Hour.Milliseconds())
		r.Topics = []kmsg.ProduceResponseTopic{{Topic: topic, Partitions: []kmsg.ProduceResponseTopicPartition{{}}}}
	})
	require.NoError(t, b.PublishBatch(t.Context(), topic, []*broker.Record{{ID: "1"}}))

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	sent := make(chan error, 1)
	go func() { sent <- b.PublishBatch(ctx, topic, []*broker.Record{{ID: "2"}}) }()
	require.ErrorIs(t, next(t, sent), context.DeadlineExceeded)
}

func TestTopicNamedTwiceIsCreatedAsFirstDeclared(t *testing.T) {
	t.Parallel()
	cluster := testenv.FakeKafka(t)
	creations := cluster.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Observe: true, Count: -1})
	for range 2 {
		require.NoError(t, newBroker(t, cluster).CreateTopics(t.Context(), broker.Topic{Name: "a", Partitions: 2}, broker.Topic{Name: "a", Partitions: 5}))
	}
	require.Len(t, cluster.Fake.PartitionInfos("a"), 2)
	require.EqualValues(t, 2, creations.Hits(), "one request asks for the defaults, and one creates")
}

func TestRecordsThatTheBrokerNamesAreRefusedOnlyAfterThoseAheadInTheirKeys(t *testing.T) {
	t.Parallel()
	cluster := testenv.FakeKafka(t, kfake.NumBrokers(1))
	b, topic := newBroker(t, cluster), cluster.Topic(t, 1)
	for _, laterSendsFail := range []bool{false, true} {
		answerProduce(cluster, func(r *kmsg.ProduceResponse) {
			r.Topics = []kmsg.ProduceResponseTopic{{Topic: topic, Partitions: []kmsg.ProduceResponseTopicPartition{{
				ErrorCode:    kerr.InvalidRecord.Code,
				ErrorRecords: []kmsg.ProduceResponseTopicPartitionErrorRecord{{RelativeOffset: 1}, {RelativeOffset: 2}, {RelativeOffset: 3}},
			}}}}
		})
		want := "acked refused refused waits waits acked"
		if laterSendsFail {
			cluster.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.KafkaStorageError})
			want = "waits refused waits waits waits waits"
		}
		var records []*broker.Record
		for _, key := range "abaaac" {
			records = append(records, &broker.Record{ID: "1", Key: []byte{byte(key)}})
		}
		require.Equal(t, laterSendsFail, b.PublishBatch(t.Context(), topic, records) != nil)
		var got []string
		for _, r := range records {
			got = append(got, map[[2]bool]string{{true, false}: "acked", {false, true}: "refused", {}: "waits"}[[2]bool{r.Acked, r.Refused != nil}])
		}
		require.Equal(t, want, strings.Join(got, " "))
	}
}
