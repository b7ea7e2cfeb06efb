//go:build rabbitmq

package amqp_test

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/amqp"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// waitTimeout is spent only by a failing test.
const waitTimeout = time.Minute

var topicCount atomic.Int64

func newTopic() string { return fmt.Sprint("topic-", topicCount.Add(1)) }

// direct returns a broker on the shared node, which binds queues before it sends.
func direct(t *testing.T, queues ...string) *amqp.Broker {
	t.Helper()
	return newBroker(t, config.RabbitMQ{URL: testenv.RabbitMQ(t).URL(), Timeout: waitTimeout, Queues: queues})
}

// rawChannel is the test's own way to the node.
func rawChannel(t *testing.T) *amqp091.Channel {
	t.Helper()
	conn, err := amqp091.Dial(testenv.RabbitMQ(t).URL())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	ch, err := conn.Channel()
	require.NoError(t, err)
	return ch
}

// numbered returns records whose ids count from 0, and which take the keys in turn.
func numbered(count, keys int) []*broker.Record {
	records := make([]*broker.Record, count)
	for i := range records {
		records[i] = &broker.Record{ID: strconv.Itoa(i), Key: []byte(strconv.Itoa(i % keys)), Payload: []byte("payload")}
	}
	return records
}

func unsent(records []*broker.Record) (left []*broker.Record) {
	for _, r := range records {
		if !r.Acked {
			left = append(left, r)
		}
	}
	return left
}

func publish(t *testing.T, b *amqp.Broker, topic string, records ...*broker.Record) {
	t.Helper()
	require.NoError(t, b.PublishBatch(t.Context(), topic, records))
	require.Empty(t, unsent(records))
}

// subscribe reads topic as group "g", unless spec has another, until stop.
func subscribe(t *testing.T, b *amqp.Broker, topic string, spec broker.Subscription) (messages <-chan *message.Message, stop func()) {
	t.Helper()
	if spec.Group == "" {
		spec.Group = "g"
	}
	subscriber, err := b.Subscriber(spec)
	require.NoError(t, err)
	messages, err = subscriber.Subscribe(context.Background(), topic)
	require.NoError(t, err)
	stop = func() { require.NoError(t, subscriber.Close()) }
	t.Cleanup(stop)
	return messages, stop
}

func next[T any](t *testing.T, from <-chan T) T {
	t.Helper()
	select {
	case value, open := <-from:
		require.True(t, open, "the channel is closed")
		return value
	case <-time.After(waitTimeout):
		require.FailNow(t, "nothing arrived")
		panic("unreachable")
	}
}

// arrivals checks the first arrivals of numbered records.
type arrivals struct {
	seen map[int]bool
	last map[string]int
}

func newArrivals() *arrivals { return &arrivals{map[int]bool{}, map[string]int{}} }

// accept acks msg, and fails if it is out of order.
func (a *arrivals) accept(t *testing.T, msg *message.Message) {
	t.Helper()
	n, err := strconv.Atoi(msg.UUID)
	require.NoError(t, err)
	if key := string(broker.OriginOf(msg).Key); !a.seen[n] {
		require.GreaterOrEqual(t, n, a.last[key], "key %s is out of order", key)
		a.seen[n], a.last[key] = true, n
	}
	msg.Ack()
}

func (a *arrivals) await(t *testing.T, messages <-chan *message.Message, count int) {
	t.Helper()
	for len(a.seen) < count {
		a.accept(t, next(t, messages))
	}
}

// requireAll reads group g's queue until count numbered records have come in order.
func requireAll(t *testing.T, topic string, count int) {
	t.Helper()
	messages, _ := subscribe(t, direct(t), topic, broker.Subscription{})
	newArrivals().await(t, messages, count)
}
