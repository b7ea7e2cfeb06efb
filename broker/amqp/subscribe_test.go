//go:build rabbitmq

package amqp_test

import (
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestTombstoneAndEmptyPayloadStayApart(t *testing.T) {
	t.Parallel()
	b, topic := direct(t), newTopic()
	messages, _ := subscribe(t, b, topic, broker.Subscription{})
	for _, payload := range []message.Payload{nil, {}} {
		publish(t, b, topic, &broker.Record{ID: "1", Payload: payload, Metadata: message.Metadata{"tailrace_tombstone": "the user's"}})
		msg := next(t, messages)
		require.Equal(t, payload, msg.Payload)
		msg.Ack()
	}
}

func TestForeignHeadersOfEveryTypeBecomeText(t *testing.T) {
	t.Parallel()
	b, ch, topic := direct(t), rawChannel(t), newTopic()
	messages, _ := subscribe(t, b, topic, broker.Subscription{})
	publish(t, b, topic, numbered(1, 1)...)
	next(t, messages).Ack()

	require.NoError(t, ch.Publish(topic, "", true, false, amqp091.Publishing{MessageId: "m1", ContentType: "text/plain", Headers: amqp091.Table{
		"int": int64(math.MaxInt64), "bool": true, "float": 1.5, "bytes": []byte{0, 0xff}, "void": nil,
		"time": time.Unix(86400, 0), "table": amqp091.Table{"list": []any{int32(1), "a"}}, "partition_key": int32(7),
	}}))
	msg := next(t, messages)
	require.Equal(t, message.Metadata{
		"int": "9223372036854775807", "bool": "true", "float": "1.5", "bytes": "\x00\xff", "void": "",
		"time": "1970-01-02T00:00:00Z", "table": `{"list":[1,"a"]}`, "partition_key": "7", "id": "m1", "content-type": "text/plain",
	}, msg.Metadata)
	require.Equal(t, "7", string(broker.OriginOf(msg).Key))
	msg.Ack()

	require.NoError(t, ch.Publish(topic, "", true, false, amqp091.Publishing{Body: []byte("bare")}))
	require.Equal(t, "bare", string(next(t, messages).Payload))
}

// Each round leaves more than a prefetch unacknowledged, and the rounds outnumber
// RabbitMQ 4's default delivery limit.
func TestRedeliveriesKeepEveryMessageAndItsPlace(t *testing.T) {
	t.Parallel()
	const count = 1100
	b, topic := direct(t), newTopic()
	messages, stop := subscribe(t, b, topic, broker.Subscription{})
	publish(t, b, topic, numbered(count, 100)...)
	first := next(t, messages)
	for range 22 {
		stop()
		messages, stop = subscribe(t, b, topic, broker.Subscription{})
		require.True(t, first.Equals(next(t, messages)), "a repeat differs from the first delivery")
	}
	stop()
	requireAll(t, topic, count)
}

// A release that declared other arguments could not use the queues of this one.
func TestQueueIsDeclaredWithArgumentsThatDropNothing(t *testing.T) {
	t.Parallel()
	topic := newTopic()
	publish(t, direct(t, "g:"+topic), topic, numbered(1, 1)...)
	_, err := rawChannel(t).QueueDeclare("g:"+topic, true, false, false, false, amqp091.Table{
		"x-queue-type": "quorum", "x-single-active-consumer": true, "x-overflow": "reject-publish", "x-delivery-limit": int32(math.MaxInt32),
	})
	require.NoError(t, err)
}

// Only RabbitMQ 4.3 and later act on the argument, but every version records it.
func TestConsumerAsksNotToBeTimedOut(t *testing.T) {
	t.Parallel()
	b, topic := direct(t), newTopic()
	messages, _ := subscribe(t, b, topic, broker.Subscription{})
	publish(t, b, topic, numbered(1, 1)...)
	next(t, messages)
	require.NoError(t, testenv.RabbitMQ(t).Control(t.Context(), "eval", `
		{ok, Queue} = rabbit_amqqueue:lookup(rabbit_misc:r(<<"/">>, queue, <<"g:`+topic+`">>)),
		[Consumer] = rabbit_amqqueue:consumers(Queue),
		true = lists:member([{<<"x-consumer-timeout">>, signedint, 2147483647}], tuple_to_list(Consumer)).`))
}

func TestNackedMessageComesAgainBeforeTheRestOfItsKey(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string]broker.Subscription{
		"one at a time": {}, "concurrent": {Concurrency: 4},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const count = 1200 // over the prefetch, so the last come only if acks reach the broker
			b, topic := direct(t), newTopic()
			messages, _ := subscribe(t, b, topic, spec)
			publish(t, b, topic, numbered(count, 100)...)
			next(t, messages).Nack()
			newArrivals().await(t, messages, count)
		})
	}
}

