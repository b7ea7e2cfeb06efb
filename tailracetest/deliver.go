package tailracetest

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/google/uuid"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/outbox"
)

// maxRounds is the length at which a chain of events is taken for a loop.
const maxRounds = 100

// Deliver gives events, in order, to the handlers of their topics. It returns when
// each has been applied, skipped, made a dead letter or held behind one; retries
// are brought forward. What the handlers publish waits for [Env.RunUntilQuiet]. It
// does not wait for a handler that is blocked: see [Env.Blocked].
//
// To deliver an event twice, pass the same value twice, in one call or in two. A
// batch handler gets the neighbouring events of one call as one batch. An event
// that no handler takes fails the test.
func (e *Env) Deliver(events ...outbox.Event) {
	e.t.Helper()
	ctx, cancel := e.begin()
	defer cancel()
	e.awaitQuiet(ctx) // so that none of the service's own events is taken for one of these
	// They go through the outbox, to be checked and given headers as in production.
	given := make([]outbox.Event, len(events))
	for i, event := range events {
		e.mustBeRead(event.Topic)
		e.mustBeRouted(ctx, event)
		event.ID = cmp.Or(event.ID, uuid.NewString())
		given[i] = event
		e.broker.mu.Lock()
		e.broker.expected[event.ID]++
		e.broker.mu.Unlock()
	}
	e.must(e.App.InTx(ctx, func(tx *app.Tx) error { return tx.Publish(ctx, given...) }))
	e.goOn(ctx)
	e.deliver(ctx, e.broker.find(func(r *record) bool { return r.given && !r.delivered }))
}

// DeliverMessage is [Env.Deliver] for a record that Tailrace did not publish, with
// just the headers and bytes of msg. An empty key means none.
func (e *Env) DeliverMessage(topic, key string, msg *message.Message) {
	e.t.Helper()
	ctx, cancel := e.begin()
	defer cancel()
	e.mustBeRead(topic)
	e.broker.mu.Lock()
	foreign := e.broker.newRecord(topic, []byte(key), msg)
	e.broker.mu.Unlock()
	e.goOn(ctx)
	e.deliver(ctx, []*record{foreign})
}

// RunUntilQuiet delivers every event that the service has published, and every
// event that follows from those, until none is left. A chain of over 100 events
// fails the test as a loop.
func (e *Env) RunUntilQuiet() {
	e.t.Helper()
	ctx, cancel := e.begin()
	defer cancel()
	e.goOn(ctx)
	for round := 0; ; round++ {
		waiting := e.broker.find(func(r *record) bool { return !r.delivered })
		if len(waiting) == 0 {
			return
		}
		if round == maxRounds {
			e.must(fmt.Errorf("after %d rounds there is still a new event on topic %s: the handlers seem to publish in a loop", round, waiting[0].origin.Topic))
		}
		e.deliver(ctx, waiting)
	}
}

// Replay tries every dead letter again, as an operator does after a fix, and then
// the messages held behind it. It returns as [Env.Deliver] does.
func (e *Env) Replay() {
	e.t.Helper()
	ctx, cancel := e.begin()
	defer cancel()
	dead, err := e.store.Inbox.EveryDeadLetter(ctx)
	e.must(err)
	if len(dead) == 0 {
		e.must(errors.New("there is no dead letter to replay"))
	}
	for _, m := range dead {
		e.must(e.store.InTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, func(tx store.Tx) error {
			_, err := e.store.Inbox.Replay(ctx, tx, m.HandlerID, []string{m.ID})
			return err
		}))
	}
	e.deadSeen = 0
	e.goOn(ctx)
}

func (e *Env) mustBeRead(topic string) {
	e.t.Helper()
	if !e.broker.isRead(topic) {
		e.must(fmt.Errorf("no handler reads topic %q: add one to Env.App before the first delivery", topic))
	}
}

// mustBeRouted keeps a test from passing on an event that every handler passed over.
func (e *Env) mustBeRouted(ctx context.Context, event outbox.Event) {
	e.t.Helper()
	routed, err := e.store.Handlers.Routed(ctx, event.Topic, event.Type)
	e.must(err)
	takes := func(h *consume.Harness) bool { return h.Takes(event.Topic, event.Message()) }
	if !routed && event.Type != "" && !slices.ContainsFunc(e.harnesses(), takes) {
		e.must(fmt.Errorf("no handler takes type %q from topic %q: add a route for it", event.Type, event.Topic))
	}
}

func (e *Env) deliver(ctx context.Context, records []*record) {
	e.t.Helper()
	e.must(e.broker.deliver(ctx, records))
	e.awaitQuiet(ctx)
}

// goOn lets the work that was blocked go on as far as it can.
func (e *Env) goOn(ctx context.Context) {
	e.t.Helper()
	e.readPauses(ctx)
	for _, harness := range e.harnesses() {
		harness.Probe()
	}
	e.awaitQuiet(ctx)
}

// awaitQuiet waits until every event has reached the broker, and each handler is stalled or
// has neither a message nor a retry to come.
func (e *Env) awaitQuiet(ctx context.Context) {
	e.t.Helper()
	for {
		// The handlers are asked first, because finishing a message can leave work in the tables.
		var stalled []int32
		busy := false
		for _, s := range e.broker.subscribers {
			if _, id := s.harness.Handler(); s.harness.IsStalled() {
				stalled = append(stalled, id)
			} else if s.left.Load() > 0 {
				busy = true
			}
		}
		pending, err := e.store.Inbox.HurryPending(ctx, stalled)
		e.must(cmp.Or(context.Cause(ctx), err))
		if pending == (store.Pending{}) && !busy && !e.releaseDue(ctx) {
			return
		}
		wait.Sleep(ctx, pause)
	}
}
