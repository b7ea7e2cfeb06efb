package app

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/middleware"
)

const (
	usualBatchSize = 500
	maxBatchSize   = 10_000
	maxConcurrency = 1000
)

type handler struct {
	app   *App
	cfg   config.Config
	spec  middleware.Handler
	inbox *middleware.Inbox
	slots slots // set by Run

	routes                 []*route
	middleware             []message.HandlerMiddleware
	concurrency, batchSize int
	formerNames            []string
	fromNow                bool
}

// Handle adds a handler, made of one or more routes and any settings:
//
//	a.Handle("stock", app.On(Created, reserve), app.On(Cancelled, release), app.Timeout(5*time.Second))
//
// The name is the handler's identity, in the inbox and in its consumer group, so
// change it only with [RenamedFrom]. Call Handle before Run, which reports any
// mistake in it.
func (a *App) Handle(name string, parts ...HandlerOption) {
	a.wire("Handle", func() error {
		h := &handler{app: a, cfg: a.cfg, spec: middleware.Handler{Name: name}}
		for _, part := range parts {
			part(h)
		}
		if err := h.build(); err != nil {
			return fmt.Errorf("handler %q: %w", name, err)
		}
		a.handlers = append(a.handlers, h)
		return nil
	})
}

// Retire says that handlers are gone for good. It is needed only when a new
// handler or route appears on the same topic in the same deploy, which would
// otherwise be refused as an undeclared rename or move.
func (a *App) Retire(names ...string) {
	a.wire("Retire", func() error { a.retired = append(a.retired, names...); return nil })
}

func (h *handler) build() (err error) {
	if h.batchSize == 0 && slices.ContainsFunc(h.routes, func(r *route) bool { return r.batches }) {
		h.batchSize = usualBatchSize
	}
	switch {
	case slices.ContainsFunc(h.app.handlers, func(other *handler) bool { return other.spec.Name == h.spec.Name }):
		return errors.New("the name is taken: give one Handle all its routes, or use two names")
	case len(h.routes) == 0:
		return errors.New("it has no route: add app.On, OnBatch, OnCall or OnMessage")
	case h.batchSize < 0 || h.batchSize > maxBatchSize:
		return fmt.Errorf("app.BatchSize is %d: use 1 to %d", h.batchSize, maxBatchSize)
	case h.concurrency < 0 || h.concurrency > maxConcurrency:
		return fmt.Errorf("app.Concurrency is %d: use 1 to %d", h.concurrency, maxConcurrency)
	}
	for i, r := range h.routes {
		if err := text.CheckTopic(r.topic); err != nil {
			return fmt.Errorf("the topic %q is not legal: %w", r.topic, err)
		}
		if slices.ContainsFunc(h.routes[:i], func(other *route) bool { return other.topic == r.topic && other.eventType == r.eventType }) {
			return fmt.Errorf("two routes take type %q from topic %s: join them, or use two handlers", r.eventType, r.topic)
		}
		if h.batchSize > 1 && r.apply == nil {
			return errors.New("OnCall and OnMessage cannot share a batch's transaction: give them a handler of their own")
		}
	}
	h.spec.DrainWorkers, h.spec.DrainBatchSize = max(h.concurrency, 4), h.batchSize
	h.spec.Observe = h.app.operations.observeHandler(h.spec.Name)
	h.inbox, err = middleware.NewInbox(h.app.db, h.cfg, h.spec)
	// New has passed the service's settings, so a bad one is this handler's option.
	if bad, ok := errors.AsType[*config.SettingError](err); ok {
		return fmt.Errorf("app.%s is not valid: %w", strings.TrimPrefix(bad.Field, "Handler."), bad.Err)
	}
	return err
}

// types returns the event types that the handler takes from each topic, nil for all.
func (h *handler) types() map[string][]string {
	types := map[string][]string{}
	for _, r := range h.routes {
		types[r.topic] = append(types[r.topic], r.eventType)
	}
	for topic, list := range types {
		if slices.Contains(list, "") {
			types[topic] = nil
		}
	}
	return types
}
