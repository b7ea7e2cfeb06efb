package forwarder_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/forwarder"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

var produce = []kmsg.Key{kmsg.Produce}

// failedSends counts the sends that end in an error.
func failedSends(count *atomic.Int64) forwarder.Option {
	return forwarder.WithObserver(func(s forwarder.Send) {
		if s.Err != nil {
			count.Add(1)
		}
	})
}

func TestEventLeavesOnlyAfterAllReplicasHaveIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.FakeKafka(t))
	topic := r.kafka.Topic(t, 1)
	// The leader takes the records, and cannot vouch for its followers.
	lagging := r.kafka.Fake.Fault(kfake.Fault{Keys: produce, Err: kerr.NotEnoughReplicasAfterAppend, Count: -1, When: func(request kmsg.Request) bool {
		return request.(*kmsg.ProduceRequest).Acks == -1
	}})
	r.forward()
	r.publish(series(topic, 2, 0, 10)...)
	r.paused(topic, "min.insync.replicas")
	require.Equal(t, 10, r.count("INIT"))
	lagging.Remove()
	r.unsent(0)
	r.arrivedInOrder(topic, 10)
}

func TestBrokerOutageOnlyDelaysEvents(t *testing.T) {
	t.Parallel()
	kafka, network := testenv.ProxiedKafka(t)
	r := newRig(t, kafka)
	topic := kafka.Topic(t, 3)
	network.Refuse() // from before the start
	var failures atomic.Int64
	r.forward(failedSends(&failures), noSweep)
	r.publish(series(topic, 5, 0, 100)...)
	testenv.Until(t, r.db, `SELECT report -> 'paused' ? $1 FROM tailrace.lease`, topic)
	late := r.begin(numbered(topic, "late", 1))
	r.publish(series(topic, 5, 100, 200)...)
	testenv.Exec(t, r.db, `UPDATE tailrace.outbox_events SET created_at = now() - interval '1 year'`)
	testenv.Eventually(t, "many failed sends", func() bool { return failures.Load() >= 5 })
	require.NoError(t, late.Commit())
	require.Equal(t, 201, r.count("INIT"))

	network.Heal()
	r.unsent(0)
	r.arrivedInOrder(topic, 201)
	// Dated a year back, the records would fall to the topic's retention at once.
	require.WithinDuration(t, time.Now(), kafka.ReadAll(t, topic)[0].Timestamp, time.Hour)
}

// refusedBetweenGoodOnes has the event numbered 2 of key "bad" fail.
func refusedBetweenGoodOnes(t *testing.T) (*rig, string) {
	r := newRig(t, testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1, "max.message.bytes=4000")
	huge := numbered(topic, "bad", 2)
	huge.Payload = append(bytes.Repeat([]byte("0"), 5000), '2')
	r.publish(numbered(topic, "bad", 1), numbered(topic, "good", 1), huge, numbered(topic, "bad", 3), numbered(topic, "good", 2))
	stop := r.forward(noSweep)
	r.unsent(2)
	require.NoError(t, stop()) // the hold must outlive the process
	r.forward(noSweep)
	r.publish(numbered(topic, "bad", 4), numbered(topic, "good", 3))
	r.unsent(3)
	require.Equal(t, map[string][]int{"bad": {1}, "good": {1, 2, 3}}, r.firstArrivals(topic))
	require.Equal(t, 1, r.count("FAILED"))
	require.Contains(t, testenv.Value[string](t, r.db, `SELECT error FROM tailrace.outbox_events JOIN tailrace.outbox_failures USING (seq) WHERE attempts = 1`), "max.message.bytes")
	return r, topic
}

func TestRefusedEventHoldsItsKeyUntilItIsDiscarded(t *testing.T) {
	t.Parallel()
	r, topic := refusedBetweenGoodOnes(t)
	r.repair(func(o *store.Outbox, ctx context.Context, tx store.Tx, seqs []int64) ([]string, error) {
		return o.Discard(ctx, tx, seqs, false)
	})
	r.unsent(0)
	require.Equal(t, []int{1, 3, 4}, r.firstArrivals(topic)["bad"])
	require.True(t, testenv.Value[bool](t, r.db, `SELECT payload IS NULL FROM tailrace.events WHERE status = 'DISCARDED'`))
}

