package main

import (
	"context"
	"errors"
	"fmt"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/outbox"
)

func (t *trial) useRabbitMQ(ctx context.Context) (described string, err error) {
	if t.rabbitMQ == nil {
		if t.rabbitMQ, err = servers.StartRabbitMQ(ctx, servers.RabbitMQConfig{}); err != nil {
			return "", err
		}
	}
	t.cfg.RabbitMQ.URL = t.rabbitMQ.URL()
	conn, err := amqp091.Dial(t.cfg.RabbitMQ.URL)
	if err != nil {
		return "", err
	}
	t.cleanup(func() { conn.Close() })
	channel, err := conn.Channel()
	t.bus = rabbitBus{channel}
	return fmt.Sprintf("RabbitMQ %s, one node, a quorum queue", conn.Properties["version"]), err
}

// rabbitBus gives each topic an exchange and a queue of its name.
type rabbitBus struct{ channel *amqp091.Channel }

var quorumQueue = amqp091.Table{amqp091.QueueTypeArg: amqp091.QueueTypeQuorum}

func (r rabbitBus) create(_ context.Context, topics []string) error {
	for _, topic := range topics {
		_, err := r.channel.QueueDeclare(topic, true, false, false, false, quorumQueue)
		err = errors.Join(err,
			r.channel.ExchangeDeclare(topic, amqp091.ExchangeFanout, true, false, false, false, nil),
			r.channel.QueueBind(topic, "", topic, false, nil))
		if err != nil {
			return err
		}
	}
	return nil
}

func (r rabbitBus) count(_ context.Context, topics []string) (count int, err error) {
	for _, topic := range topics {
		queue, err := r.channel.QueueDeclarePassive(topic, true, false, false, false, quorumQueue)
		if err != nil {
			return 0, err
		}
		count += queue.Messages
	}
	return count, nil
}

func (r rabbitBus) read(ctx context.Context, topics []string, each func(arrival) error) error {
	for _, topic := range topics {
		if err := r.readQueue(ctx, topic, each); err != nil {
			return err
		}
		if _, err := r.channel.QueueDelete(topic, false, false, false); err != nil {
			return err
		}
	}
	return nil
}

func (r rabbitBus) readQueue(ctx context.Context, topic string, each func(arrival) error) error {
	const prefetch = 2000
	left, err := r.count(ctx, []string{topic})
	if err := errors.Join(err, r.channel.Qos(prefetch, 0, false)); err != nil {
		return err
	}
	deliveries, err := r.channel.ConsumeWithContext(ctx, topic, "", false, false, false, false, nil)
	if err != nil {
		return err
	}
	for ; left > 0; left-- {
		d, open := <-deliveries
		if !open {
			return fmt.Errorf("queue %s closed with %d messages unread", topic, left)
		}
		key, _ := d.Headers[outbox.MetadataAggregateID].(string)
		if err := each(arrival{topic: topic, key: key, payload: d.Body}); err != nil {
			return err
		}
		if left%(prefetch/4) == 0 {
			if err := d.Ack(true); err != nil {
				return err
			}
		}
	}
	return nil
}
