package consume

import (
	"context"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/store"
)

// runner is one handler while it runs: its sources, its scheduler, and its channels
// into the router.
type runner struct {
	handler   *Handler
	scheduler *Scheduler
	parked    *parkedSource
	fail      func(error)

	reading     context.Context
	stopReading context.CancelFunc
	sources     sync.WaitGroup
	channels    map[string]channel // by topic
}

func (h *Handler) newRunner(stop, work context.Context, fail func(error)) *runner {
	w := &runner{handler: h, fail: fail, channels: map[string]channel{}}
	w.scheduler = newScheduler(stop, h.spec.Concurrency, h.spec.BatchSize, h.parseTaken)
	w.scheduler.breaker = h.breaker
	w.parked = h.newParkedSource(work, w.scheduler)
	w.reading, w.stopReading = context.WithCancel(work)
	return w
}

func (w *runner) subscribe(router *message.Router, topic string, subscriber message.Subscriber) {
	h, name := w.handler, w.handler.spec.Name+" on "+topic
	w.channels[topic] = make(channel)
	// It has no publisher: what the handler returns goes to the outbox.
	route := router.AddHandler(name, topic, w.channels[topic], "", nil, h.dispatch())
	route.AddMiddleware(failOnMisconfiguration(w.fail))
	route.AddMiddleware(h.chain()...)

	stopped, err := sourceOf(subscriber).Feed(w.reading, topic, w.scheduler)
	if err != nil {
		w.fail(fmt.Errorf("cannot subscribe to topic %s: %w", topic, err))
		return
	}
	w.sources.Go(func() {
		if <-stopped; w.scheduler.stop.Err() == nil {
			w.fail(fmt.Errorf("the subscriber of handler %s has stopped", name))
		}
	})
}

func (w *runner) run(drained func()) {
	w.sources.Go(func() { w.fail(w.parked.run()) })
	w.scheduler.run(w.deliver)
	drained()
	w.stopReading()
	w.sources.Wait()
	for _, c := range w.channels {
		close(c)
	}
}

func (w *runner) deliver(job *Job) bool {
	to, subscribed := w.channels[job.first().Topic]
	if !subscribed { // a parked message of a topic that the handler has dropped
		for _, to = range w.channels {
			break
		}
	}
	job.handler = w.handler
	return job.offer(withJob(job.first().ctx, job), to)
}

// channel is the subscriber through which a scheduler's jobs reach the router.
type channel chan *message.Message

func (c channel) Subscribe(context.Context, string) (<-chan *message.Message, error) { return c, nil }

func (channel) Close() error { return nil }

func failOnMisconfiguration(fail func(error)) message.HandlerMiddleware {
	return func(next message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			produced, err := next(msg)
			if store.Misconfigured(err) {
				fail(err)
			}
			return produced, err
		}
	}
}
