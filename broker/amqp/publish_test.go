//go:build rabbitmq

package amqp_test

import (
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestUnroutableRecordsStayUnsentWithTheReason(t *testing.T) {
	t.Parallel()
	b, topic, records := direct(t), newTopic(), numbered(2500, 2500)

	require.ErrorContains(t, b.PublishBatch(t.Context(), topic, records), "no queue is bound", "with no exchange")
	require.NoError(t, b.CreateTopics(t.Context(), broker.Topic{Name: topic, Partitions: 3}))
	require.ErrorContains(t, b.PublishBatch(t.Context(), topic, records), "no queue is bound", "with no queue")
	require.Equal(t, numbered(2500, 2500), records)

	messages, _ := subscribe(t, b, topic, broker.Subscription{BatchSize: 500})
	publish(t, b, topic, records...)
	newArrivals().await(t, messages, len(records))
}

func TestOtherClientsGetAPersistentMessageWithProperties(t *testing.T) {
	t.Parallel()
	topic := newTopic()
	publish(t, direct(t, "g:"+topic), topic, &broker.Record{
		ID: "e1", Key: []byte("order-1"), Payload: []byte{0, 0xff}, Metadata: message.Metadata{"tenant": "a"},
		Headers: []broker.Header{
			{Key: []byte("ce_type"), Value: []byte("Created")},
			{Key: []byte("content-type"), Value: []byte("image/png")},
			{Key: []byte("correlation_id"), Value: []byte("c1")},
		},
	})
	deliveries, err := rawChannel(t).Consume("g:"+topic, "", false, false, false, false, nil)
	require.NoError(t, err)
	d := next(t, deliveries)
	require.Equal(t, amqp091.Persistent, d.DeliveryMode)
	require.Equal(t, []byte{0, 0xff}, d.Body)
	require.Equal(t, []string{"e1", "order-1", "Created", "image/png", "c1"}, []string{d.MessageId, d.RoutingKey, d.Type, d.ContentType, d.CorrelationId})
	require.Subset(t, d.Headers, amqp091.Table{"_watermill_message_uuid": "e1", "partition_key": "order-1", "tenant": "a", "ce_type": "Created"})
}

func TestRefusedRecordStopsOnlyItsKey(t *testing.T) {
	t.Parallel()
	for reason, spoil := range map[string]func(*broker.Record){
		"larger than":  func(r *broker.Record) { r.Payload = make([]byte, testenv.RabbitMQMaxMessage+1) },
		"unacceptable": func(r *broker.Record) { r.Metadata = message.Metadata{"CC": "RabbitMQ wants a list here"} },
		"name has 256": func(r *broker.Record) { r.Metadata = message.Metadata{strings.Repeat("n", 256): "v"} },
		"frame_max":    func(r *broker.Record) { r.Metadata = message.Metadata{"n": strings.Repeat("v", 200_000)} },
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			topic, records := newTopic(), numbered(15, 5)
			spoil(records[6])
			spoil(records[8])

			require.NoError(t, direct(t, "g:"+topic).PublishBatch(t.Context(), topic, records))
			require.Equal(t, []*broker.Record{records[6], records[8], records[11], records[13]}, unsent(records))
			for i, r := range records {
				if i == 6 || i == 8 {
					require.ErrorContains(t, r.Refused, reason)
				} else {
					require.NoError(t, r.Refused)
				}
			}
			requireAll(t, topic, 11)
		})
	}
}

// A full queue nacks a large message and still takes a small one, so records that
// were in flight together would change places.
func TestNackedRecordIsNotOvertaken(t *testing.T) {
	t.Parallel()
	b, ch, topic := direct(t), rawChannel(t), newTopic()
	require.NoError(t, b.CreateTopics(t.Context(), broker.Topic{Name: topic}))
	_, err := ch.QueueDeclare(topic, true, false, false, false, amqp091.Table{"x-max-length-bytes": 100, "x-overflow": "reject-publish"})
	require.NoError(t, err)
	require.NoError(t, ch.QueueBind(topic, "", topic, false, nil))

	records := numbered(3, 1)
	records[1].Payload = make([]byte, 200)
	require.ErrorContains(t, b.PublishBatch(t.Context(), topic, records), "is full")
	require.Equal(t, records[1:], unsent(records))
	require.NoError(t, records[1].Refused)
	queue, err := ch.QueueDeclarePassive(topic, true, false, false, false, nil)
	require.NoError(t, err)
	require.Equal(t, 1, queue.Messages)
}

func TestQueueAtAPolicysLengthLimitDropsNothing(t *testing.T) {
	t.Parallel()
	topic, records := newTopic(), numbered(30, 1)
	require.NoError(t, testenv.RabbitMQ(t).Control(t.Context(), "set_policy", topic, "^g:"+topic+"$", `{"max-length":5}`))
	b := direct(t, "g:"+topic)
	require.ErrorContains(t, b.PublishBatch(t.Context(), topic, records), "is full")

	messages, _ := subscribe(t, b, topic, broker.Subscription{})
	persevere(t, b, topic, records)
	newArrivals().await(t, messages, len(records))
}

func TestLongestNamesWork(t *testing.T) {
	t.Parallel()
	topic := newTopic()
	topic += strings.Repeat("t", 249-len(topic))
	group, key := strings.Repeat("g", 200), strings.Repeat("k", 1024)
	b := direct(t)
	one, _ := subscribe(t, b, topic, broker.Subscription{Group: group + "1"})
	other, _ := subscribe(t, b, topic, broker.Subscription{Group: group + "2"})

	publish(t, b, topic, &broker.Record{ID: strings.Repeat("i", 255), Key: []byte(key)})
	for _, messages := range []<-chan *message.Message{one, other} {
		require.Equal(t, broker.Origin{Topic: topic, Key: []byte(key), Partition: -1, Offset: -1}, broker.OriginOf(next(t, messages)))
	}
}

func TestExchangeOfAnotherTypeIsUsedAsItIs(t *testing.T) {
	t.Parallel()
	topic := newTopic()
	require.NoError(t, rawChannel(t).ExchangeDeclare(topic, amqp091.ExchangeTopic, true, false, false, false, nil))
	records := numbered(2, 2)
	records[1].Key = nil
	publish(t, direct(t, "g:"+topic), topic, records...)
	requireAll(t, topic, 2)
}

func TestWrongPasswordIsNamedAndRefusesNoRecord(t *testing.T) {
	t.Parallel()
	b, records := newBroker(t, config.RabbitMQ{URL: "amqp://guest:hunter2@" + testenv.RabbitMQ(t).Addr(), Timeout: waitTimeout}), numbered(1, 1)
	err := b.PublishBatch(t.Context(), newTopic(), records)
	require.ErrorContains(t, err, "password")
	require.NotContains(t, err.Error(), "hunter2")
	require.Equal(t, numbered(1, 1), records)
}