func TestSlowKeyHoldsUpNoOtherWorker(t *testing.T) {
	t.Parallel()
	b, topic := direct(t), newTopic()
	messages, stop := subscribe(t, b, topic, broker.Subscription{Concurrency: 2})
	publish(t, b, topic, numbered(64, 64)...)
	slow, quick := next(t, messages), next(t, messages)

	// The acks of one worker must not cover the message of another.
	for range 62 {
		quick.Ack()
		quick = next(t, messages)
	}
	stop()
	messages, _ = subscribe(t, b, topic, broker.Subscription{})
	for msg := next(t, messages); msg.UUID != slow.UUID; msg = next(t, messages) {
		msg.Ack()
	}
}

func TestOneInstanceReadsAndAnotherTakesOver(t *testing.T) {
	t.Parallel()
	b, ch, topic := direct(t), rawChannel(t), newTopic()
	active, stop := subscribe(t, b, topic, broker.Subscription{})
	publish(t, b, topic, &broker.Record{ID: "first"})
	next(t, active).Ack()
	standby, err := ch.Consume("g:"+topic, "", false, false, false, false, nil)
	require.NoError(t, err)

	publish(t, b, topic, numbered(100, 5)...)
	for n := range 100 {
		msg := next(t, active)
		require.Equal(t, strconv.Itoa(n), msg.UUID)
		if n < 99 {
			msg.Ack()
		}
	}
	stop()
	// Repeats can come first: the broker may drop the last acks before a close.
	for d := next(t, standby); d.MessageId != "99"; {
		d = next(t, standby)
	}
}

func TestHandlerThatJoinsLateGetsOnlyWhatFollowsUnlessItsQueueWasNamed(t *testing.T) {
	t.Parallel()
	topic := newTopic()
	b := direct(t, "named:"+topic)
	publish(t, b, topic, &broker.Record{ID: "early"})
	named, _ := subscribe(t, b, topic, broker.Subscription{Group: "named"})
	late, _ := subscribe(t, b, topic, broker.Subscription{Group: "late"})
	publish(t, b, topic, &broker.Record{ID: "late"})
	require.Equal(t, "early", next(t, named).UUID)
	require.Equal(t, "late", next(t, late).UUID)
}

func TestDeletedQueueIsMadeAgain(t *testing.T) {
	t.Parallel()
	b, topic := direct(t), newTopic()
	messages, _ := subscribe(t, b, topic, broker.Subscription{})
	publish(t, b, topic, &broker.Record{ID: "before"})
	next(t, messages).Ack()

	_, err := rawChannel(t).QueueDelete("g:"+topic, false, false, false)
	require.NoError(t, err)
	persevere(t, direct(t), topic, []*broker.Record{{ID: "after"}}) // this one declares no queue
	require.Equal(t, "after", next(t, messages).UUID)
}

func TestWatermillsOwnPresetSharesATopic(t *testing.T) {
	t.Parallel()
	b, ch, topic := direct(t), rawChannel(t), newTopic()
	require.NoError(t, b.CreateTopics(t.Context(), broker.Topic{Name: topic}))
	preset := wamqp.NewDurablePubSubConfig("", wamqp.GenerateQueueNameTopicName)
	require.NoError(t, preset.TopologyBuilder.BuildTopology(ch, wamqp.BuildTopologyParams{QueueName: topic, ExchangeName: topic}, preset, watermill.NopLogger{}))
	deliveries, err := ch.Consume(topic, "", true, false, false, false, nil)
	require.NoError(t, err)

	publish(t, b, topic, &broker.Record{ID: "e1", Payload: []byte("hello")})
	msg, err := preset.Marshaler.Unmarshal(next(t, deliveries))
	require.NoError(t, err)
	require.Equal(t, "e1 hello", msg.UUID+" "+string(msg.Payload))
}
