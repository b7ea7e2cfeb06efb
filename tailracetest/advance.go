package tailracetest

import (
	"context"
	"fmt"
	"time"

	"github.com/tailrace-go/tailrace/app"
)

// maxDueTimes is how many one call of Advance goes through.
const maxDueTimes = 1000

// Advance lets d pass for scheduled events, and for nothing else. It stops at each due
// time, in order, and does what [Env.RunUntilQuiet] does. So a handler that schedules an
// event meanwhile counts from its own event's time, and a chain of timers fires in one call.
//
// Without Advance no time passes for them, however long the test takes. time.Now does not
// move, so an event with At waits for as long as its time was away when it was published.
func (e *Env) Advance(d time.Duration) {
	e.t.Helper()
	if d < 0 {
		e.must(fmt.Errorf("time cannot go back: Advance was given %s", d))
	}
	e.RunUntilQuiet()
	for stops := 0; ; stops++ {
		step, due := e.advanceToNext(d)
		if !due {
			return
		}
		if stops == maxDueTimes {
			e.must(fmt.Errorf("events have fallen due %d times, and %s is still to pass: advance by less, if no timer repeats by mistake", stops, d))
		}
		d = max(d-step, 0)
		e.RunUntilQuiet()
	}
}

func (e *Env) advanceToNext(limit time.Duration) (step time.Duration, due bool) {
	e.t.Helper()
	ctx, cancel := e.begin()
	defer cancel()
	step, due, err := e.store.Scheduled.Advance(ctx, limit)
	e.must(err)
	return step, due
}

// releaseDue moves the scheduled events whose wait is over to the outbox, and reports
// whether there were any.
func (e *Env) releaseDue(ctx context.Context) bool {
	e.t.Helper()
	released, err := e.store.Scheduled.ReleaseAdvanced(ctx)
	e.must(err)
	if released > 0 { // publishing nothing wakes the forwarder
		e.must(e.App.InTx(ctx, func(tx *app.Tx) error { return tx.Publish(ctx) }))
	}
	return released > 0
}

// ReleasesScheduledEvents tells the forwarder not to, since it would go by the real clock.
func (*memoryBroker) ReleasesScheduledEvents() {}
