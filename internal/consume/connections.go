package consume

import (
	"cmp"
	"context"
	"slices"
	"sync"
)

// unlimitedPool is the size that a pool with no limit is budgeted as. Without a
// budget, a backlog would take every connection that the server allows.
const unlimitedPool = 32

// connections is the part of the pool that handlers may take.
//
// Whoever is busy can have three quarters of the pool, however many are idle. An
// eighth more is only for those that have no connection, so that a stuck handler
// stops no other. The rest, and always one, stays for the forwarder and the service.
type connections struct {
	poolSize func() int

	mu      sync.Mutex
	used    int
	waiting []*share // those with waiters, the longest unserved first
}

// share is the connections of one kind of work of one handler.
type share struct {
	all     *connections
	used    int
	waiters []chan struct{}
}

func (c *connections) newShare() *share { return &share{all: c} }

// limitFor is how many connections may be in use when s takes one.
func (c *connections) limitFor(s *share) int {
	pool := cmp.Or(c.poolSize(), unlimitedPool)
	most := max(pool*7/8, 1)
	if s.used == 0 {
		return most
	}
	return min(pool*3/4, most-1)
}

func (s *share) acquire(ctx context.Context) error {
	c, granted := s.all, make(chan struct{})
	c.mu.Lock()
	if s.waiters = append(s.waiters, granted); len(s.waiters) == 1 {
		c.waiting = append(c.waiting, s)
	}
	c.grant()
	c.mu.Unlock()
	select {
	case <-granted:
		return nil
	case <-ctx.Done():
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	if isClosed(granted) {
		return nil
	}
	if s.waiters = slices.DeleteFunc(s.waiters, func(w chan struct{}) bool { return w == granted }); len(s.waiters) == 0 {
		c.waiting = slices.DeleteFunc(c.waiting, func(other *share) bool { return other == s })
	}
	return ctx.Err()
}

func (s *share) release() {
	c := s.all
	c.mu.Lock()
	defer c.mu.Unlock()
	s.used, c.used = s.used-1, c.used-1
	c.grant()
}

// grant serves the shares that hold the fewest first, so busy ones end up equal.
func (c *connections) grant() {
	for len(c.waiting) > 0 {
		s := slices.MinFunc(c.waiting, func(a, b *share) int { return a.used - b.used })
		if c.used >= c.limitFor(s) {
			return
		}
		s.used, c.used = s.used+1, c.used+1
		close(s.waiters[0])
		c.waiting = slices.DeleteFunc(c.waiting, func(other *share) bool { return other == s })
		if s.waiters = s.waiters[1:]; len(s.waiters) > 0 {
			c.waiting = append(c.waiting, s)
		}
	}
}
