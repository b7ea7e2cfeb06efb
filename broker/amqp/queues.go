package amqp

import (
	"context"

	amqp091 "github.com/rabbitmq/amqp091-go"
)

// Queue counts the messages that a group has yet to be given on a topic, and its
// consumers. It declares nothing. It is for the status, and not part of the public API.
func (b *Broker) Queue(ctx context.Context, group, topic string) (ready, consumers int, exists bool, err error) {
	var queue amqp091.Queue
	err = b.withSender(ctx, func(s *sender) error {
		return s.onChannel(func(ch *amqp091.Channel) (err error) {
			queue, err = ch.QueueDeclarePassive(queueName(group, topic), true, false, false, false, nil)
			return err
		})
	})
	if hasCode(err, amqp091.NotFound) {
		return 0, 0, false, nil
	}
	return queue.Messages, queue.Consumers, err == nil, err
}
