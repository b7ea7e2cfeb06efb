package amqp

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"

	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/text"
)

// layout is how exchanges and queues are declared. RabbitMQ refuses to declare a
// queue again with other arguments, so these can never change.
var layout = wamqp.Config{
	Exchange: wamqp.ExchangeConfig{Type: amqp091.ExchangeFanout, Durable: true},
	Queue: wamqp.QueueConfig{Durable: true, Arguments: amqp091.Table{
		amqp091.QueueTypeArg: amqp091.QueueTypeQuorum,
		// Instances that shared a queue would race with the messages of one key.
		amqp091.SingleActiveConsumerArg: true,
		// Under a policy that limits its length, a queue would drop its oldest messages.
		amqp091.QueueOverflowArg: amqp091.QueueOverflowRejectPublish,
		// Every reconnect counts against the limit, which is 20 by default from
		// RabbitMQ 4, and then the message is dropped. Only RabbitMQ 4 takes -1 for "none".
		"x-delivery-limit": int32(math.MaxInt32),
	}},
}

// queueName is the queue in which a group reads a topic. No topic has a colon.
func queueName(group, topic string) string {
	// A quorum queue's name and its virtual host's must fit in 255 bytes together.
	const most, digestBytes = 180, 8
	name := group + ":" + topic
	if len(name) <= most {
		return name
	}
	digest := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s~%x", name[:most-1-2*digestBytes], digest[:digestBytes])
}

func checkTopic(topic string) error {
	if err := text.CheckTopic(topic); err != nil {
		return fmt.Errorf("the topic %q is not legal: %w", text.Clip(topic, 260), err)
	}
	return nil
}

// bindings is the queues of one topic that this process knows of.
type bindings struct {
	queues []string // it only ever grows
	// turn is held to declare them. Of two that declare a new queue at once, one
	// is answered before the queue can take messages or consumers.
	turn chan struct{}
}

// expect notes that a group reads topic, and returns its queue.
func (b *Broker) expect(group, topic string) (queue string, err error) {
	if err := checkTopic(topic); err != nil {
		return "", err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	known := b.bindingsOf(topic)
	if queue = queueName(group, topic); !slices.Contains(known.queues, queue) {
		known.queues = append(known.queues, queue)
	}
	return queue, nil
}

func (b *Broker) expected(topic string) bindings {
	b.mu.Lock()
	defer b.mu.Unlock()
	return *b.bindingsOf(topic)
}

// bindingsOf needs b.mu.
func (b *Broker) bindingsOf(topic string) *bindings {
	if b.topics[topic] == nil {
		b.topics[topic] = &bindings{turn: make(chan struct{}, 1)}
	}
	return b.topics[topic]
}

// CreateTopics implements [broker.Broker]. It declares an exchange for each topic.
// Partitions, ReplicationFactor and Config are Kafka's, and have no effect.
func (b *Broker) CreateTopics(ctx context.Context, topics ...broker.Topic) error {
	for _, topic := range topics {
		if err := checkTopic(topic.Name); err != nil {
			return err
		}
		if err := b.withSender(ctx, func(s *sender) error { return s.declareExchange(topic.Name) }); err != nil {
			return err
		}
	}
	return nil
}

// declareExchange looks first, so that an exchange of the user's can have another
// type, and needs no right to configure it.
func (l *link) declareExchange(topic string) error {
	err := l.onChannel(func(ch *amqp091.Channel) error {
		return ch.ExchangeDeclarePassive(topic, layout.Exchange.Type, true, false, false, false, nil)
	})
	if hasCode(err, amqp091.NotFound) {
		err = l.onChannel(func(ch *amqp091.Channel) error {
			return new(wamqp.DefaultTopologyBuilder).ExchangeDeclare(ch, topic, layout)
		})
	}
	if err != nil {
		return fmt.Errorf("declare exchange %s: %w", topic, err)
	}
	return nil
}

// bind makes sure that the queues exist and get the messages of topic.
func (l *link) bind(topic string, wanted bindings) error {
	select {
	case wanted.turn <- struct{}{}:
		defer func() { <-wanted.turn }()
	case <-l.life.Done():
		return context.Cause(l.life)
	}
	if err := l.declareExchange(topic); err != nil {
		return err
	}
	return l.onChannel(func(ch *amqp091.Channel) error {
		// A queue is slow to make. All are made before the first is bound, since
		// from then on a forwarder in another process can send.
		for _, queue := range wanted.queues {
			err := new(wamqp.DefaultTopologyBuilder).BuildTopology(ch, wamqp.BuildTopologyParams{QueueName: queue}, layout, watermill.NopLogger{})
			if err != nil {
				return fmt.Errorf("queue %s: %w", queue, err)
			}
			l.progress()
		}
		for _, queue := range wanted.queues {
			// A fanout exchange ignores the key, and to a topic exchange it means "all".
			if err := ch.QueueBind(queue, "#", topic, false, nil); err != nil {
				return fmt.Errorf("bind queue %s: %w", queue, err)
			}
			l.progress()
		}
		return nil
	})
}

// onChannel gives fn a channel of its own, because any refusal closes a channel.
func (l *link) onChannel(fn func(*amqp091.Channel) error) error {
	ch, err := l.conn.Channel()
	if err != nil {
		return err
	}
	defer ch.Close()
	defer l.progress()
	return fn(ch)
}
