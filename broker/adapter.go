package broker

import (
	"context"
	"errors"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Adapter is a [Broker] made of any Watermill publisher and subscriber.
//
// Events go one at a time, so the rate is one for each round trip. An event
// counts as published when Publish returns nil, so it is as safe as that
// publisher's settings make it. No error counts as permanent: one that never
// passes holds the whole topic. Each event is sent as its [Record.Message].
//
// Topics are not created. The subscriber decides where a group starts, how many
// messages are in work and whether they come in order. So a handler that starts
// from now, or sets its concurrency, is refused.
//
// The key is in the metadata partition_key, and a tombstone is a nil payload, which few
// publishers tell from an empty one. Publish is not interrupted, and a Subscribe that fails ends Run.
type Adapter struct {
	// Publisher may be nil in a process that does not forward.
	Publisher message.Publisher
	// NewSubscriber returns a subscriber for the subscription's group. It may be
	// nil in a process that has no handlers.
	NewSubscriber func(Subscription) (message.Subscriber, error)
}

var _ Broker = Adapter{}

// PublishBatch implements [Publisher].
func (a Adapter) PublishBatch(ctx context.Context, topic string, records []*Record) error {
	if a.Publisher == nil {
		return errors.New("this broker cannot send: set broker.Adapter.Publisher")
	}
	for _, r := range records {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := a.Publisher.Publish(topic, r.Message(ctx)); err != nil {
			return err
		}
		r.Acked = true
	}
	return nil
}

// Subscriber implements [Broker].
func (a Adapter) Subscriber(s Subscription) (message.Subscriber, error) {
	switch {
	case a.NewSubscriber == nil:
		return nil, errors.New("this broker has no subscriber: set broker.Adapter.NewSubscriber")
	case s.Start != nil:
		return nil, errors.New("an adapted subscriber cannot start from now: remove app.FromNow, and set that in the subscriber's own config")
	case s.Concurrency > 1:
		return nil, errors.New("an adapted subscriber decides its own concurrency: remove app.Concurrency, and set it in the subscriber's config")
	}
	return a.NewSubscriber(s)
}

// CreateTopics does nothing.
func (Adapter) CreateTopics(context.Context, ...Topic) error { return nil }

// Close closes the publisher.
func (a Adapter) Close() error {
	if a.Publisher == nil {
		return nil
	}
	return a.Publisher.Close()
}
