package app

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/migrations"
)

// ErrShutdownTimeout means that Run gave up waiting for something to stop, most
// often a handler that ignores its context. Nothing is lost: what was not
// finished is delivered again.
var ErrShutdownTimeout = errors.New("the shutdown ran out of time")

// Run checks the wiring and the schema, and then does the process's roles until
// ctx ends. Outages of the broker or the database after that only delay it.
//
// It stops in stages, within Config.ShutdownTimeout: no new messages start;
// running handlers get three fifths of the time to finish; then offsets are
// committed and the forwarder hands over. It returns nil after a clean stop, and
// an error when it can no longer do its job. An App runs once.
func (a *App) Run(ctx context.Context) error {
	if err := a.start(); err != nil {
		return err
	}
	stop, cancel := context.WithCancel(ctx)
	defer cancel()
	failures := make(chan error, 1)
	fail := func(err error) {
		if err == nil {
			return
		}
		select {
		case failures <- err:
		default:
			a.cfg.Logger.Error("another part failed during the shutdown", "error", err)
		}
		cancel()
	}

	overdue, cancelOverdue := wait.Linger(stop, a.cfg.ShutdownTimeout)
	defer cancelOverdue()
	done := make(chan struct{})
	go func() {
		defer close(done)
		a.serve(stop, fail)
	}()
	var late error
	select {
	case <-done:
	case <-overdue.Done():
		late = fmt.Errorf("%w after %s: a handler ignores its context, or a server is silent", ErrShutdownTimeout, a.cfg.ShutdownTimeout)
	}
	select {
	case err := <-failures:
		return errors.Join(a.explain(ctx, err), late)
	default:
		return late
	}
}

// explain names the migration, when it is a newer release that has taken away
// what this one needs.
func (a *App) explain(ctx context.Context, err error) error {
	if store.Misconfigured(err) {
		if version := migrations.CheckStore(ctx, a.store); errors.Is(version, migrations.ErrIncompatible) {
			return version
		}
	}
	return err
}

// Running is closed once Run has passed its checks and subscribed every handler.
// The broker need not be up for that. If Run fails first it stays open.
func (a *App) Running() <-chan struct{} { return a.running }

func (a *App) start() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.started {
		return errors.New("this App has been run before: make a new one")
	}
	a.started = true
	if a.consumes() && a.broker == nil {
		a.mistakes = append(a.mistakes, errors.New("there are handlers, but TAILRACE_KAFKA_BROKERS (Config.Kafka.Brokers) is not set: "+
			"set it, or set TAILRACE_ROLES to publisher"))
	} else if a.broker == nil && a.forwarder == nil && len(a.cfg.Roles) == 0 {
		a.mistakes = append(a.mistakes, a.checkNoBroker())
	}
	return errors.Join(a.mistakes...)
}

func (a *App) consumes() bool { return len(a.handlers) > 0 && a.has(config.RoleConsumer) }

// serve runs the roles until stop ends, and returns when they have all stopped.
func (a *App) serve(stop context.Context, fail func(error)) {
	if a.broker != nil {
		defer a.broker.Close()
	}
	subscriptions, err := a.prepare(stop)
	if err != nil {
		if stop.Err() == nil {
			fail(err)
		}
		return
	}
	finish, err := a.operations.start(stop, fail)
	if err != nil {
		fail(err)
		return
	}
	defer finish() // after the parts, so that probes are answered while they drain
	var parts sync.WaitGroup
	defer parts.Wait()

	if a.broker != nil && len(a.topics) > 0 {
		created := wait.NewSignal()
		parts.Go(func() { a.createTopics(stop, created) })
		created.Wait(stop, 2*time.Second) // only to spare the others a first failure
	}
	// The forwarder outlasts the handlers, to send what they publish as they finish.
	forwarding, stopForwarding := context.WithCancel(context.WithoutCancel(stop))
	defer stopForwarding()
	if a.forwarder != nil {
		parts.Go(func() { fail(a.forwarder.Run(forwarding)) })
	}
	if len(subscriptions) == 0 {
		close(a.running)
		<-stop.Done()
		return
	}
	a.consumer.Run(stop, subscriptions, consume.Hooks{Subscribed: func() { close(a.running) }, Fail: fail, Drained: stopForwarding})
}

func (a *App) prepare(ctx context.Context) ([]consume.Subscription, error) {
	if err := migrations.CheckStore(ctx, a.store); err != nil {
		return nil, err
	}
	if err := a.connectSchemas(ctx); err != nil {
		return nil, err
	}
	if !a.consumes() {
		if len(a.retired) == 0 || !a.has(config.RoleConsumer) {
			return nil, nil
		}
		_, err := a.register(ctx) // which retires the service's last handlers
		return nil, err
	}
	return a.subscribe(ctx)
}

// createTopics keeps trying, and signals after each try.
func (a *App) createTopics(ctx context.Context, tried wait.Signal) {
	for failures := 1; ; failures++ {
		err := a.broker.CreateTopics(ctx, a.topics...)
		tried.Send()
		if err == nil || ctx.Err() != nil {
			return
		}
		a.cfg.Logger.Warn("cannot create the declared topics yet", "error", err)
		if !wait.Sleep(ctx, wait.Backoff(250*time.Millisecond, 5*time.Second, failures)) {
			return
		}
	}
}
