package consume

import (
	"sync/atomic"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
)

// A slow transaction can commit a due row behind the cursor. So the poll often looks
// back a little, and now and then sweeps from the start.
const (
	lookBackInterval = 5 * time.Second
	lookBackSeconds  = 60
	sweepInterval    = time.Minute
)

// dueCursor is where a handler's search for due rows starts. While an old snapshot is
// open, a search from the start reads pages for every message that was parked since.
// It can only delay a row: the order of a key does not depend on it.
type dueCursor struct {
	position atomic.Int64

	// Only the poll uses these.
	era                     store.Era
	nextLookBack, nextSweep time.Time
}

func (c *dueCursor) from() store.DueFrom { return store.DueFrom(c.position.Load()) }

// pollFrom returns where a poll starts. It moves the cursor back when that is due, so
// that the next poll makes up for one that fails.
func (c *dueCursor) pollFrom(now time.Time) store.DueFrom {
	switch {
	case !now.Before(c.nextSweep):
		c.position.Store(0)
		c.nextSweep, c.nextLookBack = now.Add(sweepInterval), now.Add(lookBackInterval)
	case !now.Before(c.nextLookBack):
		c.position.Store(max(c.position.Load()-lookBackSeconds, 0))
		c.nextLookBack = now.Add(lookBackInterval)
	}
	return c.from()
}

// advance moves the cursor up to the first row that a poll found.
func (c *dueCursor) advance(due store.Due) {
	if due.Era != c.era { // a failover or a restore can bring old rows back
		c.era, due.From = due.Era, 0
	}
	c.position.Store(int64(due.From))
}
