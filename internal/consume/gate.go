package consume

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// Gate is something that an attempt waits for. It is asked outside the timeout and
// the transaction, so waiting costs no attempt and no connection.
type Gate interface {
	// Acquire waits until job may start. An error means that it may not, for now.
	// Otherwise release is told the result of the job's outside call, or errNotRun.
	Acquire(ctx context.Context, job *Job) (release func(error), err error)
}

var errNotRun = errors.New("no outside call was made")

func noRelease(error) {}

// newGates returns the handler's gates, in the order in which they are passed. Those
// that hold something come last, and the connection, which others need too, very last.
func (h *Handler) newGates() []Gate {
	h.pause = &pauseGate{handler: h}
	gates := []Gate{h.pause}
	if h.spec.BreakerThreshold > 0 && slices.ContainsFunc(h.spec.Routes, func(r *Route) bool { return r.Outside }) {
		h.breaker = newBreaker(h)
		gates = append(gates, h.breaker)
	}
	if h.spec.MaxInFlight > 0 {
		gates = append(gates, inFlightGate{h, make(chan struct{}, h.spec.MaxInFlight)})
	}
	if h.spec.Rate.Count > 0 {
		gates = append(gates, newRateGate(h))
	}
	if c := h.consumer.connections; len(h.spec.Routes) > 0 {
		gates = append(gates, connectionGate{live: c.newShare(), parked: c.newShare()})
	}
	return gates
}

// passGates acquires the handler's gates in order. When a pause begins or the breaker
// opens, the jobs that wait at later gates start again from the first.
func (h *Handler) passGates(job *Job) (release func(error), err error) {
	if job.storesResult() { // its call is made, so neither a pause nor a stop holds it back
		return acquireAll(job.first().ctx, job, h.gates[len(h.gates)-1:])
	}
	for {
		recalled := h.recall.next()
		ctx, cancel := context.WithCancel(job.open)
		unwatch := context.AfterFunc(recalled, cancel)
		release, err = acquireAll(ctx, job, h.gates)
		unwatch()
		cancel()
		if err == nil {
			if job.open.Err() == nil && recalled.Err() == nil && holdsAreValid(job) {
				return release, nil
			}
			release(errNotRun)
		}
		switch {
		case job.open.Err() != nil:
			return nil, unavailable(job.open.Err())
		case !holdsAreValid(job):
			return nil, errOvertaken
		case recalled.Err() == nil || errors.Is(err, errDeferred):
			return nil, err
		}
	}
}

func holdsAreValid(job *Job) bool {
	return !slices.ContainsFunc(job.Messages, func(m *Message) bool { return !m.hold.valid() })
}

func acquireAll(ctx context.Context, job *Job, gates []Gate) (release func(error), err error) {
	var releases []func(error)
	release = func(result error) {
		for _, release := range slices.Backward(releases) {
			release(result)
		}
	}
	for _, gate := range gates {
		releaseOne, err := gate.Acquire(ctx, job)
		if err != nil {
			release(errNotRun)
			return nil, unavailable(err)
		}
		releases = append(releases, releaseOne)
	}
	return release, nil
}

// broadcast wakes all that wait for it. The zero value is ready.
type broadcast struct {
	mu     sync.Mutex
	ctx    context.Context
	cancel context.CancelFunc
}

// next returns a context that ends at the next send.
func (b *broadcast) next() context.Context {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx == nil {
		b.ctx, b.cancel = context.WithCancel(context.Background())
	}
	return b.ctx
}

func (b *broadcast) send() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ctx != nil {
		b.cancel()
		b.ctx = nil
	}
}

// inFlightGate caps a handler's running jobs in this process.
type inFlightGate struct {
	handler *Handler
	slots   chan struct{}
}

func (g inFlightGate) Acquire(ctx context.Context, job *Job) (func(error), error) {
	began, isFull := time.Now(), len(g.slots) == cap(g.slots)
	select {
	case g.slots <- struct{}{}:
		if isFull {
			g.handler.observe(Capped, len(job.Messages), time.Since(began))
		}
		return func(error) { <-g.slots }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// connectionGate gives a transaction its connection. Parked work has a share of its
// own, so that a backlog cannot stop it.
type connectionGate struct{ live, parked *share }

func (g connectionGate) Acquire(ctx context.Context, job *Job) (func(error), error) {
	if job.callsOutside() {
		return noRelease, nil
	}
	s := g.live
	if job.first().row != nil {
		s = g.parked
	}
	if err := s.acquire(ctx); err != nil {
		return nil, err
	}
	return func(error) { s.release() }, nil
}
