// Package flight puts a deadline on a call that may ignore its context, as a plain
// lib/pq pool does on a silent network.
package flight

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Call is a question that callers share: those who ask while it is under way get
// the same answer.
type Call[T any] struct {
	timeout time.Duration
	ask     func(context.Context) (T, error)

	mu      sync.Mutex
	latest  *attempt[T] // nil once it has returned
	running int
}

type attempt[T any] struct {
	began time.Time
	done  chan struct{}
	value T
	err   error
}

// New returns a Call whose callers wait no longer than timeout.
func New[T any](timeout time.Duration, ask func(context.Context) (T, error)) *Call[T] {
	return &Call[T]{timeout: timeout, ask: ask}
}

// Do returns the answer, or an error once the timeout has passed.
func (c *Call[T]) Do(ctx context.Context) (none T, err error) {
	a := c.join()
	timer := time.NewTimer(time.Until(a.began.Add(c.timeout)))
	defer timer.Stop()
	select {
	case <-a.done:
		return a.value, a.err
	case <-timer.C:
		return none, fmt.Errorf("no answer within %s: %w", c.timeout, context.DeadlineExceeded)
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// join returns the attempt under way, or starts one. An attempt that hangs may
// never return, so another follows it; but each one that hangs doubles the gap,
// so that a day of silence leaves some fifteen goroutines.
func (c *Call[T]) join() *attempt[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest != nil && time.Since(c.latest.began) < c.timeout<<(c.running-1) {
		return c.latest
	}
	a := &attempt[T]{began: time.Now(), done: make(chan struct{})}
	c.latest = a
	c.running++
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), c.timeout)
		defer cancel()
		defer close(a.done)
		a.value, a.err = c.ask(ctx)

		c.mu.Lock()
		defer c.mu.Unlock()
		if c.running--; c.latest == a {
			c.latest = nil
		}
	}()
	return a
}
