package forwarder

import (
	"context"
	"fmt"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/store"
)

// queueBroker keeps a message only for the groups whose queue is bound by then.
type queueBroker interface {
	PublishBatchFor(ctx context.Context, topic string, groups []string, records []*broker.Record) error
}

// withHandlersQueues has such a broker bind the queues of the database's handlers,
// which may run in a process that has yet to reach it.
func withHandlersQueues(publisher broker.Publisher, routes *store.Routes) broker.Publisher {
	if queues, ok := publisher.(queueBroker); ok {
		return queuePublisher{queues, routes}
	}
	return publisher
}

type queuePublisher struct {
	queues queueBroker
	routes *store.Routes
}

// PublishBatch asks each time, or it could pass a handler that has just registered.
func (p queuePublisher) PublishBatch(ctx context.Context, topic string, records []*broker.Record) error {
	groups, err := p.routes.Groups(ctx, topic)
	if err != nil {
		return fmt.Errorf("list the topic's handlers: %w", err)
	}
	return p.queues.PublishBatchFor(ctx, topic, groups, records)
}
