package tailracetest

import (
	"encoding/json"
	"fmt"

	"github.com/tailrace-go/tailrace/admin"
)

// Saga is one saga of a handler with [app.Saga].
type Saga[S any] struct {
	// Started is false for an id that no event has begun.
	Started, Ended bool
	Data           S
	// Deadlines has the names of those that are set, the next first.
	Deadlines []string
	// Waiting counts the events that came before the start, and have yet to run.
	Waiting int
}

// SagaOf returns a handler's saga for id, whose state is an S.
func SagaOf[S any](e *Env, handler, id string) (saga Saga[S]) {
	e.t.Helper()
	ctx, cancel := e.begin()
	defer cancel()
	e.harnessOf(handler)
	found, err := e.admin.Sagas(ctx, admin.SagaFilter{Handler: handler, ID: id}, admin.Page{})
	e.must(err)
	for _, s := range found.Sagas {
		saga.Started, saga.Ended, saga.Waiting = s.State != admin.SagaAwaited, s.State == admin.SagaEnded, len(s.Waiting)
		if s.Data != nil {
			if err := json.Unmarshal(s.Data, &saga.Data); err != nil {
				e.must(fmt.Errorf("the state of saga %q is not a %T: %w", id, saga.Data, err))
			}
		}
		for _, deadline := range s.Deadlines {
			saga.Deadlines = append(saga.Deadlines, deadline.Name)
		}
	}
	return saga
}
