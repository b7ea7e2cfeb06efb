package app

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/logs"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/middleware"
)

// consumers is the Watermill router with every handler on it.
type consumers struct {
	router   *message.Router
	readers  map[string]*message.Handler // one for each handler and topic
	drainers []func(context.Context) error

	// The gate. The router cancels its messages' contexts as soon as it closes, so
	// it is closed only after the gate has shut and the handlers have finished.
	mu      sync.Mutex
	shut    bool
	running sync.WaitGroup
	closing chan struct{}

	subscribed chan<- struct{}
	fail       func(error) // set by run
}

// reporting turns a failed Subscribe into a subscriber that has stopped. The router
// would return at the failure and leave its goroutines behind.
type reporting struct {
	message.Subscriber
	consumers *consumers
}

func (r reporting) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	messages, err := r.Subscriber.Subscribe(ctx, topic)
	if err != nil {
		r.consumers.fail(fmt.Errorf("cannot subscribe to topic %s: %w", topic, err))
		none := make(chan *message.Message)
		close(none)
		return none, nil
	}
	return messages, nil
}

func (a *App) newConsumers(ctx context.Context) (*consumers, error) {
	set, err := a.register(ctx)
	if err != nil {
		return nil, err
	}
	c := &consumers{readers: map[string]*message.Handler{}, closing: make(chan struct{}), subscribed: a.running}
	if c.router, err = message.NewRouter(message.RouterConfig{CloseTimeout: a.cfg.ShutdownTimeout}, logs.Watermill(a.cfg.Logger)); err != nil {
		return nil, err
	}
	a.shareConnections(ctx)
	for i, h := range a.handlers {
		if err := c.add(h, set[i]); err != nil {
			return nil, fmt.Errorf("handler %q: %w", h.spec.Name, err)
		}
	}
	return c, nil
}

func (c *consumers) add(h *handler, r *store.Registration) error {
	handle := h.wrapped()
	drainDedup := func(next message.HandlerFunc) message.HandlerFunc { return h.drainerSlot(h.dedup(next)) }
	c.drainers = append(c.drainers, func(ctx context.Context) error { return h.inbox.Drain(ctx, drainDedup, handle) })
	for topic := range r.Types {
		subscription := broker.Subscription{Group: r.Group, Topic: topic, Concurrency: h.concurrency, BatchSize: h.batchSize}
		if at, skipsPast := r.StartAt[topic]; skipsPast {
			subscription.Start = &broker.Start{At: at, Fix: func(ctx context.Context, offsets map[int32]int64) (map[int32]int64, error) {
				return h.app.store.Handlers.FixStart(ctx, r.Handler, topic, offsets)
			}}
		}
		subscriber, err := h.app.broker.Subscriber(subscription)
		if err != nil {
			return err
		}
		name := r.Name + " on " + topic
		// It has no publisher: what the handler returns goes to the outbox.
		c.readers[name] = c.router.AddHandler(name, topic, reporting{subscriber, c}, "", nil, handle)
		c.readers[name].AddMiddleware(c.gate, h.passOthers, h.inbox.PoisonQueue, h.inbox.Retry, h.routerSlot, h.inbox.Guard, h.dedup)
	}
	return nil
}

func (c *consumers) gate(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		c.mu.Lock()
		if c.shut {
			c.mu.Unlock()
			select { // a nack now would only bring the message back
			case <-c.closing:
			case <-msg.Context().Done(): // a rebalance must not wait for this one
			}
			return nil, context.Canceled
		}
		c.running.Add(1)
		c.mu.Unlock()
		defer c.running.Done()
		produced, err := next(msg)
		if errors.Is(err, middleware.ErrUnavailable) && store.Misconfigured(err) {
			c.fail(fmt.Errorf("%w: migrate the schema, and grant this role the consumer's rights", err))
		}
		return produced, err
	}
}

// run consumes until stop ends. It then shuts the gate, waits until the handlers
// have finished or drain has ended, calls drained, and closes the router. It
// calls fail as soon as it knows that it cannot go on.
func (c *consumers) run(stop, drain context.Context, fail func(error), drained func()) {
	c.fail = fail
	reading, stopReading := context.WithCancel(context.WithoutCancel(stop))
	defer stopReading()
	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { fail(c.router.Run(reading)) })
	background.Go(func() { c.watch(stop) })
	for _, drainer := range c.drainers {
		c.running.Go(func() { fail(drainer(stop)) })
	}

	<-stop.Done()
	c.mu.Lock()
	c.shut = true
	c.mu.Unlock()
	finished := make(chan struct{})
	background.Go(func() { c.running.Wait(); close(finished) })
	select {
	case <-finished:
	case <-drain.Done():
	}
	drained()
	stopReading() // the router closes by itself once its subscribers have
	close(c.closing)
}

// watch fails when a subscriber stops by itself, which the router keeps quiet about.
func (c *consumers) watch(stop context.Context) {
	select {
	case <-c.router.Running():
	case <-stop.Done():
		return
	}
	if stop.Err() == nil { // a failed Subscribe has ended it
		close(c.subscribed)
	}
	var watchers sync.WaitGroup
	for name, reader := range c.readers {
		watchers.Go(func() {
			select {
			case <-reader.Stopped():
				if stop.Err() == nil {
					c.fail(errors.New("the subscriber of handler " + name + " has stopped"))
				}
			case <-stop.Done():
			}
		})
	}
	watchers.Wait()
}