func TestRefusedEventHoldsItsKeyUntilAReplayGetsThrough(t *testing.T) {
	t.Parallel()
	r, topic := refusedBetweenGoodOnes(t)
	r.repair((*store.Outbox).Replay)
	testenv.Until(t, r.db, `SELECT count(*) = 1 FROM tailrace.outbox_events JOIN tailrace.outbox_failures USING (seq) WHERE attempts = 2`)
	require.Equal(t, []int{1}, r.firstArrivals(topic)["bad"])

	testenv.Exec(t, r.db, `UPDATE tailrace.outbox_events SET payload = '2' WHERE attempts = 2`)
	r.repair((*store.Outbox).Replay)
	r.unsent(0)
	require.Equal(t, []int{1, 2, 3, 4}, r.firstArrivals(topic)["bad"])
}

func TestRefusedEventWithNoKeyHoldsNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1, "max.message.bytes=4000")
	r.forward()
	r.publish(outbox.Event{Topic: topic, Payload: make([]byte, 5000)}, numbered(topic, "", 1))
	r.unsent(1)
	r.publish(numbered(topic, "", 2))
	r.unsent(1)
	r.arrivedInOrder(topic, 2)
}

func TestMissingOrForbiddenTopicHoldsOnlyItself(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.FakeKafka(t, kfake.AllowAutoTopicCreation()))
	r.cfg.Forwarder.BatchSize = 20
	good, forbidden, missing := r.kafka.Topic(t, 3), r.kafka.Topic(t, 3), r.kafka.Name(t, "missing")
	ban := r.kafka.Fake.Fault(kfake.Fault{Keys: produce, Topic: forbidden, Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.forward(noSweep)
	for round := range 3 {
		for _, topic := range []string{missing, forbidden, good} {
			r.publish(series(topic, 5, round*200, (round+1)*200)...)
		}
		r.unsent(400 * (round + 1))
	}
	r.paused(missing, "create the topic")
	r.paused(forbidden, "grant")
	require.Zero(t, r.count("FAILED"))

	ban.Remove()
	r.kafka.CreateTopic(t, missing, 2)
	r.unsent(0)
	for _, topic := range []string{missing, forbidden, good} {
		r.arrivedInOrder(topic, 600)
	}
	testenv.Until(t, r.db, `SELECT NOT report ? 'paused' FROM tailrace.lease`)
}

func TestLongRunOfHeldEventsIsPassedOver(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	// Numbers this far apart take several bounded reads to get across.
	testenv.Exec(t, r.db, `INSERT INTO tailrace.outbox_events (seq, id, topic, aggregate_id, payload)
		SELECT n * 1000, n, $1, CASE WHEN n % 150 = 0 THEN 'good' ELSE 'bad' END, n::text::bytea
		FROM generate_series(1, 600) n`, topic)
	testenv.FailEvents(t, r.db, `seq = (SELECT min(seq) FROM tailrace.outbox_events)`)
	testenv.Exec(t, r.db, `SELECT setval('tailrace.outbox_seq', 600000)`)
	r.forward(noSweep)
	r.unsent(596)
	require.Equal(t, map[string][]int{"good": {150, 300, 450, 600}}, r.firstArrivals(topic))
}

func TestHangingTopicDoesNotStarveTheOthers(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	r.cfg.Forwarder.BatchSize = 10
	slow, quick := r.kafka.Topic(t, 2), r.kafka.Topic(t, 2)
	r.publish(series(slow, 3, 0, 200)...)
	r.publish(series(quick, 3, 0, 200)...)
	real, hanging := r.broker(), make(chan struct{})
	r.forwardVia(r.cfg.DatabaseURL, publisherFunc(func(ctx context.Context, topic string, records []*broker.Record) error {
		if topic == slow {
			<-hanging
		}
		return real.PublishBatch(ctx, topic, records)
	}), noSweep)
	r.unsent(200)
	close(hanging)
	r.unsent(0)
	r.arrivedInOrder(slow, 200)
	r.arrivedInOrder(quick, 200)
}

func TestBatchOverTheTopicsLimitIsSplit(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	topic := r.kafka.Topic(t, 2, "max.message.bytes=3000")
	r.publish(series(topic, 4, 0, 500)...)
	r.forward()
	r.unsent(0)
	r.arrivedInOrder(topic, 500)
	require.Len(t, r.kafka.ReadAll(t, topic), 500)
}

func TestCutConnectionsAndMovingLeadersKeepEachKeyInOrder(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.FakeKafka(t))
	r.cfg.Forwarder.BatchSize = 100
	topic := r.kafka.Topic(t, 6, "max.message.bytes=4000") // several requests a batch
	fake, random := r.kafka.Fake, rand.New(rand.NewPCG(9, 9))
	fake.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		if random.IntN(25) == 0 {
			return nil, errors.New("cut"), true
		}
		return nil, nil, false
	})
	for _, code := range []*kerr.Error{kerr.RequestTimedOut, kerr.NotLeaderForPartition, kerr.KafkaStorageError} {
		fake.Fault(kfake.Fault{Keys: produce, Partitions: []int32{random.Int32N(6)}, Err: code, Count: -1,
			When: func(kmsg.Request) bool { return random.IntN(25) == 0 }})
	}
	r.publish(series(topic, 11, 0, 3000)...)
	real, sends := r.broker(), 0
	var failures atomic.Int64
	r.forwardVia(r.cfg.DatabaseURL, publisherFunc(func(ctx context.Context, topic string, records []*broker.Record) error {
		if sends++; sends%15 == 0 {
			fake.ShufflePartitionLeaders()
		}
		return real.PublishBatch(ctx, topic, records)
	}), noSweep, failedSends(&failures))
	r.unsent(0)
	r.arrivedInOrder(topic, 3000)
	require.Greater(t, failures.Load(), int64(3))
}

