package forwarder

import (
	"context"
	"errors"
	"time"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// Watcher hears of commits to the outbox, so that an idle one need not be
// polled. Package cdc provides it. A watcher only wakes the reader, so no fault
// of its own can lose an event or change an order.
type Watcher interface {
	// Watch calls started once it will hear of every later commit, and then
	// committed after each. It returns when ctx ends or it can watch no more,
	// and is then called again after a pause. Neither function blocks, and both
	// may be called from any goroutine until Watch returns.
	Watch(ctx context.Context, started, committed func()) error
}

// WithWatcher gives the forwarder the watcher to use when its source is cdc.
func WithWatcher(w Watcher) Option { return func(o *options) { o.watcher = w } }

// steadyWatch is how long a watch must last for its end to count as a first
// failure. A stream that breaks as soon as it starts makes a slot each time.
const steadyWatch = 10 * time.Second

// watch keeps the watcher going. The reader polls whenever it is not.
func (r *reader) watch(ctx context.Context) {
	if r.term.cfg.Source != config.SourceCDC {
		return
	}
	r.term.reportTrouble("the stream is starting")
	for failures := 0; ctx.Err() == nil; {
		began := time.Now()
		err := r.term.opts.watcher.Watch(ctx, func() {
			r.watching.Store(true)
			r.term.reportTrouble("")
			r.term.cfg.Logger.Info("hearing of commits from the database's log")
			r.term.nudge.Send() // for what was committed before the stream began
		}, r.term.nudge.Send)
		if r.watching.Swap(false) && time.Since(began) > steadyWatch {
			failures = 0
		}
		r.term.nudge.Send()
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			err = errors.New("the stream ended")
		}
		r.term.reportTrouble(err.Error())
		if failures++; worthLogging(failures) {
			r.term.cfg.Logger.Warn("cannot read the database's log; polling until it is back", "attempts", failures, "error", err)
		}
		wait.Sleep(ctx, wait.Backoff(100*time.Millisecond, 10*time.Second, failures))
	}
}
