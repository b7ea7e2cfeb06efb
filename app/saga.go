package app

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/outbox"
)

// Saga makes a handler one that keeps a [State] for each id:
//
//	a.Handle("checkout", app.Saga(
//		app.Start(OrderPlaced, begin),
//		app.Step(PaymentTaken, paid),
//		app.OnDeadline("pay", cancel),
//		app.AfterEnd(PaymentTaken, refund),
//	))
//
// An event's key is its saga's id, unless [IdentifiedBy] gives another. Two functions never
// run at once for one id. The state, the deadlines and all else in tx commit together, once.
//
// S is a struct that is stored as JSON, of up to 256 KiB. The handler can have no other
// routes, and no [BatchSize].
func Saga[S any](parts ...SagaPart[S]) HandlerOption {
	return func(h *handler) {
		if h.saga != nil {
			h.mistakes = append(h.mistakes, errors.New("it has two sagas: give each a handler of its own"))
			return
		}
		s := &saga[S]{handler: h}
		h.saga = &sagaRoutes{}
		for _, part := range parts {
			if err := part(s); err != nil {
				h.mistakes = append(h.mistakes, err)
			}
		}
		if err := s.check(); err != nil {
			h.mistakes = append(h.mistakes, err)
		}
	}
}

// SagaPart is a [Start], [Step], [OnDeadline] or [AfterEnd] of a saga whose state is an S.
type SagaPart[S any] func(*saga[S]) error

// SagaID finds a saga's id in an event's value.
type SagaID[T any] struct{ find func(T) string }

// IdentifiedBy is for a [Start] or a [Step] whose event's key is not the saga's id. It holds
// for all of the saga's parts that take that kind of event.
func IdentifiedBy[T any](id func(T) string) SagaID[T] { return SagaID[T]{id} }

// Start has an event begin a saga, with the zero state. One whose saga has begun is a dead
// letter, unless its kind also has a [Step] or, once the saga has ended, an [AfterEnd].
func Start[S, T any](kind outbox.Definition[T], fn func(ctx context.Context, tx *Tx, s *State[S], value T) error, id ...SagaID[T]) SagaPart[S] {
	return onPhase(unstarted, kind, fn, id)
}

// Step has an open saga take an event. One that comes before the start is parked until then,
// at no cost in attempts. One that comes after the end is a dead letter, unless its kind has an [AfterEnd].
func Step[S, T any](kind outbox.Definition[T], fn func(ctx context.Context, tx *Tx, s *State[S], value T) error, id ...SagaID[T]) SagaPart[S] {
	return onPhase(open, kind, fn, id)
}

// AfterEnd takes the event of a [Step] or a [Start] once the saga has ended, most often to
// compensate for it. It gets the last state, which is kept for Config.Retention.Inbox.
func AfterEnd[S, T any](kind outbox.Definition[T], fn func(ctx context.Context, tx *Tx, s *State[S], value T) error) SagaPart[S] {
	return onPhase(ended, kind, fn, nil)
}

// Ignore is a function for a [Step] or an [AfterEnd] whose event needs nothing done.
func Ignore[S, T any](context.Context, *Tx, *State[S], T) error { return nil }

// OnDeadline calls fn when the deadline that [State.Deadline] has set under name falls due.
// The saga stays open unless fn ends it.
func OnDeadline[S any](name string, fn func(ctx context.Context, tx *Tx, s *State[S]) error) SagaPart[S] {
	return func(s *saga[S]) error {
		if err := text.CheckName(name); err != nil {
			return fmt.Errorf("the name %q in app.OnDeadline is not legal: %w", name, err)
		}
		if slices.Contains(s.deadlines, name) {
			return fmt.Errorf("it has app.OnDeadline twice for %q: keep one", name)
		}
		s.deadlines = append(s.deadlines, name)
		r := s.addRoute(store.RouteKey{Topic: unboundTopic, Type: name}, func(d consume.Delivery) error { return s.takeDeadline(d, name, fn) })
		s.handler.saga.deadlines = append(s.handler.saga.deadlines, r)
		return nil
	}
}

// phase is how far a saga has come.
type phase int

const (
	unstarted phase = iota
	open
	ended
)

var partNames = [...]string{unstarted: "app.Start", open: "app.Step", ended: "app.AfterEnd"}

// saga is what [Saga] was given.
type saga[S any] struct {
	handler   *handler
	kinds     []*sagaKind[S]
	deadlines []string
}

// sagaKind is what a saga does with one kind of event, in each phase.
type sagaKind[S any] struct {
	store.RouteKey
	// Each part has the value's type to itself, and so decodes the event by itself.
	parts [len(partNames)]func(context.Context, *Tx, *State[S], consume.Delivery) error
	id    func(consume.Delivery) (string, error) // nil for the key
}

func onPhase[S, T any](p phase, kind outbox.Definition[T], fn func(context.Context, *Tx, *State[S], T) error, ids []SagaID[T]) SagaPart[S] {
	return func(s *saga[S]) error {
		k := s.kind(store.RouteKey{Topic: kind.Topic(), Type: kind.Type()})
		if k.parts[p] != nil {
			return fmt.Errorf("it has %s twice for type %q of topic %s: keep one", partNames[p], k.Type, k.Topic)
		}
		k.parts[p] = func(ctx context.Context, tx *Tx, state *State[S], d consume.Delivery) error {
			value, err := decode(kind, d)
			if err != nil {
				return err
			}
			return fn(ctx, tx, state, value)
		}
		for _, id := range ids {
			if k.id != nil {
				return fmt.Errorf("it has app.IdentifiedBy twice for type %q of topic %s: keep one, which holds for both", k.Type, k.Topic)
			}
			k.id = func(d consume.Delivery) (string, error) {
				value, err := decode(kind, d)
				if err != nil {
					return "", err
				}
				return id.find(value), nil
			}
		}
		return nil
	}
}

// kind returns the saga's entry for a kind of event, and gives a new one its route.
func (s *saga[S]) kind(key store.RouteKey) *sagaKind[S] {
	if i := slices.IndexFunc(s.kinds, func(k *sagaKind[S]) bool { return k.RouteKey == key }); i >= 0 {
		return s.kinds[i]
	}
	k := &sagaKind[S]{RouteKey: key}
	s.kinds = append(s.kinds, k)
	s.addRoute(key, func(d consume.Delivery) error { return s.takeEvent(d, k) })
	return k
}

func (s *saga[S]) addRoute(key store.RouteKey, take func(consume.Delivery) error) *consume.Route {
	r := &consume.Route{Topic: key.Topic, Type: key.Type, Handle: func(d consume.Delivery) ([]*message.Message, error) { return nil, take(d) }}
	s.handler.spec.Routes = append(s.handler.spec.Routes, r)
	s.handler.saga.count++
	return r
}

// starts returns the types of the events that begin the saga.
func (s *saga[S]) starts() (types []string) {
	for _, k := range s.kinds {
		if k.parts[unstarted] != nil {
			types = append(types, k.Type)
		}
	}
	return types
}

func (s *saga[S]) check() error {
	if len(s.starts()) == 0 {
		return errors.New("nothing begins its saga: add app.Start")
	}
	for _, k := range s.kinds {
		if k.parts[unstarted] == nil && k.parts[open] == nil {
			return fmt.Errorf("it has only app.AfterEnd for type %q of topic %s, which can also come before the end: add app.Step for it", k.Type, k.Topic)
		}
	}
	return checkStateType(reflect.TypeFor[S]())
}
