package forwarder

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/ledger"
	"github.com/tailrace-go/tailrace/internal/spans"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// maxReasonBytes bounds each error's text in the lease's report.
const maxReasonBytes = 1024

var (
	errLeaseRanOut = errors.New("the lease ran out before it could be renewed")
	// errStartOver ends a term so that the next reads the outbox from its start.
	errStartOver = errors.New("events may have appeared behind the reader")
	// errStandAside ends a term so that a standby that can send gets the lease.
	errStandAside = errors.New("this forwarder has no broker and no connector")
)

// term is one unbroken hold on the lease. All that a forwarder knows of the
// outbox belongs to a term, so any doubt is resolved by ending it.
//
// Invariant: a send starts only while the lease is known to hold, and every write
// carries the fence. So a deposed forwarder can at most repeat its last batches, and
// Kafka refuses even those.
type term struct {
	cfg       *config.Config
	opts      options
	store     *store.Store
	publisher broker.Publisher
	spans     spans.Tracer
	nudge     wait.Signal
	grace     time.Duration

	fence    int64
	end      context.CancelCauseFunc
	renewNow wait.Signal
	ledger   *ledger.Ledger
	releaser *releaser

	mu      sync.Mutex
	until   time.Time // by our clock, counted from before the lease was asked for
	mark    store.Mark
	trouble string            // why the watcher is not working
	paused  map[string]string // the reason, by topic
	repeats map[string]string // why events can be sent twice, by cause
}

// serveTerm takes the lease and forwards until ctx ends or something goes wrong.
func (f *Forwarder) serveTerm(ctx context.Context, holder string, relay *relay) error {
	t := &term{
		cfg: &f.cfg, opts: f.opts, store: f.store, publisher: f.publisher, spans: f.spans, nudge: f.nudge, grace: f.grace(),
		renewNow: wait.NewSignal(), repeats: map[string]string{},
	}
	ttl := f.cfg.Forwarder.LeaseTTL
	t.until = time.Now().Add(ttl)
	var err error
	// An answer that a stop cut off could leave the lease taken and unused.
	asking, cancel := wait.Linger(ctx, f.grace())
	t.fence, t.mark, err = f.store.Lease.Acquire(asking, holder, ttl, t.report())
	cancel()
	if err != nil {
		return err
	}
	f.cfg.Logger.Info("this forwarder is active", "fence", t.fence, "source", f.cfg.Source)

	ctx, t.end = context.WithCancelCause(ctx)
	var helpers sync.WaitGroup
	helpers.Go(func() { t.keepLease(ctx) })
	if t.releaser = newReleaser(t, f.lookSoon); !f.opts.manualTime {
		helpers.Go(func() { t.releaser.run(ctx) })
	}
	if f.cfg.Source == config.SourceDebezium {
		t.serveDebezium(ctx, relay)
	} else {
		t.forward(ctx, relay)
	}
	helpers.Wait()

	err = context.Cause(ctx)
	if errors.Is(err, store.ErrDeposed) {
		f.cfg.Logger.Warn("another forwarder has taken over", "fence", t.fence)
	}
	releasing, cancel := context.WithTimeout(context.WithoutCancel(ctx), f.grace())
	defer cancel()
	if err := f.store.Lease.Release(releasing, t.fence); err != nil {
		f.cfg.Logger.Debug("the lease is left to run out", "error", err)
	}
	return err
}

func (t *term) keepLease(ctx context.Context) {
	ttl := t.cfg.Forwarder.LeaseTTL
	for pause := ttl / 3; t.renewNow.Wait(ctx, pause); {
		err := t.renew(ctx)
		switch {
		case err == nil:
			pause = ttl / 3
		case errors.Is(err, store.ErrDeposed):
			t.end(err)
		case !t.holds():
			t.end(errors.Join(errLeaseRanOut, err))
		default:
			pause = ttl / 20
		}
		wait.Sleep(ctx, 20*time.Millisecond) // bounds the rate of renewNow
	}
}

func (t *term) renew(ctx context.Context) error {
	ttl, asked := t.cfg.Forwarder.LeaseTTL, time.Now()
	ctx, cancel := context.WithTimeout(ctx, ttl)
	defer cancel()
	mark, err := t.store.Lease.Renew(ctx, t.fence, ttl, t.report())
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if mark.Seq != t.mark.Seq || mark.Rewinds != t.mark.Rewinds {
		t.nudge.Send() // wake the reader: CDC does not report replays, and may be broken
	}
	t.until, t.mark = asked.Add(ttl), mark
	return nil
}

func (t *term) holds() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return time.Now().Before(t.until)
}

func (t *term) latestMark() store.Mark {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.mark
}

func (t *term) report() store.LeaseReport {
	t.mu.Lock()
	defer t.mu.Unlock()
	return store.LeaseReport{Source: string(t.cfg.Source), SourceTrouble: t.trouble, Paused: t.paused, Repeats: slices.Sorted(maps.Values(t.repeats))}
}

// reportTrouble tells operators why the source is not working; "" says that it is.
func (t *term) reportTrouble(trouble string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if trouble = text.Clip(trouble, maxReasonBytes); trouble != t.trouble {
		t.trouble = trouble
		t.renewNow.Send()
	}
}

// reportPaused tells operators which topics are paused. It keeps the map.
func (t *term) reportPaused(reasons map[string]string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(reasons) != len(t.paused) {
		t.renewNow.Send()
	}
	t.paused = reasons
}

// forward runs the stages, which overlap, and stops them from the front:
//
//	reader ─▶ a queue and a sender for each topic ─▶ mover
func (t *term) forward(ctx context.Context, relay *relay) {
	sending, stopSending := wait.Linger(ctx, t.grace)
	defer stopSending()
	moving, stopMoving := wait.Linger(sending, t.grace)
	defer stopMoving()

	t.extendHistory(ctx)
	defer t.openLedger(ctx)()
	r := newReader(t)
	r.mover = newMover(t, r.room)
	r.senders = newSenders(sending, t, relay, r.mover)

	var stages sync.WaitGroup
	stages.Go(func() { r.mover.run(moving) })
	stages.Go(func() { r.watch(ctx) })
	stages.Go(func() { r.sweep(ctx) })
	stages.Go(func() { t.finishAdoptions(ctx) })
	t.end(r.run(ctx))
	r.senders.finish()
	r.mover.finish()
	stages.Wait()
}

// worthLogging picks, ever more rarely, among the failures in a row.
func worthLogging(failures int) bool { return failures&(failures-1) == 0 }

// extendHistory may fail without harm: partitions are made a week ahead. When
// one is missing, the move fails and the next term tries again.
func (t *term) extendHistory(ctx context.Context) {
	if _, err := t.store.History.Extend(ctx); err != nil && ctx.Err() == nil {
		t.cfg.Logger.Warn("cannot make the coming partitions of history", "error", err)
	}
}
