package consume

import (
	"context"
	"slices"
	"sync"

	"github.com/tailrace-go/tailrace/internal/store"
)

const (
	// maxWriters is the transactions of one combiner that run at once.
	maxWriters = 3
	// maxCombined is the items after which a transaction takes no more.
	maxCombined = 250
)

// combiner lets the jobs that wait for the same statement share one transaction.
// Nothing waits for company: a caller writes what has gathered by the time it has a
// connection. So a thousand calls in flight take a few connections, not the pool.
type combiner[T any] struct {
	handler *Handler
	write   func(ctx context.Context, handler int32, items []T) error
	writers chan struct{}

	mu      sync.Mutex
	waiting []*request[T]
}

type request[T any] struct {
	items  []T
	result chan error
}

func newCombiner[T any](h *Handler, write func(context.Context, int32, []T) error) *combiner[T] {
	return &combiner[T]{handler: h, write: write, writers: make(chan struct{}, maxWriters)}
}

// do returns when items are written. After an error they may still be in use.
func (c *combiner[T]) do(ctx context.Context, items ...T) error {
	r := &request[T]{items, make(chan error, 1)}
	c.mu.Lock()
	c.waiting = append(c.waiting, r)
	c.mu.Unlock()
	for writers := c.writers; ; {
		select {
		case err := <-r.result:
			return err
		case writers <- struct{}{}:
			c.writeFor(ctx, r)
			<-writers
			writers = nil // r is written, or another writer has it
		case <-ctx.Done():
			c.mu.Lock()
			defer c.mu.Unlock()
			c.waiting = slices.DeleteFunc(c.waiting, func(other *request[T]) bool { return other == r })
			return ctx.Err()
		}
	}
}

// writeFor writes the oldest requests until own is no longer waiting.
func (c *combiner[T]) writeFor(ctx context.Context, own *request[T]) {
	for c.isWaiting(own) && ctx.Err() == nil && c.handler.bookkeeping.acquire(ctx) == nil {
		requests, items := c.take()
		if len(requests) > 0 {
			c.writeAll(ctx, requests, items)
		}
		c.handler.bookkeeping.release()
	}
}

func (c *combiner[T]) writeAll(ctx context.Context, requests []*request[T], items []T) {
	handler := c.handler.id.Load()
	err := c.write(ctx, handler, items)
	for _, r := range requests {
		if len(requests) > 1 && store.SQLState(err) != "" && ctx.Err() == nil {
			// The server refused it, perhaps for one item, which must not fail the others.
			r.result <- c.write(ctx, handler, r.items)
		} else {
			r.result <- err
		}
	}
}

func (c *combiner[T]) isWaiting(r *request[T]) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(c.waiting, r)
}

func (c *combiner[T]) take() (requests []*request[T], items []T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.waiting {
		if len(items) >= maxCombined {
			break
		}
		requests, items = append(requests, r), append(items, r.items...)
	}
	c.waiting = slices.Delete(c.waiting, 0, len(requests))
	return requests, items
}
