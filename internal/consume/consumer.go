package consume

import (
	"context"
	"database/sql"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/logs"
	"github.com/tailrace-go/tailrace/internal/spans"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/outbox"
)

// Consumer is the handlers of one process, and what they share.
type Consumer struct {
	cfg       config.Config
	store     *store.Store
	outbox    *outbox.Outbox
	spans     spans.Tracer
	published func() // told of each commit that has events; may be nil

	connections *connections
	poll        wait.Signal
	handlers    []*Handler
	ledgers     ledgers
	heartbeat   heartbeat
}

// New takes a resolved config, and the store on db. It starts nothing.
func New(db *sql.DB, cfg config.Config, s *store.Store, out *outbox.Outbox, published func()) *Consumer {
	return &Consumer{
		cfg: cfg, store: s, outbox: out, spans: spans.New(cfg), published: published, poll: wait.NewSignal(),
		connections: &connections{poolSize: func() int { return db.Stats().MaxOpenConnections }},
	}
}

// Subscription is a registered handler's subscribers.
type Subscription struct {
	Handler *Handler
	ID      int32
	Topics  map[string]message.Subscriber
	// Peers are the other handlers that have routes with this id and these subscribers.
	Peers []*Handler
	// Version is the number that the registration has given to this process's routes.
	Version  int32
	CallKeys CallKeys
}

// Hooks are how Run reports to its caller.
type Hooks struct {
	// Subscribed is called once every handler reads its topics.
	Subscribed func()
	// Fail is called as soon as the consumer cannot go on. It must end stop.
	Fail func(error)
	// Drained is called when no job is left, or their time has run out.
	Drained func()
}

// Run consumes until stop ends. Then no attempt starts, and the running ones get part
// of the shutdown's time. Each handler gives up its partitions as soon as its own
// jobs have ended, so a slow handler does not keep the others' from their next owner.
func (c *Consumer) Run(stop context.Context, subscriptions []Subscription, hooks Hooks) {
	fail := func(err error) {
		if store.Misconfigured(err) {
			err = fmt.Errorf("%w: migrate schema %s, and grant this role the consumer's privileges", err, c.cfg.Schema)
		}
		hooks.Fail(err)
	}
	router, err := message.NewRouter(message.RouterConfig{CloseTimeout: c.cfg.ShutdownTimeout}, logs.Watermill(c.cfg.Logger))
	if err != nil {
		fail(err)
		return
	}
	work, cancel := wait.Linger(stop, wait.DrainTime(c.cfg.ShutdownTimeout))
	defer cancel()

	var all, draining sync.WaitGroup
	for _, sub := range subscriptions {
		join(append([]*Handler{sub.Handler}, sub.Peers...), sub.ID, sub.CallKeys)
		w := sub.Handler.newRunner(stop, work, sub.Version, fail)
		for topic, subscriber := range sub.Topics {
			w.subscribe(router, topic, subscriber)
		}
		draining.Add(1)
		all.Go(func() { w.run(draining.Done) })
	}
	// The router goes on past the stop, until the runners have closed its channels.
	all.Go(func() { fail(router.Run(stop)) })
	all.Go(func() { fail(c.keepPolling(stop)) })
	if <-router.Running(); stop.Err() == nil { // a failed Subscribe has ended it
		hooks.Subscribed()
	}
	draining.Wait()
	hooks.Drained()
	all.Wait()
	for _, sub := range subscriptions {
		for _, subscriber := range sub.Topics {
			_ = subscriber.Close() // it has stopped, and what it has not acked comes again
		}
	}
}
