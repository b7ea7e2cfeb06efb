package consume

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/cause"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/schemas"
	"github.com/tailrace-go/tailrace/internal/text"
)

// Route is what a handler does with one type of event on one topic. It has one of
// Handle, HandleBatch and Call.
type Route struct {
	Topic string
	Type  string // "" for every type
	// Handle takes one message, and returns those to publish.
	Handle      func(Delivery) ([]*message.Message, error)
	HandleBatch func(context.Context, []Delivery) error
	// Call makes an outside call, and returns what stores its result.
	Call func(Delivery) (StoreFunc, error)
	// Outside runs Handle or Call with no transaction open.
	Outside bool
	// Codec is set if the route's uses a schema registry, and Registry before it runs.
	Codec    schemas.Codec
	Registry schemas.Registry
}

// StoreFunc runs in the transaction that records a call's message.
type StoreFunc func(Delivery) error

// Delivery is a message as the user's middleware has left it, with its id in the inbox.
type Delivery struct {
	ID      string
	Message *message.Message
	Event   header.CloudEvent
	// CallKey is the idempotency key of an outside call.
	CallKey  string
	Registry schemas.Registry // the route's
}

var (
	errNoRoute   = errors.New("this version of the handler does not take the message's type")
	errAmbiguous = Permanent(errors.New("the message has no type header, and the handler takes several types from its topic: give it app.MessageType"))
	errNoContext = errors.New("a middleware replaced the message's context: derive the new one from it")
)

func (h *Handler) routeFor(topic, eventType string) (*Route, error) {
	var rest, typed *Route
	typedRoutes := 0
	for _, r := range h.routes {
		switch {
		case r.Topic != topic:
		case r.Type == eventType:
			return r, nil
		case r.Type == "":
			rest = r
		default:
			typed = r
			typedRoutes++
		}
	}
	switch {
	case rest != nil:
		return rest, nil
	case eventType != "" || typedRoutes == 0:
		return nil, errNoRoute
	case typedRoutes > 1:
		return nil, errAmbiguous
	}
	return typed, nil
}

// run is one attempt's way through the user's middleware.
type run struct {
	ctx     context.Context // the attempt's
	outside bool

	mu      sync.Mutex
	current *Message
	isLast  bool
	handled *message.Message // what the current function was given, once it has been called
	batch   []Delivery       // those that wait for HandleBatch
	failure error            // it dooms the transaction
}

// dispatch returns the end of the chain. It passes each of a job's messages through
// the user's middleware to its route.
//
// Invariant: once a function or a middleware has failed, the attempt fails, and no
// function runs in its transaction again. So no middleware can
// commit a failed run by hiding its error, or add a second run to it by retrying.
func (h *Handler) dispatch() message.HandlerFunc {
	wrapped := watched(h.callRoute)
	for _, wrap := range slices.Backward(h.spec.Middleware) {
		wrapped = watched(wrap(wrapped))
	}
	return func(carrier *message.Message) ([]*message.Message, error) {
		job := *jobFrom(carrier.Context())
		r := &run{ctx: carrier.Context(), outside: job.called != nil}
		job.run = r
		for i, m := range job.Messages {
			if err := r.ctx.Err(); err != nil && i > 0 { // if it was abandoned, the rest are running elsewhere
				return nil, err
			}
			r.begin(m, i == len(job.Messages)-1)
			ctx := cause.Of(WithOrigin(withJob(r.ctx, &job), m.Origin), m.ID, m.original.Metadata)
			produced, err := wrapped(cloneFor(ctx, m.original))
			if first := r.failed(); err == nil || waitsForSaga(first) { // a middleware can hide either
				err = first
			}
			if err != nil || r.outside {
				return produced, err
			}
			if err := h.publishInTx(ctx, m, produced); err != nil {
				return nil, err
			}
		}
		return nil, r.handleBatch(job.first().route) // if a middleware kept the last message back
	}
}

// watched notes a failure of one layer, whatever the layers around it then do.
func watched(layer message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		job := jobFrom(msg.Context())
		if job == nil || job.run == nil {
			return nil, errNoContext
		}
		produced, err := recovering(func() ([]*message.Message, error) { return call(layer, msg) })
		if r := job.run; err != nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.failure == nil {
				r.failure = err
			}
		}
		return produced, err
	}
}

// callRoute is inside all of the user's middleware.
func (h *Handler) callRoute(msg *message.Message) (produced []*message.Message, err error) {
	job := jobFrom(msg.Context())
	r := job.run
	r.mu.Lock()
	if r.outside && r.failure != nil { // with no transaction, a middleware may try again
		r.failure, r.handled = nil, nil
	}
	m, isLast, failure, repeated := r.current, r.isLast, r.failure, r.handled == msg
	r.handled = msg
	r.mu.Unlock()
	if failure != nil || repeated {
		return nil, failure
	}

	route, content := m.route, h.reread(m, msg)
	if content.doubt != nil {
		return nil, content.doubt
	}
	if route == nil || content.event.Type != m.eventType { // a middleware may have set it
		if route, err = h.routeFor(m.Topic, content.event.Type); err != nil {
			return nil, err
		}
	}
	if route != m.route { // the messages that wait for a batch function come before this one
		if err := r.handleBatch(m.route); err != nil {
			return nil, err
		}
	}
	delivery := Delivery{ID: m.ID, Message: msg, Event: content.event, Registry: route.Registry}
	if route.Outside {
		delivery.CallKey = h.callKeyOf(m)
	}
	switch {
	case job.stores != nil:
		return nil, job.stores(delivery)
	case r.outside != route.Outside && (r.outside || route.Call != nil):
		return nil, Permanent(errors.New("a middleware changed the message's type between an outside call and a transaction: set it with app.MessageType"))
	case route.Call != nil:
		*job.called, err = route.Call(delivery)
		return nil, err
	case route.Handle != nil:
		return route.Handle(delivery)
	case route != m.route:
		return nil, route.HandleBatch(withCauseOf(r.ctx, delivery), []Delivery{delivery})
	}
	r.mu.Lock()
	r.batch = append(r.batch, delivery)
	r.mu.Unlock()
	if !isLast {
		return nil, nil
	}
	// Inside the last message's middleware, so that this sees the function's error.
	return nil, r.handleBatch(route)
}

func (r *run) begin(m *Message, isLast bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.current, r.isLast, r.handled = m, isLast, nil
}

func (r *run) failed() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failure
}

// handleBatch gives the function the attempt's context: that of any one message would
// lend its cause, and what middleware put there, to all the others.
func (r *run) handleBatch(route *Route) error {
	r.mu.Lock()
	batch := r.batch
	r.batch = nil
	r.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	if err := route.HandleBatch(withCauseOf(r.ctx, batch...), batch); err != nil {
		return err
	}
	if slices.ContainsFunc(batch, func(d Delivery) bool { return isClosed(d.Message.Nacked()) }) {
		return errNacked
	}
	return nil
}

// withCauseOf gives a batch's events a cause, or a correlation, where there is only one to give.
func withCauseOf(ctx context.Context, batch ...Delivery) context.Context {
	if len(batch) == 1 {
		return cause.Of(ctx, batch[0].ID, batch[0].Message.Metadata)
	}
	correlation := batch[0].Message.Metadata[header.CorrelationID]
	if slices.ContainsFunc(batch, func(d Delivery) bool { return d.Message.Metadata[header.CorrelationID] != correlation }) {
		correlation = ""
	}
	return cause.With(ctx, cause.Cause{CorrelationID: text.Identifier(correlation)})
}
