package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	runtimemetrics "runtime/metrics"
	"time"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/outbox"
)

// service describes the process that a load row puts under load. It uses only
// what the manual shows, so the rows can measure any version of the consumer.
type service struct {
	Handlers    int           // each takes every event
	Idle        int           // further handlers, each on an empty topic
	InTx        bool          // On, with a row written, in place of OnCall
	Takes       time.Duration // of each call
	Concurrency int
	RateLimit   int // calls a second
	Timeout     time.Duration
	NoPoolLimit bool
	Probed      bool // it also times transactions of its own, and /readyz

	Name string // begins each topic's name
	Dir  string // holds the journal and the provider's state, for all instances
}

// topic 0 has the load, topic 1 the service's own events, and the rest stay empty.
func (s service) topic(i int) string { return fmt.Sprint(s.Name, i) }

// task is the payload of a load's event.
type task struct {
	N int
	// Takes, if set, is how long the first handler's call takes.
	Takes time.Duration `json:",omitempty"`
	// Bad makes its calls fail, until the provider is instant.
	Bad bool `json:",omitempty"`
	Pad string
}

// providerState is how the provider that the handlers call answers.
type providerState string

const (
	providerUp       providerState = "up"
	providerDown     providerState = "down"
	providerRefusing providerState = "refusing" // with a permanent error
	providerInstant  providerState = "instant"

	providerFile = "provider"
	journalFile  = "journal"
)

// entry is a line of the journal, by which the instances tell the benchmark what they do.
type entry struct {
	Kind         entryKind
	PID          int
	Handler, N   int
	Began, Ended time.Time
	Failed       bool
}

type entryKind int

const (
	callEnded entryKind = iota
	longCallBegan
	ownTxEnded
	probeEnded
	heapPeaked // at N bytes
	poolPeaked // at N connections
)

// probeTimeout is the default of a Kubernetes probe.
const probeTimeout = time.Second

// instance is a running service.
type instance struct {
	service
	journal *os.File
	fail    context.CancelCauseFunc
}

func runService(parent context.Context, j job) error {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	journal, err := os.OpenFile(filepath.Join(j.Service.Dir, journalFile), os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	in, cfg := instance{j.Service, journal, fail}, j.config()
	cfg.Handler.Timeout = in.Timeout
	db, err := app.Open(cfg)
	if in.NoPoolLimit {
		db, err = sql.Open("postgres", cfg.DatabaseURL)
	}
	if err != nil {
		return err
	}
	a, err := app.New(db, cfg)
	if err != nil {
		return err
	}
	for h := range in.Handlers {
		parts := []app.HandlerOption{in.route(h, in.topic(0)), app.Concurrency(max(in.Concurrency, 1))}
		if in.RateLimit > 0 {
			parts = append(parts, app.RateLimit(in.RateLimit, time.Second))
		}
		a.Handle(fmt.Sprint("busy", h), parts...)
	}
	for h := range in.Idle {
		a.Handle(fmt.Sprint("idle", h), in.route(in.Handlers+h, in.topic(2+h)))
	}
	go in.watchPeaks(ctx, db)
	if in.Probed {
		go in.probe(ctx, a)
	}
	if err := a.Run(ctx); err != nil || parent.Err() != nil {
		return err
	}
	return context.Cause(ctx)
}

// note appends with one write, so that the lines of several instances do not mix.
func (in instance) note(e entry) {
	e.PID, e.Ended = os.Getpid(), time.Now()
	if err := json.NewEncoder(in.journal).Encode(e); err != nil {
		in.fail(err)
	}
}

func (in instance) timed(e entry, do func() error) error {
	e.Began = time.Now()
	err := do()
	e.Failed = err != nil
	in.note(e)
	return err
}

func (in instance) route(handler int, topic string) app.HandlerOption {
	kind := outbox.Define[task](topic, eventType)
	if !in.InTx {
		return app.OnCall(kind, func(ctx context.Context, _ string, t task) ([]outbox.Event, error) {
			return nil, in.timed(entry{Handler: handler, N: t.N}, func() error { return in.call(ctx, handler, t) })
		})
	}
	return app.On(kind, func(ctx context.Context, tx *app.Tx, t task) error {
		return in.timed(entry{Handler: handler, N: t.N}, func() error {
			if err := in.call(ctx, handler, t); err != nil {
				return err
			}
			_, err := tx.ExecContext(ctx, `INSERT INTO writes (handler, n) VALUES ($1, $2)`, handler, t.N)
			return err
		})
	})
}

// call is the provider.
func (in instance) call(ctx context.Context, handler int, t task) error {
	text, err := os.ReadFile(filepath.Join(in.Dir, providerFile))
	if err != nil {
		in.fail(err)
		return err
	}
	state, takes := providerState(text), in.Takes
	switch {
	case state == providerInstant:
		return nil
	case state == providerRefusing:
		return middleware.Permanent(errors.New("the provider refuses"))
	case handler == 0 && t.Takes > 0:
		takes = t.Takes
		in.note(entry{Kind: longCallBegan, N: t.N})
	}
	select {
	case <-time.After(takes):
	case <-ctx.Done():
		return ctx.Err()
	}
	if state == providerDown || t.Bad {
		return errors.New("the provider is down")
	}
	return nil
}

// watchPeaks counts as heap both the live objects and the garbage not yet freed.
func (in instance) watchPeaks(ctx context.Context, db *sql.DB) {
	heap, peaks := []runtimemetrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}, map[entryKind]int{}
	for tick := time.Tick(lookEvery); ctx.Err() == nil; <-tick {
		runtimemetrics.Read(heap)
		for kind, now := range map[entryKind]int{heapPeaked: int(heap[0].Value.Uint64()), poolPeaked: db.Stats().OpenConnections} {
			if now > peaks[kind] {
				peaks[kind] = now
				in.note(entry{Kind: kind, N: now})
			}
		}
	}
}

// probe keeps to its schedule. To wait for each answer would take fewer samples just when they are slow.
func (in instance) probe(ctx context.Context, a *app.App) {
	probes, own := a.AdminHandler(), outbox.Define[task](in.topic(1), eventType)
	transact := func() error {
		return a.InTx(ctx, func(tx *app.Tx) error { return tx.Publish(ctx, own.New(task{})) })
	}
	ready := func() error {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		answer := httptest.NewRecorder()
		probes.ServeHTTP(answer, httptest.NewRequestWithContext(ctx, http.MethodGet, "/readyz", nil))
		if answer.Code != http.StatusOK {
			return errors.New("not ready")
		}
		return ctx.Err()
	}
	for tick := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-tick {
		// The journal has the failures.
		go func() { _ = in.timed(entry{Kind: ownTxEnded}, transact) }()
		go func() { _ = in.timed(entry{Kind: probeEnded}, ready) }()
	}
}
