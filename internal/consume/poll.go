package consume

import (
	"context"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	// pollInterval is how soon a change by another process is found.
	pollInterval = 500 * time.Millisecond
	minPollGap   = 10 * time.Millisecond
)

// keepPolling asks the database about all of the process's handlers at once, until
// stop ends. It returns an error only for what waiting cannot fix.
func (c *Consumer) keepPolling(stop context.Context) error {
	defer c.lastBeat(stop)
	for failures := 0; ; {
		next, err := c.pollOnce(stop)
		switch {
		case stop.Err() != nil:
			return nil
		case store.Misconfigured(err):
			return err
		case err != nil:
			failures++
			c.cfg.Logger.Warn("cannot look for parked messages", "error", err)
			wait.Sleep(stop, wait.Backoff(pollInterval, 2*time.Second, failures))
		default:
			failures = 0
			wait.Sleep(stop, minPollGap)
			c.poll.Wait(stop, next-minPollGap)
		}
	}
}

// pollOnce reads the pauses, wakes the handlers that have parked rows due, saves
// positions and the heartbeat, and returns when to look again.
func (c *Consumer) pollOnce(ctx context.Context) (next time.Duration, err error) {
	ids, ownIDs := make([]int32, len(c.handlers)), make([]int32, len(c.handlers))
	from := make([]store.DueFrom, len(c.handlers))
	for i, h := range c.handlers {
		if err := h.identify(ctx); err != nil {
			return 0, err
		}
		ids[i], ownIDs[i], from[i] = h.id.Load(), h.controlID(), h.cursor.pollFrom(time.Now())
	}
	began := time.Now()
	pauses, err := c.store.Controls.Pauses(ctx, ownIDs)
	if err != nil {
		return 0, err
	}
	ledgers := c.ledgers.list()
	due, err := c.store.Inbox.NextDue(ctx, ids, from)
	if err != nil {
		return 0, err
	}
	next = pollInterval
	for _, h := range c.handlers {
		h.pause.update(began, pauses[h.controlID()])
		rows := due[h.id.Load()]
		h.cursor.advance(rows)
		if h.noteAwaited(rows.Awaited); rows.In <= 0 {
			h.due.Send()
		} else {
			next = min(next, rows.In)
		}
	}
	if err := c.tendLedgers(ctx, ledgers, due); err != nil {
		return 0, err
	}
	return next, c.beat(ctx)
}
