package consume

import (
	"container/heap"
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
)

// Failing calls look the same whether the provider is down or a run of messages is
// bad. Only a message from beyond the run can tell. So while calls fail, the scheduler
// prefers a partition's newest keys to its oldest, and they are the breaker's probes.

const (
	// offerGap is how long one candidate has to become the probe before the next is offered.
	offerGap = 50 * time.Millisecond
	// lookAheadAfter is the failures in a row, of a partition's oldest messages, after
	// which only one job in oldestEvery is the oldest.
	lookAheadAfter, oldestEvery = 3, 10
	// maxSpilled is the messages that one outage moves to the inbox in bulk.
	maxSpilled, spillStep = 3000, 250
)

// spillAfterProbe is how many messages leave a full partition for the inbox after a
// failed probe, so that it reads on. A run of bad messages can be longer than the
// read-ahead. The rest of an outage's backlog stays in the broker.
func spillAfterProbe(spilled int) int {
	if spilled < maxSpilled {
		return spillStep
	}
	return 1
}

// pick returns p's next job, or nil if the breaker holds its messages back.
func (s *Scheduler) pick(p *Partition, b *breaker) *Job {
	if b == nil || p == s.parked {
		return newJob(p, p.take(s.batchSizeOf(p.ready[0])))
	}
	if !b.isOpen() {
		if p.picks++; p.oldestFailures >= lookAheadAfter && p.picks%oldestEvery != 0 {
			return p.takeAt(p.newest())
		}
		return p.takeAt(0)
	}
	if i := p.oldestWhere(makesNoCall); i >= 0 {
		return p.takeAt(i)
	}
	if p.isFull() && p.ready[0].ID != "" {
		if job := b.takeSpill(p); job != nil {
			return job
		}
	}
	switch offered, probes := b.offerLive(); {
	case !offered:
		return nil
	case probes%2 == 0:
		return p.takeAt(p.newest())
	default: // the newest may be the bad one
		return p.takeAt(rand.IntN(len(p.ready)))
	}
}

func makesNoCall(m *Message) bool { return m.route == nil || !m.route.Outside }

// takeAt makes a job of one ready message.
func (p *Partition) takeAt(i int) *Job {
	m := heap.Remove(&p.ready, i).(*Message)
	m.inJob = true
	job := newJob(p, []*Message{m})
	job.isOldest = i == 0
	return job
}

func (p *Partition) newest() int {
	return slices.MaxFunc(p.ready, func(a, b *Message) int { return int(a.arrival) - int(b.arrival) }).readyAt - 1
}

func (p *Partition) oldestWhere(fits func(*Message) bool) int {
	oldest := -1
	for i, m := range p.ready {
		if fits(m) && (oldest < 0 || p.ready.Less(i, oldest)) {
			oldest = i
		}
	}
	return oldest
}

// noteResult counts the failures in a row of p's oldest messages.
func (p *Partition) noteResult(job *Job, finished bool) {
	switch {
	case !job.isOldest:
	case job.first().callFailed.Load():
		p.oldestFailures++
	case finished:
		p.oldestFailures = 0
	}
}

// Live and parked messages take turns at being offered first, since either may be all bad.
func (b *breaker) headStart(parked bool) time.Duration {
	if parkedFirst := b.probes%8 == 7; parked == parkedFirst {
		return 0
	}
	return pollInterval + offerGap
}

// offerLive reports whether a live message should be offered as the probe now.
func (b *breaker) offerLive() (offered bool, probes int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if now.Sub(b.probeAt) < b.headStart(false) || b.offeredAt.After(b.probeAt) && now.Sub(b.offeredAt) < offerGap {
		return false, 0
	}
	b.offeredAt = now
	return true, b.probes
}

// limitParked returns how many of the keys that the parked source wants it may take.
// A second candidate for a probe would be put off, and lose its place in the inbox's order.
func (b *breaker) limitParked(wanted int, hasTaken bool) int {
	if b == nil {
		return wanted
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case !b.open:
		return wanted
	case !hasTaken && time.Since(b.probeAt) >= b.headStart(true):
		return min(wanted, 1)
	}
	return 0
}

// takeSpill returns the job that moves p's oldest messages to the inbox, or nil. A source
// that hands over one message at a time needs many such jobs for one step.
func (b *breaker) takeSpill(p *Partition) *Job {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.spill == 0 {
		return nil
	}
	job := newJob(p, p.take(b.spill))
	job.spills, b.spill, b.spilled = true, b.spill-len(job.Messages), b.spilled+len(job.Messages)
	return job
}

// parkSpilled parks messages that have not been tried. Where they come singly, the newest leave
// the partition too. So each is due before the last, and the inbox offers it as the probe.
func (b *breaker) parkSpilled(ctx context.Context, messages []*Message) error {
	b.mu.Lock()
	early := 2 * time.Since(b.streakSince)
	b.mu.Unlock()
	return b.handler.parkHeld(ctx, messages, func(ctx context.Context, rows ...*store.Parking) error {
		if len(messages) == 1 { // two of one key must not both be due
			rows[0].Delay = -early
		}
		return b.handler.parks.do(ctx, rows...)
	})
}
