package kafka_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// proxiedService forwards and consumes, with two handlers on each topic.
type proxiedService struct {
	*service
	handlers        int
	topics          []string
	kafka, database *servers.Proxy
}

func runProxied(t *testing.T, handlers int) *proxiedService {
	cluster, proxy := testenv.ProxiedKafka(t)
	s := &proxiedService{service: newService(t, config.Kafka{Brokers: cluster.Addrs}), handlers: handlers, kafka: proxy}
	s.database, s.cfg.DatabaseURL = testenv.ProxyDatabase(t, s.cfg.DatabaseURL)
	db, err := app.Open(s.cfg)
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	db.SetConnMaxIdleTime(5 * time.Second) // what a burst has opened would stay for a minute
	a, err := app.New(db, s.cfg)
	require.NoError(t, err)
	for i := range handlers {
		if i%2 == 0 {
			s.topics = append(s.topics, cluster.Topic(t, 2))
		}
		a.Handle(fmt.Sprint("list-", i), app.On(numbers(s.topics[i/2]), list))
	}
	testenv.Background(t, a.Run)
	return s
}

// deliver waits until each handler has applied an event with the number n.
func (s *proxiedService) deliver(n int) {
	for _, topic := range s.topics {
		s.publish(topic, "key", n, n)
	}
	testenv.Until(s, s.db, `SELECT count(*) = $1 FROM applied WHERE n = $2`, s.handlers, n)
}

func TestIdleHandlersCostLittleAndStillGetEvents(t *testing.T) {
	t.Parallel()
	one, forty := runProxied(t, 1), runProxied(t, 40)
	one.deliver(1)
	forty.deliver(1)

	// The round trips of one handler are the clock, so the machine's speed does not matter.
	testenv.Eventually(t, "40 handlers to make about as many round trips as one", func() bool {
		const window = 30
		oneBefore, fortyBefore := one.database.RoundTrips(), forty.database.RoundTrips()
		testenv.Eventually(t, "round trips", func() bool { return one.database.RoundTrips() >= oneBefore+window })
		return forty.database.RoundTrips()-fortyBefore <= window*3/2
	})
	testenv.Eventually(t, "at most 4 database connections", func() bool { return forty.database.Connections() <= 4 })
	testenv.Eventually(t, "a Kafka connection for each group, the shared poll and 4 spares", func() bool { return forty.kafka.Connections() <= 40+1+4 })
	forty.deliver(2)
}

func TestIdleSubscriberLeavesALeaderThatWasCutOff(t *testing.T) {
	t.Parallel()
	cluster := testenv.FakeKafka(t)
	b, err := kafka.New(config.Config{Kafka: config.Kafka{Brokers: cluster.Addrs, MetadataRefresh: 200 * time.Millisecond}, Logger: testenv.Logger(t)})
	require.NoError(t, err)
	defer b.Close()
	const oldLeader, newLeader = 0, 1
	var topic string
	var messages <-chan *message.Message
	for _, group := range []string{"a", "b"} {
		topic = cluster.Topic(t, 1)
		require.NoError(t, cluster.Fake.MoveTopicPartition(topic, 0, oldLeader))
		subscriber, err := b.Subscriber(broker.Subscription{Group: group})
		require.NoError(t, err)
		defer subscriber.Close()
		messages, err = subscriber.Subscribe(t.Context(), topic)
		require.NoError(t, err)
	}

	// From the first request that both share, the broker says that nothing has changed.
	var cutOff atomic.Bool
	cluster.Fake.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		request := r.(*kmsg.FetchRequest)
		if cluster.Fake.CurrentNode() != oldLeader || len(request.Topics) < 2 && !cutOff.Load() {
			return nil, nil, false
		}
		cutOff.Store(true)
		cluster.Fake.KeepControl()
		response := request.ResponseKind().(*kmsg.FetchResponse)
		nothing := []kmsg.FetchResponseTopicPartition{{RecordBatches: []byte{}}}
		for _, asked := range request.Topics {
			response.Topics = append(response.Topics, kmsg.FetchResponseTopic{Topic: asked.Topic, Partitions: nothing})
		}
		return response, nil, true
	})
	testenv.Eventually(t, "a shared poll", cutOff.Load)
	require.NoError(t, cluster.Fake.MoveTopicPartition(topic, 0, newLeader))
	produce(t, cluster, topic, 1)
	require.Zero(t, broker.OriginOf(next(t, messages)).Offset)
}
