package app

import (
	"context"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/store"
)

// subscribe registers the handlers, and gives each a subscriber for each of its topics.
func (a *App) subscribe(ctx context.Context) ([]consume.Subscription, error) {
	registrations, err := a.register(ctx)
	if err != nil {
		return nil, err
	}
	subscriptions := make([]consume.Subscription, len(a.handlers))
	for i, h := range a.handlers {
		r := registrations[i]
		subscriptions[i] = consume.Subscription{Handler: h.built, ID: r.Handler, Topics: map[string]message.Subscriber{}}
		for topic := range r.Types {
			if subscriptions[i].Topics[topic], err = a.broker.Subscriber(h.subscription(r, topic)); err != nil {
				return nil, fmt.Errorf("handler %q: %w", h.spec.Name, err)
			}
		}
	}
	return subscriptions, nil
}

func (h *handler) subscription(r *store.Registration, topic string) broker.Subscription {
	s := broker.Subscription{Group: r.Group, Topic: topic, Concurrency: h.spec.Concurrency, BatchSize: h.spec.BatchSize}
	if at, skipsPast := r.StartAt[topic]; skipsPast {
		s.Start = &broker.Start{At: at, Fix: func(ctx context.Context, offsets map[int32]int64) (map[int32]int64, error) {
			return h.app.store.Handlers.FixStart(ctx, r.Handler, topic, offsets)
		}}
	}
	return s
}
