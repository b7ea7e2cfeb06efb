package forwarder

import (
	"context"
	"time"

	"github.com/tailrace-go/tailrace/internal/wait"
)

// sweepable is the part of the outbox in which nothing should be waiting.
type sweepable struct {
	below  int64
	except []string
	at     time.Time
}

func (r *reader) noteSweepable() {
	if last := r.swept.Load(); last != nil && time.Since(last.at) < time.Second {
		return
	}
	below := r.lanes.main.holes.floor()
	for seq := range r.inFlight.events {
		below = min(below, seq)
	}
	r.swept.Store(&sweepable{below, r.notInMainLane(), time.Now()})
}

// sweep is the safety net, for rows that come back behind the reader: by hand, or
// when a server that commits without waiting for its disk crashes. It reads the
// table from the start, which can be slow, so it runs beside the reader.
func (r *reader) sweep(ctx context.Context) {
	for wait.Sleep(ctx, r.term.opts.sweepEvery) {
		r.term.extendHistory(ctx)
		part := r.swept.Load()
		if part == nil {
			continue
		}
		stray, err := r.term.store.Outbox.AnySendableBelow(ctx, part.below, part.except)
		if err != nil && ctx.Err() == nil {
			r.term.cfg.Logger.Warn("the sweep of the outbox failed", "error", err)
		}
		if stray {
			r.term.cfg.Logger.Warn("found an unsent event behind the reader; reading the outbox from its start")
			r.term.end(errStartOver)
		}
	}
}
