package app

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/text"
)

const usualBatchSize = 500

// handler is what [App.Handle] was given.
type handler struct {
	app         *App
	spec        consume.Spec
	formerNames []string
	movedFrom   []string
	fromNow     bool
	predecessor predecessor
	saga        *sagaRoutes // nil for a plain handler
	mistakes    []error     // in its options

	built *consume.Handler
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
		h := &handler{app: a, spec: consume.Spec{Name: name, Settings: a.cfg.Handler, BreakerThreshold: consume.DefaultBreakerThreshold, BreakerIsDefault: true}}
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

// Retire says that handlers are gone for good. It is needed only when they were the
// service's last, or when a new handler or route then appears on one of their topics,
// which would otherwise be refused as an undeclared rename or move.
func (a *App) Retire(names ...string) {
	a.wire("Retire", func() error { a.retired = append(a.retired, names...); return nil })
}

func (h *handler) build() (err error) {
	if h.spec.BatchSize == 0 && slices.ContainsFunc(h.spec.Routes, func(r *consume.Route) bool { return r.HandleBatch != nil }) {
		h.spec.BatchSize = usualBatchSize
	}
	switch {
	case len(h.mistakes) > 0:
		return errors.Join(h.mistakes...)
	case slices.ContainsFunc(h.app.handlers, func(other *handler) bool { return other.spec.Name == h.spec.Name }):
		return errors.New("the name is taken: give one Handle all its routes, or use two names")
	case len(h.spec.Routes) == 0:
		return errors.New("it has no route: add app.On, OnBatch, OnCall or OnMessage, or app.Saga")
	case h.spec.BatchSize < 0 || h.spec.BatchSize > consume.MaxBatchSize:
		return fmt.Errorf("app.BatchSize is %d: use 1 to %d", h.spec.BatchSize, consume.MaxBatchSize)
	case h.spec.Concurrency < 0 || h.spec.Concurrency > consume.MaxConcurrency:
		return fmt.Errorf("app.Concurrency is %d: use 1 to %d", h.spec.Concurrency, consume.MaxConcurrency)
	}
	if err := h.buildSaga(); err != nil {
		return err
	}
	for i, r := range h.spec.Routes {
		if err := text.CheckTopic(r.Topic); err != nil {
			return fmt.Errorf("the topic %q is not legal: %w", r.Topic, err)
		}
		if slices.ContainsFunc(h.spec.Routes[:i], func(other *consume.Route) bool { return other.Topic == r.Topic && other.Type == r.Type }) {
			return fmt.Errorf("two routes take type %q from topic %s: join them, or use two handlers", r.Type, r.Topic)
		}
		if h.spec.BatchSize > 1 && r.Outside {
			return errors.New("OnCall cannot share a batch's transaction: give it a handler of its own")
		}
	}
	if err := h.checkChanges(); err != nil {
		return err
	}
	if err := h.buildPredecessor(); err != nil {
		return err
	}
	cfg, err := config.Config{Handler: h.spec.Settings}.Resolve()
	if bad, ok := errors.AsType[*config.SettingError](err); ok {
		return fmt.Errorf("app.%s is not valid: %w", strings.TrimPrefix(bad.Field, "Handler."), bad.Err)
	}
	h.spec.Settings, h.spec.ParkedWorkers = cfg.Handler, 4
	h.spec.Observe = h.app.operations.metrics.HandlerObserver(h.spec)
	h.spec.ObserveSkips = h.app.operations.metrics.SkipObserver(h.spec.Name)
	h.built, err = h.app.consumer.Add(h.spec)
	return err
}
