package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// maxTracedSagas bounds the sagas that one database adds to a trace at a time.
const maxTracedSagas = 20

// findSagas adds the sagas whose id is one of terms, with their steps as hits. A saga can
// outlast the history of its events, and its id need not be their key.
func (answer *PeerAnswer) findSagas(ctx context.Context, r *store.Report, terms []string) error {
	rows, err := store.Rows[sagaRow](ctx, r, store.SagasByID(0, terms, false, maxTracedSagas))
	for _, row := range rows {
		answer.Sagas = append(answer.Sagas, row.saga())
		for _, step := range slices.Concat(row.Steps, row.Waiting) {
			answer.Hits = append(answer.Hits, peerHit{ID: step.ID, Term: row.ID, Field: fieldKey, AggregateType: row.AggregateType})
		}
	}
	return err
}

// followSagas adds the sagas that have taken one of the answer's events, or keep one waiting.
func (answer *PeerAnswer) followSagas(ctx context.Context, r *store.Report) error {
	var keys []string
	traced := map[string]bool{}
	for _, e := range answer.Events {
		keys, traced[e.ID] = appendNew(keys, e.Key), true
	}
	rows, err := store.Rows[sagaRow](ctx, r, store.SagasByID(0, keys, true, maxTracedSagas+1))
	answer.Truncated = answer.Truncated || len(rows) > maxTracedSagas
	for _, row := range rows {
		if slices.ContainsFunc(slices.Concat(row.Steps, row.Waiting), func(s SagaStep) bool { return traced[s.ID] }) {
			answer.Sagas = append(answer.Sagas, row.saga())
		}
	}
	return err
}

// withSagas adds what a database has said to known. Its later word on a saga counts.
func withSagas(known []Saga, from *site, said []Saga) []Saga {
	for _, s := range said {
		s.Place = from.place(Place{})
		known = append(slices.DeleteFunc(known, s.isSame), s)
	}
	return known
}

func (s Saga) isSame(other Saga) bool {
	return s.Place == other.Place && s.Handler == other.Handler && s.ID == other.ID
}

// tracedSagas joins those of a chain, and those that have the id which was asked for.
func tracedSagas(followed, found []Saga, asked reading) []Saga {
	for _, s := range found {
		if asked.fits(peerHit{Term: s.ID, Field: fieldKey, AggregateType: s.AggregateType}) && !slices.ContainsFunc(followed, s.isSame) {
			followed = append(followed, s)
		}
	}
	return followed
}

// sagaOutcomes tells of the sagas that are still to end. With no event left, it tells of all.
func (t *Trace) sagaOutcomes() (open []Conclusion) {
	for _, s := range t.Sagas {
		name := fmt.Sprintf("saga %s of %s", text.Clip(s.ID, 300), s.Handler)
		switch {
		case s.State == SagaAwaited && len(s.Waiting) > 0:
			open = append(open, Conclusion{EndingWaiting, s.Waiting[0].Type + " waits for the start of " + name, s.Waiting[0].ID})
		case s.State == SagaOpen && len(s.Deadlines) > 0:
			open = append(open, Conclusion{Ending: EndingWaiting, Summary: name + " is open, and its next deadline is " + s.Deadlines[0].String()})
		case s.State == SagaOpen:
			open = append(open, Conclusion{Ending: EndingWaiting, Summary: name + " is open, with no deadline"})
		case len(t.Roots) == 0:
			open = append(open, Conclusion{Ending: EndingUnknown, Summary: name + " is not open, and its events are past retention"})
		}
	}
	return open
}
