package consume

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// grace is how long past a handler's timeout others wait before they take it for dead.
const grace = 5 * time.Second

// Spec describes a handler.
type Spec struct {
	Name string
	// Settings has the timeout and the retries, resolved.
	Settings config.Handler
	// Routes and Middleware are unset on a user's own router.
	Routes     []*Route
	Middleware []message.HandlerMiddleware

	// Concurrency is the jobs of one partition that run at once.
	Concurrency, BatchSize int
	// ParkedWorkers is the parked jobs that can run however busy the partitions are.
	ParkedWorkers int

	// The gates. Zero leaves one out.
	Rate                          Rate
	MaxInFlight, BreakerThreshold int
	// BreakerIsDefault is set if the user did not ask for the breaker.
	BreakerIsDefault bool

	MessageID, MessageType  func(*message.Message) string
	Unordered, Serializable bool
	PublishTopic            string
	DeadLetters             *DeadLetters
	Observe                 Observer
	ObserveSkips            SkipObserver
	// Dropped are routes that an earlier version had, and that are gone for good.
	Dropped []store.RouteKey
}

// Handler is the chain of one handler. Each step is Watermill middleware, and also
// works without the others.
type Handler struct {
	spec     Spec
	consumer *Consumer
	store    *store.Store
	log      *slog.Logger
	id       atomic.Int32 // 0 until it is known
	callKeys CallKeys

	self      int32      // its own, if its routes use the id of another handler
	peers     []*Handler // those with its id, itself among them
	routes    []*Route   // of all its peers
	elsewhere []*Route   // of its other parts
	named     []*Route   // both: those that a record's type may name
	versions  *versions  // set on the first of peers while they run

	gates   []Gate
	pause   *pauseGate
	breaker *breaker                        // nil if it has none
	harness *Harness                        // nil outside tailracetest
	recall  broadcast                       // sends the jobs at the gates back to the first
	due     wait.Signal                     // parked rows may be due
	cursor  dueCursor                       // where the search for them starts
	awaited atomic.Pointer[[]store.Awaited] // the routes that rows wait for, and that it has

	// Statements that many jobs share.
	checks          *combiner[*check]
	calls           *combiner[*store.Call]
	parks           *combiner[*store.Parking]
	rereads         *combiner[*store.Reread]
	probationStarts *combiner[*store.Probation]
	probationEnds   *combiner[string]
	releases        *combiner[store.Hold]
	throttles       *combiner[pauseError]
	bookkeeping     *share

	proven    sync.Map // by stream, the jobs that have passed probation
	abandoned sync.Map // the ids of messages whose function has not returned

	activity    activity
	staleLogged atomic.Int64 // the minute of the last warning
}

// Add gives the consumer a handler. Call it before the consumer runs.
func (c *Consumer) Add(spec Spec) (*Handler, error) {
	if err := text.CheckName(spec.Name); err != nil {
		return nil, fmt.Errorf("the handler name %q is not legal: %w", spec.Name, err)
	}
	if err := spec.DeadLetters.check(); err != nil {
		return nil, err
	}
	spec.Concurrency, spec.BatchSize = max(spec.Concurrency, 1), max(spec.BatchSize, 1)
	h := &Handler{
		spec: spec, consumer: c, store: c.store, log: c.cfg.Logger.With("handler", spec.Name),
		due: wait.NewSignal(), bookkeeping: c.connections.newShare(),
	}
	h.peers, h.routes, h.named = []*Handler{h}, spec.Routes, spec.Routes
	h.gates = h.newGates()
	h.checks = newCombiner(h, h.checkAll)
	h.calls = newCombiner(h, h.store.Inbox.RecordCalls)
	h.parks = newCombiner(h, h.store.Inbox.Park)
	h.rereads = newCombiner(h, h.store.Positions.Forget)
	h.probationStarts = newCombiner(h, h.startProbations)
	h.probationEnds = newCombiner(h, h.store.Inbox.EndProbation)
	h.releases = newCombiner(h, h.store.Inbox.Release)
	h.throttles = newCombiner(h, h.storeThrottle)
	c.handlers = append(c.handlers, h)
	return h, nil
}

// chain is the steps of a handler with routes, outermost first.
func (h *Handler) chain() []message.HandlerMiddleware {
	return []message.HandlerMiddleware{h.rebuild, h.PoisonQueue, h.Retry, h.Guard, h.dedupByRoute}
}

func (h *Handler) dedupByRoute(next message.HandlerFunc) message.HandlerFunc {
	inside, outside := h.Dedup(next), h.DedupAfter(next)
	return func(msg *message.Message) ([]*message.Message, error) {
		if jobFrom(msg.Context()).callsOutside() {
			return outside(msg)
		}
		return inside(msg)
	}
}

// step makes a step of the chain. On a user's own router no scheduler has made a
// job, so the outermost step makes one of the message.
func (h *Handler) step(fn func(context.Context, *Job, *message.Message) ([]*message.Message, error)) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		ctx := msg.Context()
		job := jobFrom(ctx)
		if job == nil || job.handler != h || job.inHandler {
			m := h.parse(copyFor(ctx, msg))
			m.publishTopic = message.PublishTopicFromCtx(ctx)
			job = (&Job{open: ctx, handler: h}).part([]*Message{m})
		}
		return fn(ctx, job, msg)
	}
}

// identify looks up the handler's id, unless its registration has given it.
func (h *Handler) identify(ctx context.Context) error {
	if h.id.Load() != 0 {
		return nil
	}
	id, err := h.store.Handlers.ID(ctx, h.spec.Name)
	if err != nil {
		return unavailable(err)
	}
	h.id.Store(id)
	return nil
}
