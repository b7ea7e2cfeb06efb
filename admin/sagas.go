package admin

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// SagaState is how far a saga has come.
type SagaState string

// The states of a saga.
const (
	// SagaAwaited has not started, though steps have come for it.
	SagaAwaited SagaState = "awaited"
	SagaOpen    SagaState = "open"
	SagaEnded   SagaState = "ended"
)

// Saga is the state that a handler with app.Saga keeps for one id.
type Saga struct {
	Handler string `json:"handler"`
	ID      string `json:"id"`
	// AggregateType is set if the id is the key of an event that named one.
	AggregateType string `json:"aggregate_type,omitempty"`
	// Place is set in a trace.
	Place
	State     SagaState `json:"state"`
	StartedAt time.Time `json:"started_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// Age is the time from its start to its end, or until now.
	Age       Seconds  `json:"age_seconds"`
	StepCount int64    `json:"step_count"`
	LastStep  SagaStep `json:"last_step,omitzero"`
	// Deadlines has the next one first.
	Deadlines []SagaDeadline `json:"deadlines"`
	Erased    bool           `json:"erased,omitempty"`

	// The list of open sagas leaves the rest out.

	Data json.RawMessage `json:"data,omitempty"`
	// Steps are the first and the latest 49.
	Steps []SagaStep `json:"steps,omitempty"`
	// Waiting are the first 50 events that came before the start, or wait behind those.
	Waiting []SagaStep `json:"waiting,omitempty"`
}

// SagaStep is an event, or a deadline, that has come for a saga.
type SagaStep struct {
	ID    string `json:"id"`
	Topic string `json:"topic"`
	// Type is a deadline's name.
	Type string    `json:"type"`
	At   time.Time `json:"at"`
}

// SagaDeadline is a deadline that is set.
type SagaDeadline struct {
	Name string `json:"name"`
	// DueAt is zero once its event is on its way to the handler, or an operator has cancelled that.
	DueAt time.Time `json:"due_at,omitzero"`
}

// String describes d in a few words.
func (d SagaDeadline) String() string {
	if d.DueAt.IsZero() {
		return d.Name + ", sent or cancelled"
	}
	return d.Name + " at " + d.DueAt.UTC().Format("2006-01-02 15:04:05Z")
}

// AwaitedStart counts the sagas of a handler whose steps wait for the event that starts them.
type AwaitedStart struct {
	Handler string    `json:"handler"`
	Sagas   int64     `json:"sagas"`
	Since   time.Time `json:"since"`
}

// String says what waits.
func (a AwaitedStart) String() string {
	return fmt.Sprintf("In handler %s, steps wait for the start of %s.", a.Handler, counted(a.Sagas, "saga", "sagas"))
}

var startAwaited = condition{
	kind: "start_awaited", level: LevelWarning, alert: "TailraceMessagesParked",
	find: func(s *Status) (all []symptom) {
		for _, w := range s.AwaitedStarts {
			all = append(all, when(s.At.Sub(w.Since) > passing, symptom{handler: w.Handler, count: w.Sagas, since: w.Since})...)
		}
		return all
	},
	what: func(t tally) string {
		return t.verb("has", "have") + " steps that wait for the start of " + counted(t.count, "saga", "sagas")
	},
	safe:    "They are kept, spend no attempts, and run as soon as their saga starts.",
	fix:     "Each names the event that it waits for. See why that is late or has another id, or discard the steps if it will not come.",
	command: "tailrace list --state parked", page: "list?state=parked",
	explains: []string{"key_held"},
}

// SagaFilter chooses among sagas.
type SagaFilter struct {
	Handler string `json:"handler,omitempty"`
	// ID is taken to the letter. With it, a saga is listed whole, and in any state.
	ID string `json:"id,omitempty"`
}

// SagaList is a page of sagas, the oldest first.
type SagaList struct {
	Sagas []Saga `json:"sagas"`
	// Next is the [Page.After] of the following page, if there is one.
	Next string `json:"next,omitempty"`
}

type sagaRow struct {
	Saga
	HandlerID int32 `json:"handler_id"`
}

func (r sagaRow) key() store.SagaKey { return store.SagaKey{Handler: r.HandlerID, ID: r.ID} }

func (r sagaRow) saga() Saga {
	if string(r.Data) == "null" {
		r.Data = nil
	}
	return r.Saga
}

// Sagas lists the open sagas by age.
func (a *Admin) Sagas(ctx context.Context, filter SagaFilter, page Page) (SagaList, error) {
	page, err := page.tidy()
	if err != nil {
		return SagaList{}, err
	}
	rows, err := a.findSagas(ctx, filter, page)
	list := SagaList{Sagas: []Saga{}}
	if len(rows) > page.Limit {
		rows = rows[:page.Limit]
		last := rows[page.Limit-1]
		cursor, _ := json.Marshal(store.SagaCursor{StartedAt: last.StartedAt, SagaKey: last.key()}) // it was read from JSON
		list.Next = base64.RawURLEncoding.EncodeToString(cursor)
	}
	for _, row := range rows {
		list.Sagas = append(list.Sagas, row.saga())
	}
	return list, err
}

// findSagas returns one more than the page has room for, if there is one.
func (a *Admin) findSagas(ctx context.Context, filter SagaFilter, page Page) (rows []sagaRow, err error) {
	if err := cmp.Or(tidyText("handler", &filter.Handler), checkText("saga's id", filter.ID)); err != nil {
		return nil, err
	}
	if page.Before != "" {
		return nil, page.unknown()
	}
	var after store.SagaCursor
	if page.After != "" {
		cursor, err := base64.RawURLEncoding.DecodeString(page.After)
		if err != nil || json.Unmarshal(cursor, &after) != nil || !text.Storable(after.ID) || checkPeriod(after.StartedAt, time.Time{}) != nil {
			return nil, page.unknown()
		}
	}
	err = a.report(ctx, store.Timeout, func(ctx context.Context, r *store.Report) error {
		chosen, err := Filter{Handler: filter.Handler}.resolve(ctx, r)
		if err != nil {
			return err
		}
		q := store.OpenSagas(chosen.Handler, after, page.Limit+1)
		if filter.ID != "" {
			q = store.SagasByID(chosen.Handler, []string{filter.ID}, false, page.Limit)
		}
		rows, err = store.Rows[sagaRow](ctx, r, q)
		return err
	})
	return rows, err
}

// EndSaga ends an open saga and cancels its deadlines. None of its functions runs, so nothing
// is compensated. Its later events go to app.AfterEnd, or are dead letters.
func (a *Admin) EndSaga(ctx context.Context, handler, id string, change Change) (Result, error) {
	if err := change.checkFinal("ending a saga"); err != nil {
		return Result{}, err
	}
	if handler == "" || id == "" {
		return Result{}, invalid(`no saga is named: give a handler and an id from "tailrace sagas"`)
	}
	rows, err := a.findSagas(ctx, SagaFilter{handler, id}, Page{Limit: 1})
	if err != nil {
		return Result{}, err
	}
	if len(rows) == 0 || rows[0].State == SagaAwaited {
		return Result{}, cmp.Or(blameSpaces("saga's id", id), notFound(`handler %s has started no saga %q: see "tailrace sagas"`, handler, id))
	}
	saga := rows[0]
	p, err := a.newPlan(ctx, "end-saga", describe("handler", saga.Handler, "key", id), change)
	if err != nil {
		return Result{}, err
	}
	if p.Repeated {
		return p.Result, nil
	}
	if !p.confirmed {
		p.shown.targets = []target{{Handler: saga.HandlerID, Seq: saga.StepCount}}
	}
	// A saga that has taken a step since the preview is no longer the one that was shown.
	mayEnd := func(steps int64) bool {
		return !p.confirmed && change.Confirm == nil || slices.Contains(p.shown.targets, target{Handler: saga.HandlerID, Seq: steps})
	}
	if saga.State == SagaOpen || p.confirmed {
		p.Matched = 1
	}
	for _, deadline := range saga.Deadlines {
		p.warn("the function of deadline %s never runs", deadline.Name)
	}
	return a.inParts(ctx, p, func(int) step {
		return step{saga.HandlerID, 1, func(ctx context.Context, tx store.Tx) (effect, error) {
			n, err := a.store.Sagas.End(ctx, tx, saga.key(), mayEnd)
			return effect{changed: int(n), last: true}, err
		}}
	})
}

// checkNoSagas refuses a rebuild, in which each start would find its saga begun.
func (a *Admin) checkNoSagas(ctx context.Context, h handlerName) error {
	has, err := ask[struct{ Found bool }](ctx, a, store.Timeout, store.HasSagas(h.ID))
	if err == nil && has[0].Found {
		return invalid("handler %s is a saga, whose deadlines cannot be run again as they came: build the read model with a plain handler", h.Name)
	}
	return err
}
