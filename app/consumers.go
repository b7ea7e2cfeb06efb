package app

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/store"
)

// subscribe registers the handlers, and gives each consumer group a subscriber for each of its topics.
func (a *App) subscribe(ctx context.Context) (subscriptions []consume.Subscription, err error) {
	version, err := a.register(ctx)
	if err != nil {
		return nil, err
	}
	parts := a.partsByInbox(version)
	for _, r := range version.Handlers {
		peers := parts[r.Handler]
		if len(peers) == 0 { // all its routes began in other handlers
			continue
		}
		s := consume.Subscription{Handler: peers[0], Peers: peers[1:], ID: r.Handler, Version: version.Number, Topics: map[string]message.Subscriber{}}
		if s.CallKeys, err = a.callKeys(ctx, r, peers); err != nil {
			return nil, err
		}
		for topic := range r.Types {
			if s.Topics[topic], err = a.subscriber(r, topic, peers); err != nil {
				return nil, fmt.Errorf("handler %q: %w", r.Name, err)
			}
		}
		subscriptions = append(subscriptions, s)
	}
	return subscriptions, nil
}

// partsByInbox divides each handler by its routes' inboxes. An inbox's own handler comes first.
func (a *App) partsByInbox(version *store.Version) map[int32][]*consume.Handler {
	parts := map[int32][]*consume.Handler{}
	for i, h := range a.handlers {
		r, routes := version.Handlers[i], map[int32][]*consume.Route{}
		for j, route := range r.Routes {
			inbox := cmp.Or(route.Inbox, r.Handler)
			routes[inbox] = append(routes[inbox], h.spec.Routes[j])
		}
		for inbox, part := range h.built.Split(r.Handler, routes) {
			if inbox == r.Handler {
				parts[inbox] = slices.Insert(parts[inbox], 0, part)
			} else {
				parts[inbox] = append(parts[inbox], part)
			}
		}
	}
	return parts
}

func (a *App) subscriber(r *store.Registration, topic string, peers []*consume.Handler) (message.Subscriber, error) {
	s := broker.Subscription{Group: r.Group, Topic: topic}
	s.Concurrency, s.BatchSize = consume.Capacity(peers)
	if at, skipsPast := r.StartAt[topic]; skipsPast && !a.isDeadlineTopic(topic) {
		s.Start = &broker.Start{At: at, Fix: func(ctx context.Context, offsets map[int32]int64) (map[int32]int64, error) {
			return a.store.Handlers.FixStart(ctx, r.Handler, topic, offsets)
		}}
	}
	if err := a.startFromPredecessor(&s, r); err != nil {
		return nil, err
	}
	return a.broker.Subscriber(s)
}
