package consume

import (
	"context"
	"slices"
)

// Gate is something that an attempt waits for. It is asked outside the timeout and
// the transaction, so waiting costs no attempt and no connection.
type Gate interface {
	// Acquire waits until job may start, and fails only when ctx ends. The attempt's
	// outcome is given to release: Applied, Failed, or "" if no function ran.
	Acquire(ctx context.Context, job *Job) (release func(Outcome), err error)
}

// passGates acquires the handler's gates in order.
func (h *Handler) passGates(job *Job) (release func(Outcome), err error) {
	var releases []func(Outcome)
	release = func(outcome Outcome) {
		for _, release := range slices.Backward(releases) {
			release(outcome)
		}
	}
	for _, gate := range h.gates {
		releaseOne, err := gate.Acquire(job.open, job)
		if err != nil {
			release("")
			return nil, unavailable(err)
		}
		releases = append(releases, releaseOne)
	}
	switch {
	case job.open.Err() != nil:
		err = unavailable(job.open.Err())
	case slices.ContainsFunc(job.Messages, func(m *Message) bool { return !m.hold.valid() }):
		err = errOvertaken // the hold ran out while it waited
	default:
		return release, nil
	}
	release("")
	return nil, err
}

// connectionGate gives a transaction its connection. Parked work has a share of its
// own, so that a backlog cannot stop it.
type connectionGate struct{ live, parked *share }

func (g connectionGate) Acquire(ctx context.Context, job *Job) (func(Outcome), error) {
	if job.callsOutside() {
		return func(Outcome) {}, nil
	}
	s := g.live
	if job.first().row != nil {
		s = g.parked
	}
	if err := s.acquire(ctx); err != nil {
		return nil, err
	}
	return func(Outcome) { s.release() }, nil
}
