package consume

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tailrace-go/tailrace/internal/schemas"
)

const (
	// maxPauseAge is how old the knowledge of a pause may be when a job starts. The poll
	// keeps it younger, except on a router with no Drain.
	maxPauseAge = 900 * time.Millisecond
	// The bounds of a pause that an error asks for.
	minThrottle, maxThrottle = 10 * time.Millisecond, 24 * time.Hour
)

// PauseHandler marks err so that all of its handler pauses for d.
func PauseHandler(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &pauseError{err, min(max(d, minThrottle), maxThrottle)}
}

type pauseError struct {
	error
	pause time.Duration
}

func (e *pauseError) Unwrap() error { return e.error }

func requestedPause(err error) (time.Duration, bool) {
	if requested, ok := errors.AsType[*pauseError](err); ok && !errors.Is(err, ErrPermanent) {
		return requested.pause, true
	}
	if outage, ok := errors.AsType[*schemas.Unavailable](err); ok && !errors.Is(err, ErrPermanent) {
		return outage.Pause, true
	}
	return 0, false
}

// pauseGate holds jobs back while an operator, or the handler's own error, has paused it.
type pauseGate struct {
	handler *Handler
	changed broadcast
	reading sync.Mutex
	waiting atomic.Int64 // jobs
	outage  outage       // what holds records back before they are jobs

	mu     sync.Mutex
	until  time.Time // as the database has it
	readAt time.Time
	// This process's own request counts until a read that began after it was stored.
	ownUntil  time.Time
	ownStored time.Time
}

func (g *pauseGate) Acquire(ctx context.Context, job *Job) (func(error), error) {
	for {
		changed := g.changed.next()
		if err := g.refresh(ctx); err != nil {
			return nil, err
		}
		left := g.left()
		if left <= 0 {
			return noRelease, nil
		}
		if job.first().hold != nil { // it waits in the inbox, where an operator can reach it
			for _, m := range job.Messages {
				m.hold.end()
			}
			return nil, errOvertaken
		}
		g.waiting.Add(1)
		select {
		case <-changed.Done():
		case <-time.After(min(left, maxPauseAge)):
		case <-ctx.Done():
		}
		if g.waiting.Add(-1); ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}

// left returns how long the handler stays paused.
func (g *pauseGate) left() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	return max(time.Until(g.until), time.Until(g.ownUntil))
}

// refresh reads the pause unless it is known as of a moment ago.
func (g *pauseGate) refresh(ctx context.Context) error {
	asked := time.Now()
	isFresh := func() bool {
		g.mu.Lock()
		defer g.mu.Unlock()
		return asked.Sub(g.readAt) < maxPauseAge
	}
	if isFresh() {
		return nil
	}
	g.reading.Lock()
	defer g.reading.Unlock()
	if isFresh() {
		return nil
	}
	return g.read(ctx)
}

func (g *pauseGate) read(ctx context.Context) error {
	h := g.handler
	if err := h.identify(ctx); err != nil {
		return err
	}
	began := time.Now()
	pauses, err := h.store.Controls.Pauses(ctx, []int32{h.controlID()})
	if err == nil {
		g.update(began, pauses[h.controlID()])
	}
	return err
}

// update takes the result of a read that began at readAt.
func (g *pauseGate) update(readAt time.Time, left time.Duration) {
	g.change(func() {
		if readAt.Before(g.readAt) {
			return
		}
		if g.until, g.readAt = (time.Time{}), readAt; left > 0 {
			g.until = time.Now().Add(left)
		}
		if !g.ownStored.IsZero() && readAt.After(g.ownStored) {
			g.ownUntil = time.Time{}
		}
	})
}

// throttle pauses this instance at once, and the others through the database.
func (g *pauseGate) throttle(ctx context.Context, d time.Duration, cause error) {
	h, until := g.handler, time.Now().Add(d)
	if h.observe(Throttled, 1, 0); d == 0 {
		return
	}
	g.change(func() {
		if g.ownStored = (time.Time{}); until.After(g.ownUntil) {
			g.ownUntil = until
		}
	})
	if err := h.throttles.do(ctx, pauseError{cause, d}); err != nil {
		h.log.Warn("cannot pause the handler's other instances", "error", err)
		return
	}
	g.change(func() { g.ownStored = time.Now() })
}

// storeThrottle stores the longest of the pauses that jobs have asked for together.
func (h *Handler) storeThrottle(ctx context.Context, _ int32, requests []pauseError) error {
	longest := requests[0]
	for _, r := range requests {
		if r.pause > longest.pause {
			longest = r
		}
	}
	return h.store.Controls.Throttle(ctx, h.controlID(), longest.pause, longest.error)
}

func (g *pauseGate) change(fn func()) {
	wasPaused := g.left() > 0
	g.mu.Lock()
	fn()
	g.mu.Unlock()
	switch h, isPaused := g.handler, g.left() > 0; {
	case isPaused && !wasPaused:
		h.log.Info("the handler is paused")
		h.recall.send()
	case wasPaused && !isPaused:
		h.log.Info("the handler is resumed")
		g.changed.send()
		h.due.Send()
	}
}
