package app

import (
	"context"
	"fmt"
	"sync"

	"github.com/tailrace-go/tailrace/broker"
)

// queueBinder is RabbitMQ for the forwarder. RabbitMQ keeps nothing for a queue that is
// bound later, and a newer version may have added a handler or a topic. So before each
// batch it tells the broker of the service's subscriptions, whose queues that then binds.
//
// A process that runs no handlers does not: its user may have no right to declare queues.
type queueBinder struct {
	app  *App
	told sync.Map // by broker.Subscription
}

func (q *queueBinder) PublishBatch(ctx context.Context, topic string, records []*broker.Record) error {
	if service := q.app.announcer.service.Load(); service != nil {
		if err := q.expectGroups(ctx, *service, topic); err != nil {
			return fmt.Errorf("find the topic's queues: %w", err)
		}
	}
	return q.app.broker.PublishBatch(ctx, topic, records)
}

func (q *queueBinder) expectGroups(ctx context.Context, service, topic string) error {
	groups, err := q.app.store.Routes.Groups(ctx, service, topic)
	for _, group := range groups {
		subscription := broker.Subscription{Group: group, Topic: topic}
		if _, told := q.told.Load(subscription); told {
			continue
		}
		unused, err := q.app.broker.Subscriber(subscription)
		if err != nil {
			return err
		}
		_ = unused.Close() // it has not started
		q.told.Store(subscription, true)
	}
	return err
}
