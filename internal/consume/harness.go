package consume

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
)

// maxSkippedPauses is how often one message's pause is skipped. Such a pause costs no
// attempt, so a provider that always asks for one would keep a test running for good.
const maxSkippedPauses = 100

// Harness is package tailracetest's control of one handler. It takes the clock out of
// the gates: waits are counted and skipped, and the breaker probes only when it is told.
type Harness struct {
	handler   *Handler
	scheduler *Scheduler

	mu        sync.Mutex
	waited    time.Duration // the clock
	nextStart time.Duration
	skipped   map[string]int // pauses, by message
}

// Harness takes control of the scheduler's handler. Call it from [Source.Feed], which
// comes before any job. A breaker that the handler has only by default is left out.
func (s *Scheduler) Harness() *Harness {
	h := s.peers[0] // a test's database is new, so no route has moved
	if h.harness != nil {
		return h.harness
	}
	h.harness = &Harness{handler: h, scheduler: s, skipped: map[string]int{}}
	for i, gate := range h.gates {
		if _, limits := gate.(*rateGate); limits {
			h.gates[i] = h.harness
		}
	}
	if b := h.breaker; b != nil && h.spec.BreakerIsDefault {
		h.gates = slices.DeleteFunc(h.gates, func(gate Gate) bool { return gate == Gate(b) })
		h.breaker = nil
	}
	return h.harness
}

// Handler returns the handler's name and id.
func (t *Harness) Handler() (string, int32) { return t.handler.spec.Name, t.handler.id.Load() }

// Takes reports whether a route takes msg, which the handler may know by another type's name.
func (t *Harness) Takes(topic string, msg *message.Message) bool {
	_, err := t.handler.routeFor(topic, t.handler.read(msg, topic).event.Type)
	return err == nil
}

// Acquire stands in for the rate limit.
func (t *Harness) Acquire(_ context.Context, job *Job) (func(error), error) {
	rate := t.handler.spec.Rate
	t.mu.Lock()
	defer t.mu.Unlock()
	for range job.Messages {
		t.waited = max(t.waited, t.nextStart)
		t.nextStart = t.waited + rate.Per/time.Duration(rate.Count)
	}
	return noRelease, nil
}

// pauseFor returns how long the pause that m's error asked for really lasts.
func (t *Harness) pauseFor(m *Message, d time.Duration) time.Duration {
	if t == nil {
		return d
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.skipped[m.ID]++; t.skipped[m.ID] > maxSkippedPauses {
		delete(t.skipped, m.ID)
		return maxThrottle
	}
	t.waited += d
	return 0
}

// Waited returns the time that the skipped waits would have taken.
func (t *Harness) Waited() time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.waited.Round(time.Microsecond)
}

// ReadPause spares the wait for the next poll.
func (t *Harness) ReadPause(ctx context.Context) error { return t.handler.pause.read(ctx) }

// Probe lets an open breaker try one message.
func (t *Harness) Probe() {
	if b := t.handler.breaker; b != nil {
		b.mu.Lock()
		b.probeAt = time.Now().Add(-2 * pollInterval) // past every head start
		b.mu.Unlock()
		t.Wake()
	}
}

// Wake has the handler look for parked messages that are due.
func (t *Harness) Wake() { t.handler.due.Send() }

// defersRetries keeps parked messages behind the live ones, as their delays do in
// production. Retried at once, some would be dead letters before the breaker opened.
func (t *Harness) defersRetries() bool {
	if t == nil || t.handler.breaker == nil {
		return false
	}
	s := t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.partitions, func(p *Partition) bool { return p != s.parked && p.unfinished.Len() > 0 })
}

// BreakerIsOpen reports whether the handler has a breaker, and it is open.
func (t *Harness) BreakerIsOpen() bool { return t.handler.breaker.isOpen() }

// IsStalled reports whether a pause or the breaker holds back all the work that is left.
func (t *Harness) IsStalled() bool {
	h, s := t.handler, t.scheduler
	s.mu.Lock()
	defer s.mu.Unlock()
	awaitsProbe := h.breaker.awaitsProbe()
	if !awaitsProbe && h.pause.left() <= 0 {
		return false
	}
	running := 0
	for _, p := range s.partitions {
		running += p.running
		heldBack := awaitsProbe && p != s.parked && p.oldestWhere(makesNoCall) < 0
		if len(p.ready) > 0 && p.running < s.workersOf(p) && !heldBack || len(p.intake) > 0 {
			return false
		}
	}
	return running == int(h.pause.waiting.Load())
}

func (b *breaker) awaitsProbe() bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.open && b.probeAt.After(time.Now())
}

// probeTime returns when a probe that is due at t may start: under a harness, not by itself.
func (b *breaker) probeTime(t time.Time) time.Time {
	if b.handler.harness != nil {
		return t.Add(maxThrottle)
	}
	return t
}
