package consume

import (
	"context"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// reserveAhead is how much of the rate an instance reserves at once. It is short, so
// that instances take turns and a pause or a stop wastes little.
const reserveAhead = 100 * time.Millisecond

// reserveWithin is how near a start must be to be reserved.
const reserveWithin = time.Second

// Rate is a limit on the messages that all instances of a handler start.
type Rate struct {
	Count int
	Per   time.Duration
}

// rateGate spaces starts evenly, by reserving them in the database. With no bursts,
// the limit holds in every window, however the provider cuts its own.
type rateGate struct {
	handler *Handler
	// margin is added to each window, since calls do not all take as long to arrive.
	margin, spacing time.Duration
	waiting         atomic.Int64 // messages

	turn     chan struct{} // guards the rest; it serves its waiters in order
	next     time.Time
	reserved int
}

func newRateGate(h *Handler) *rateGate {
	rate := h.spec.Rate
	margin := min(rate.Per/25, time.Second)
	return &rateGate{handler: h, margin: margin, spacing: max((rate.Per+margin)/time.Duration(rate.Count), 1), turn: make(chan struct{}, 1)}
}

func (g *rateGate) Acquire(ctx context.Context, job *Job) (func(error), error) {
	g.waiting.Add(int64(len(job.Messages)))
	defer g.waiting.Add(-int64(len(job.Messages)))
	for began := time.Now(); ; {
		start, err := g.nextStart(ctx, len(job.Messages))
		if err != nil {
			return nil, err
		}
		if !wait.Sleep(ctx, time.Until(start)) {
			return nil, ctx.Err()
		}
		if !g.isMissed(start) {
			g.handler.observe(RateLimited, len(job.Messages), time.Since(began))
			return noRelease, nil
		}
	}
}

// isMissed is true of a start so long ago that it would crowd the ones after it, as
// when the process was frozen.
func (g *rateGate) isMissed(start time.Time) bool {
	return time.Since(start) > max(g.margin/2, 5*time.Millisecond)
}

// nextStart takes n starts, and returns the time of the last. It returns a little
// ahead of that, so that the next reservation is made in time.
func (g *rateGate) nextStart(ctx context.Context, n int) (start time.Time, err error) {
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return start, ctx.Err()
	}
	for n > 0 {
		if g.reserved == 0 {
			if err := g.reserve(ctx, max(n, min(int(g.waiting.Load()), int(reserveAhead/g.spacing)))); err != nil {
				return start, err
			}
		}
		if start, g.next, g.reserved = g.next, g.next.Add(g.spacing), g.reserved-1; !g.isMissed(start) {
			n--
		}
	}
	if !wait.Sleep(ctx, time.Until(start)-reserveAhead/2) {
		return start, ctx.Err()
	}
	return start, nil
}

// reserve waits until starts are near enough to be reserved, and does so.
func (g *rateGate) reserve(ctx context.Context, starts int) error {
	h := g.handler
	longest := max(time.Duration(h.spec.BatchSize)*g.spacing, reserveAhead) + reserveWithin
	for {
		if err := h.bookkeeping.acquire(ctx); err != nil {
			return err
		}
		in, made, err := h.store.Controls.Reserve(ctx, h.controlID(), store.Reservation{
			Stretch: time.Duration(starts) * g.spacing, Within: reserveWithin, Longest: longest,
		})
		h.bookkeeping.release()
		if err != nil {
			return err
		}
		if made {
			g.next, g.reserved = time.Now().Add(in), starts
			return nil
		}
		if !wait.Sleep(ctx, in-reserveWithin/2-rand.N(reserveWithin/2)) { // so that no instance is always first
			return ctx.Err()
		}
	}
}
