package forwarder

import (
	"context"
	"sync"

	"github.com/tailrace-go/tailrace/internal/ledger"
	"github.com/tailrace-go/tailrace/internal/text"
)

// openLedger makes what the publisher is given of the term. The function that it
// returns waits for the publisher's background work, which ends with ctx.
func (t *term) openLedger(ctx context.Context) (wait func()) {
	var mu sync.Mutex
	var background sync.WaitGroup
	t.ledger = &ledger.Ledger{
		Store: t.store, Fence: t.fence, InheritedSeq: t.latestMark().Seq, ReportRepeats: t.reportRepeats,
		Go: func(fn func(context.Context)) {
			mu.Lock()
			defer mu.Unlock()
			if ctx.Err() == nil { // a send that was cut short can outlive the term
				background.Go(func() { fn(ctx) })
			}
		},
	}
	if starter, ok := t.publisher.(ledger.Starter); ok {
		starting, _ := ledger.With(ctx, t.ledger)
		starter.StartTerm(starting)
	}
	return func() {
		mu.Lock()
		defer mu.Unlock()
		background.Wait()
	}
}

func (t *term) reportRepeats(cause, reason string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch reason = text.Clip(reason, maxReasonBytes); reason {
	case t.repeats[cause]:
		return
	case "":
		delete(t.repeats, cause)
	default:
		if t.repeats[cause] == "" {
			t.cfg.Logger.Warn("events can reach Kafka twice after a fault", "reason", reason)
		}
		t.repeats[cause] = reason
	}
	t.renewNow.Send()
}
