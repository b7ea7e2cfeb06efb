package consume

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// runner is one handler while it runs: its sources, its scheduler, and its channels
// into the router.
type runner struct {
	handler   *Handler
	scheduler *Scheduler
	parked    *parkedSource
	fail      func(error)
	loggedAt  atomic.Int64

	skips  *skips
	asides *combiner[store.Unrouted]
	warned typeSet // that messages are kept for another version

	reading     context.Context
	stopReading context.CancelFunc
	sources     sync.WaitGroup
	channels    map[inlet]channel
}

// inlet is a way into the router.
type inlet struct {
	handler *Handler
	topic   string
}

func (h *Handler) newRunner(stop, work context.Context, version int32, fail func(error)) *runner {
	w := &runner{handler: h, fail: fail, channels: map[inlet]channel{}}
	h.versions = newVersions(h, version)
	w.skips, w.asides = &skips{handler: h, changed: wait.NewSignal()}, newCombiner(h, h.store.Inbox.SetAside)
	concurrency, batchSize := Capacity(h.peers)
	w.scheduler = newScheduler(stop, concurrency, batchSize, h.parseTaken)
	w.scheduler.sift, w.scheduler.peers = w.sift, h.peers
	h.activity.scheduler = w.scheduler
	w.parked = h.newParkedSource(work, w.scheduler)
	w.reading, w.stopReading = context.WithCancel(work)
	return w
}

func (w *runner) subscribe(router *message.Router, topic string, subscriber message.Subscriber) {
	name := w.handler.spec.Name + " on " + topic
	for _, h := range w.handler.peers {
		in := make(channel)
		w.channels[inlet{h, topic}] = in
		// It has no publisher: what the handler returns goes to the outbox.
		route := router.AddHandler(fmt.Sprintf("%s on %s (%d)", h.spec.Name, topic, h.id.Load()), topic, in, "", nil, h.dispatch())
		route.AddMiddleware(w.report)
		route.AddMiddleware(h.chain()...)
	}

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
	w.sources.Go(func() { w.skips.keepSaved(w.reading) })
	w.scheduler.run(w.deliver)
	drained()
	w.stopReading()
	w.sources.Wait()
	for _, c := range w.channels {
		close(c)
	}
}

func (w *runner) deliver(job *Job) bool {
	first := job.first()
	if first.unrouted {
		return w.keep(job) == nil
	}
	job.handler = first.handler
	carrier := message.NewMessageWithContext(withJob(first.ctx, job), first.original.UUID, nil) // dispatch copies the real ones
	return job.offer(carrier, w.channels[inlet{first.handler, first.Topic}])
}

// channel is the subscriber through which a scheduler's jobs reach the router.
type channel chan *message.Message

func (c channel) Subscribe(context.Context, string) (<-chan *message.Message, error) { return c, nil }

func (channel) Close() error { return nil }

// report ends the run at an error that waiting cannot fix. The router logs the others,
// which in an outage every job has, so it gets one for each pause between deliveries.
func (w *runner) report(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		produced, err := next(msg)
		if err == nil || errors.Is(err, context.Canceled) {
			return produced, err
		}
		if store.Misconfigured(err) {
			w.fail(err)
		}
		if now := time.Now().UnixNano() / int64(redeliveryPause); w.loggedAt.Swap(now) == now {
			return nil, errStopping
		}
		return nil, err
	}
}
