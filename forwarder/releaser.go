package forwarder

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	// releaseGap lies between looks, so that close due times share a commit.
	releaseGap = 10 * time.Millisecond
	// lateCommit is how far behind the clock a look starts. Only a look from the table's
	// start finds an event that was committed longer after its due time than this.
	lateCommit = 250 * time.Millisecond
	// Looks from the start take at most one part in rescanShare of the time.
	rescanShare = 20
	// unusedPoll lies between looks until the first event is scheduled, if the source is not polling.
	unusedPoll = time.Second
	// cheapLook is the most that the reader's peek should spend on one.
	cheapLook = 10 * time.Millisecond
)

// releaser moves scheduled events to the outbox as they fall due. The statement that does
// so keeps them from being early, out of order or also cancelled, wherever it starts. So
// nothing here can do worse than make an event late.
//
// A topic that fills a batch has a burst. It is set aside and released at the pace of its
// sends, so that it delays neither its own ordinary events nor other topics' scheduled ones.
type releaser struct {
	term     *term
	lookSoon wait.Signal
	pace     *pace

	from     store.DuePosition // all before it was released, or waits for a look from the start
	rescanAt time.Time
	burst    store.Release // it has no topics unless there is one

	cheap    atomic.Bool               // whether the last look from the start was
	peekedAt atomic.Pointer[time.Time] // when the reader last saw nothing due soon
}

func newReleaser(t *term, lookSoon wait.Signal) *releaser {
	r := &releaser{term: t, lookSoon: lookSoon, pace: newPace(lookSoon)}
	r.peekedAt.Store(&time.Time{})
	return r
}

// horizon is how far ahead a look goes, which must be past the next look.
func (r *releaser) horizon() time.Duration { return 2 * r.term.cfg.Forwarder.PollInterval }

// peek is the idle reader's, which looks for due events in the same round trip.
func (r *releaser) peek(ctx context.Context) (lastSeq int64, epoch string, err error) {
	if !r.cheap.Load() {
		return r.term.store.Outbox.Peek(ctx, 0, nil)
	}
	var next store.Upcoming
	began := time.Now()
	lastSeq, epoch, err = r.term.store.Outbox.Peek(ctx, r.horizon(), &next)
	if err != nil || next.Wait() < r.horizon() || time.Since(began) > cheapLook {
		r.lookSoon.Send()
	} else {
		r.peekedAt.Store(&began)
	}
	return lastSeq, epoch, err
}

func (r *releaser) run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		began := time.Now()
		pause, err := r.pass(ctx)
		switch {
		case ctx.Err() != nil:
		case err == nil:
			failures = 0
			r.rest(ctx, began, pause)
		case errors.Is(err, store.ErrDeposed), store.Misconfigured(err):
			r.term.end(err)
		default: // ordinary events go on meanwhile
			if failures++; worthLogging(failures) {
				r.term.cfg.Logger.Warn("cannot release scheduled events, and will try again", "attempts", failures, "error", err)
			}
			wait.Sleep(ctx, wait.Backoff(50*time.Millisecond, 2*time.Second, failures))
		}
	}
}

func (r *releaser) rest(ctx context.Context, began time.Time, pause time.Duration) {
	if len(r.burst.Topics) > 0 {
		r.lookSoon.Wait(ctx, min(pause, r.pace.wait()))
		return
	}
	poll, until := r.term.cfg.Forwarder.PollInterval, time.Now().Add(pause)
	wait.Sleep(ctx, releaseGap-time.Since(began))
	for idle := pause >= poll; ctx.Err() == nil; {
		if idle { // the reader's peeks stand in for looks
			until = later(until, r.peekedAt.Load().Add(poll*3/2))
		}
		if !time.Now().Before(until) {
			return
		}
		select {
		case <-r.lookSoon:
			return
		case <-time.After(time.Until(until)):
		case <-ctx.Done():
		}
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// pass releases what is due, and one batch of a burst. It returns the time to the next pass.
func (r *releaser) pass(ctx context.Context) (time.Duration, error) {
	limits, began := r.term.cfg.Forwarder, time.Now()
	from, rescan := r.from, !began.Before(r.rescanAt)
	if rescan {
		from = store.DuePosition{}
	}
	next, err := r.term.store.Scheduled.Next(ctx, from, r.burst.Topics, r.horizon())
	if rescan {
		r.cheap.Store(err == nil && time.Since(began) < cheapLook)
		r.rescanAt = began.Add(rescanShare * time.Since(began))
	}
	if err != nil {
		return 0, err
	}
	pause := min(next.Wait(), limits.PollInterval)
	if !next.InUse && r.term.cfg.Source != config.SourcePolling {
		pause = max(limits.PollInterval, unusedPoll) // these sources spare an idle database its polls
	}
	if pause <= 0 {
		if err := r.releaseDue(ctx, store.DuePosition{Due: next.Due}); err != nil {
			return 0, err
		}
	}
	if r.from = (store.DuePosition{Due: next.Now}); len(r.burst.Topics) == 0 {
		r.from.Due -= lateCommit.Microseconds()
	} else if r.pace.wait() == 0 {
		err = r.releaseBurst(ctx)
	}
	return max(pause, releaseGap), err
}

// releaseDue releases all that is due past a position, but for bursts.
func (r *releaser) releaseDue(ctx context.Context, from store.DuePosition) error {
	for due := (store.Release{After: from}); ; {
		due.Topics = r.burst.Topics
		done, err := r.release(ctx, &due)
		if err != nil || !done.Full {
			return err
		}
		r.setAside(done)
	}
}

// setAside adds the topics that filled a batch to the burst.
func (r *releaser) setAside(done store.Released) {
	if len(r.burst.Topics) == 0 || done.Last.Before(r.burst.After) {
		r.burst.After, r.burst.Only = done.Last, true
	}
	var events int64
	for _, topic := range done.Topics {
		events += topic.Events
	}
	for name, topic := range done.Topics {
		if 4*topic.Events*int64(len(done.Topics)) >= events { // a quarter of the average
			r.burst.Topics = append(slices.Clip(r.burst.Topics), name)
		}
	}
}

func (r *releaser) releaseBurst(ctx context.Context) error {
	done, err := r.release(ctx, &r.burst)
	switch {
	case err != nil:
	case done.Full:
		r.pace.released(done, r.term.report().Paused)
	default:
		// What it passed over, or did not see, is for a look from the start.
		r.burst, r.rescanAt = store.Release{}, time.Time{}
		r.pace.reset()
	}
	return err
}

// release moves one batch, and moves due on past it.
func (r *releaser) release(ctx context.Context, due *store.Release) (store.Released, error) {
	limits := r.term.cfg.Forwarder
	due.MaxRows, due.MaxBytes = max(limits.BatchSize/2, 1), max(limits.BatchBytes/2, 1)
	done, err := r.term.store.Scheduled.Release(ctx, r.term.fence, *due)
	if err != nil {
		return done, err
	}
	if due.After = done.Last; len(due.Held) < maxHeldKeys {
		due.Held = append(due.Held, done.Held...)
	}
	if len(done.Topics) > 0 {
		r.term.nudge.Send()
	}
	return done, nil
}

// maxHeldKeys bounds the list that spares a release from locking events that must stay.
const maxHeldKeys = 100
