package amqp

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// prefetch is how many messages a handler holds unacknowledged.
//
// It is no setting, because order needs every consumer of a queue to have the
// same. The queue puts what a dead consumer held behind any messages that were
// given back before and not taken since, and a smaller prefetch leaves some there.
const prefetch = 1000

// consumerArguments put the consumer timeout off for 24 days. When it strikes,
// RabbitMQ 4.3 takes back only the oldest messages and turns to a standby, which
// would then get newer ones ahead of those that are still held. Earlier versions
// ignore the argument, and take all back at once.
var consumerArguments = amqp091.Table{"x-consumer-timeout": int32(math.MaxInt32)}

// Subscriber implements [broker.Broker]. The subscriber also works on a plain
// Watermill router. Every group starts from the moment when its queue is first
// bound, with or without s.Start, and a batch has up to 1,000 messages.
func (b *Broker) Subscriber(s broker.Subscription) (message.Subscriber, error) {
	if s.Group == "" {
		return nil, errors.New("the subscription has no group: name one")
	}
	if s.Topic != "" {
		if _, err := b.expect(s.Group, s.Topic); err != nil {
			return nil, err
		}
	}
	sub := &subscriber{broker: b, spec: s}
	sub.closed, sub.shut = context.WithCancel(b.closed)
	return sub, nil
}

type subscriber struct {
	broker  *Broker
	spec    broker.Subscription
	closed  context.Context
	shut    context.CancelFunc
	readers sync.WaitGroup
}

func (s *subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	return consume.Subscribe(ctx, s, topic)
}

// Feed implements [consume.Source]. It returns before it connects, so a broker that is
// down cannot fail the router.
func (s *subscriber) Feed(ctx context.Context, topic string, to *consume.Scheduler) (<-chan struct{}, error) {
	queue, err := s.broker.expect(s.spec.Group, topic)
	if err != nil {
		return nil, err
	}
	r, stopped := &reader{broker: s.broker, spec: s.spec, topic: topic, queue: queue, scheduler: to}, make(chan struct{})
	s.readers.Go(func() {
		defer close(stopped)
		ctx, cancel := joined(ctx, s.closed)
		defer cancel()
		r.run(ctx)
	})
	return stopped, nil
}

func (s *subscriber) Close() error {
	s.shut()
	s.readers.Wait()
	return nil
}

// reader consumes one queue, on a connection of its own: an alarm blocks those
// that publish, and it takes acks to clear the alarm.
type reader struct {
	broker       *Broker
	spec         broker.Subscription
	topic, queue string
	scheduler    *consume.Scheduler
}

func (r *reader) run(ctx context.Context) {
	const longestPause = 3 * time.Second
	for failures := 1; ; failures++ {
		began := time.Now()
		err := r.session(ctx)
		if ctx.Err() != nil {
			return
		}
		if time.Since(began) > longestPause {
			failures = 1
		}
		r.broker.log.Warn("cannot read from RabbitMQ; trying again", "queue", r.queue, "error", err)
		wait.Sleep(ctx, wait.Backoff(50*time.Millisecond, longestPause, failures))
	}
}

// session reads until the connection or ctx ends.
//
// It never cancels its consumer: the queue would turn to the next one while this
// one still held earlier messages. Closing gives them back first.
func (r *reader) session(ctx context.Context) error {
	l, err := r.broker.dial(ctx, "tailrace "+r.queue)
	if err != nil {
		return err
	}
	// An ack can be stuck in a write to a silent broker.
	overdue, cancel := wait.Linger(ctx, closeGrace)
	defer cancel()
	context.AfterFunc(overdue, func() { l.cut(nil) })
	defer l.close()

	var ch *amqp091.Channel
	var deliveries <-chan amqp091.Delivery
	closes := make(chan *amqp091.Error, 1)
	err = l.within(ctx, func() error {
		if err := l.bind(r.topic, r.broker.expected(r.topic)); err != nil {
			return err
		}
		if ch, err = l.conn.Channel(); err != nil {
			return err
		}
		ch.NotifyClose(closes)
		if err := ch.Qos(prefetch, 0, false); err != nil {
			return err
		}
		deliveries, err = ch.Consume(r.queue, "", false, false, false, false, consumerArguments)
		return err
	})
	if err != nil {
		return err
	}
	r.feed(ctx, ch, deliveries)
	if len(closes) > 0 {
		return fmt.Errorf("the channel was closed: %w", <-closes)
	}
	return errors.New("the broker cancelled the consumer, as it does when the queue is deleted")
}