func TestSilentBrokerMeetsADeadlineAndIsDialledAgain(t *testing.T) {
	t.Parallel()
	kafka, network := testenv.ProxiedKafka(t)
	r := newRig(t, kafka)
	r.cfg.Kafka.Timeout = 500 * time.Millisecond
	topic := kafka.Topic(t, 1)
	r.forward()
	r.publish(numbered(topic, "k", 1))
	r.unsent(0)
	network.Silence()
	r.publish(numbered(topic, "k", 2), numbered(topic, "k", 3))
	r.paused(topic, "timeout")
	network.Heal()
	r.unsent(0)
	r.arrivedInOrder(topic, 3)
}

func TestStopDoesNotWaitForSilentServers(t *testing.T) {
	t.Parallel()
	kafka, kafkaNetwork := testenv.ProxiedKafka(t)
	r := newRig(t, kafka)
	r.cfg.Kafka.Timeout, r.cfg.ShutdownTimeout = time.Hour, 2*time.Second
	topic := kafka.Topic(t, 1)
	databaseNetwork, url := testenv.ProxyDatabase(t, r.cfg.DatabaseURL)
	real, sending := r.broker(), make(chan struct{}, 1)
	stop := r.forwardVia(url, publisherFunc(func(ctx context.Context, topic string, records []*broker.Record) error {
		kafkaNetwork.Silence()
		databaseNetwork.Silence()
		sending <- struct{}{}
		return real.PublishBatch(ctx, topic, records)
	}))
	r.publish(numbered(topic, "k", 1))
	<-sending
	require.NoError(t, stop())
	require.Equal(t, 1, r.count("INIT"))
}

func TestPanickingPublisherLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	r.publish(series(topic, 1, 0, 5)...)
	real, calls := r.broker(), 0
	r.forwardVia(r.cfg.DatabaseURL, publisherFunc(func(ctx context.Context, topic string, records []*broker.Record) error {
		switch calls++; calls {
		case 1:
			panic("bug")
		case 2:
			return nil // and acks nothing
		}
		return real.PublishBatch(ctx, topic, records)
	}))
	r.unsent(0)
	r.arrivedInOrder(topic, 5)
}

func TestManyFailedKeysHoldOnlyThemselves(t *testing.T) {
	t.Parallel()
	for _, keys := range []int{99, 150} { // on both sides of a change of query
		r := newRig(t, testenv.Kafka(t))
		topic, other := r.kafka.Topic(t, 1), r.kafka.Topic(t, 1)
		r.publish(series(topic, keys, 0, keys)...)
		testenv.FailEvents(t, r.db, `true`)
		r.publish(series(topic, 200, 0, 200)...)
		r.publish(numbered(topic, "", 1), numbered(other, "key-0", 1))
		r.forward(noSweep)
		r.unsent(2 * keys)
		r.arrivedInOrder(topic, 201-keys)
		r.arrivedInOrder(other, 1)
	}
}
