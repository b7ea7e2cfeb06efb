package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// maxSagaIDBytes is the limit of an event's key, which a deadline's event takes from the id.
const maxSagaIDBytes = 1024

// sagaAttempt is one message's attempt, with its saga locked.
type sagaAttempt struct {
	consume.SagaTurn
	delivery consume.Delivery
	tx       store.Tx
	stored   store.Saga
}

// takeEvent runs the part that an event's kind has for its saga's phase.
func (s *saga[S]) takeEvent(d consume.Delivery, k *sagaKind[S]) error {
	ctx := contextOf(d)
	id, err := k.idOf(d)
	if err != nil {
		return err
	}
	at, err := s.lock(ctx, d, id, k.parts[unstarted] != nil)
	if err != nil {
		return err
	}
	now := unstarted
	if at.stored.Ended {
		now = ended
	} else if at.stored.Started {
		now = open
	}
	if err := s.awaitTurn(ctx, at); err != nil {
		return err
	}
	// An id that is the key is shown beside the error, which then is the same for all sagas.
	its := "the saga of its key"
	if k.id != nil {
		its = fmt.Sprintf("saga %q", id)
	}
	switch {
	case k.parts[now] != nil:
		return s.run(ctx, at, func(tx *Tx, state *State[S]) error { return k.parts[now](ctx, tx, state, d) })
	case now == unstarted:
		return at.Wait(fmt.Errorf("it waits for %s to start %s: discard it if that will not come, or the saga has ended and expired",
			strings.Join(s.starts(), " or "), its))
	case now == open:
		return Permanent(fmt.Errorf("it would start %s, which is open: discard it, or add app.Step for its type and replay it", its))
	}
	return Permanent(fmt.Errorf("%s has ended: discard it, or add app.AfterEnd for its type and replay it", its))
}

func (k *sagaKind[S]) idOf(d consume.Delivery) (id string, err error) {
	from, fix := "the message's key", "give its step app.IdentifiedBy, or its event outbox.KeyedBy"
	if k.id == nil {
		id = string(broker.OriginOf(d.Message).Key)
	} else if id, err = k.id(d); err != nil {
		return "", err
	} else {
		from, fix = "the result of app.IdentifiedBy", "have that function return the saga's id"
	}
	switch {
	case id == "":
		return "", Permanent(fmt.Errorf("it belongs to no saga, since %s is empty: %s", from, fix))
	case len(id) > maxSagaIDBytes || !text.Storable(id):
		return "", Permanent(fmt.Errorf("%s is not text of up to %d bytes: give its step app.IdentifiedBy with an id that is", from, maxSagaIDBytes))
	}
	return id, nil
}

// takeDeadline runs fn, unless the deadline has been replaced or cancelled since its event left.
func (s *saga[S]) takeDeadline(d consume.Delivery, name string, fn func(context.Context, *Tx, *State[S]) error) error {
	var due deadlinePayload
	if err := json.Unmarshal(d.Event.Data, &due); err != nil || due.Token == "" {
		return Permanent(errors.New("the message is not a deadline: only the saga may publish to its topic"))
	}
	ctx := contextOf(d)
	at, err := s.lock(ctx, d, string(broker.OriginOf(d.Message).Key), false)
	if err != nil || at.stored.Deadlines[name].Token != due.Token {
		return err
	}
	if err := s.awaitTurn(ctx, at); err != nil {
		return err
	}
	delete(at.stored.Deadlines, name)
	return s.run(ctx, at, func(tx *Tx, state *State[S]) error { return fn(ctx, tx, state) })
}

func (s *saga[S]) lock(ctx context.Context, d consume.Delivery, id string, mayStart bool) (at sagaAttempt, err error) {
	lock := s.handler.app.store.Sagas.Lock
	if mayStart {
		lock = s.handler.app.store.Sagas.LockToStart
	}
	at = sagaAttempt{SagaTurn: consume.SagaTurnOf(ctx, id), delivery: d, tx: consume.TxFrom(ctx).Tx}
	if at.stored, err = lock(ctx, at.tx, at.Key); err != nil {
		return at, fmt.Errorf("lock the saga: %w", err)
	}
	return at, nil
}

// awaitTurn keeps a message from passing the steps that came before the start.
func (s *saga[S]) awaitTurn(ctx context.Context, at sagaAttempt) error {
	if !at.stored.Started || !at.stored.Awaited || at.HasWaited() {
		return nil
	}
	waiting, err := s.handler.app.store.Sagas.HasWaiting(ctx, at.tx, at.Key)
	if waiting {
		return at.Wait(errors.New("it waits behind steps that came before its saga's start"))
	}
	return err
}

// run gives fn the saga's state, and stores what fn makes of it.
func (s *saga[S]) run(ctx context.Context, at sagaAttempt, fn func(*Tx, *State[S]) error) error {
	if at.stored.Started && at.stored.Data == nil {
		return Permanent(errors.New("its saga's state has been erased: discard it"))
	}
	state := &State[S]{id: at.Key.ID, ended: at.stored.Ended, routed: s.deadlines, changes: map[string]deadlineChange{}}
	encode, err := decodeState(at.stored.Data, &state.Data)
	if err != nil {
		return err
	}
	tx, sagas := s.handler.app.txOf(ctx), s.handler.app.store.Sagas
	if err := fn(tx, state); err != nil {
		return err
	}
	next := store.Saga{Ended: state.ended, Deadlines: store.SagaDeadlines{}}
	maps.Copy(next.Deadlines, at.stored.Deadlines)
	if next.Data, err = encode(); err != nil || state.mistake != nil {
		return Permanent(errors.Join(state.mistake, err))
	}
	if err := state.applyDeadlines(ctx, tx, at.Key, s.handler.saga.topic, next.Deadlines); err != nil {
		return err
	}
	if err := sagas.Save(ctx, at.tx, at.Key, next, stepOf(at.delivery)); err != nil {
		return fmt.Errorf("store the saga: %w", err)
	}
	if at.stored.Started || !at.stored.Awaited {
		return nil
	}
	at.Woke()
	return sagas.Wake(ctx, at.tx, at.Key)
}

func stepOf(d consume.Delivery) store.SagaStep {
	origin := broker.OriginOf(d.Message)
	step := store.SagaStep{
		ID: d.ID, Topic: origin.Topic, Type: text.Identifier(d.Event.Type), AggregateType: text.Identifier(d.Message.Metadata[header.AggregateType]),
	}
	if key := string(origin.Key); len(key) <= maxSagaIDBytes && text.Storable(key) {
		step.Key = key
	}
	return step
}
