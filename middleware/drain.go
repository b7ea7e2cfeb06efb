package middleware

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	// drainPoll is how soon work that another process made due is found.
	drainPoll = 500 * time.Millisecond
	// A worker takes this many messages of a key at once, and starts on them for
	// this long. That stays within leeway, so its hold outlasts the last attempt.
	maxRun     = 200
	maxRunTime = 2 * time.Second
)

// suspects lets a process run one message at a time that a process has died
// with, so that the next death is counted against the right one. It is global
// because all handlers of a process die together.
var suspects sync.Mutex

// Drain retries the handler's parked messages as they fall due, and those held
// behind them, in order, until ctx ends. Any number of instances can run it.
//
// dedup is [Inbox.Dedup] or [Inbox.DedupAfter], as on the router, and h is the
// handler. Drain adds [Inbox.Guard]. It returns an error only for what waiting
// cannot mend: a missing migration or right.
func (in *Inbox) Drain(ctx context.Context, dedup message.HandlerMiddleware, h message.HandlerFunc) error {
	ctx, quit := context.WithCancel(ctx)
	work, abandon := wait.Linger(ctx, wait.DrainTime(in.cfg.ShutdownTimeout))
	defer abandon()
	d := &drainer{Inbox: in, stop: ctx, work: work, h: in.Guard(dedup(h)), busy: make(chan struct{}, cmp.Or(max(in.handler.DrainWorkers, 0), 4))}
	defer d.workers.Wait()
	defer quit()
	for failures := 0; ; {
		select {
		case d.busy <- struct{}{}:
		case <-ctx.Done():
			return nil
		}
		idle, err := d.startOne()
		switch {
		case ctx.Err() != nil:
			return nil
		case store.Misconfigured(err):
			return fmt.Errorf("handler %s: %w: migrate schema %s, and grant this role the consumer's rights", in.handler.Name, err, in.cfg.Schema)
		case err != nil:
			failures++
			in.log.Warn("cannot look for parked messages", "error", err)
			wait.Sleep(ctx, wait.Backoff(drainPoll, 5*time.Second, failures))
		default:
			if failures = 0; idle > 0 {
				in.parked.Wait(ctx, min(idle, drainPoll))
			}
		}
	}
}

type drainer struct {
	*Inbox
	stop, work context.Context // work outlasts stop by the time to drain
	h          message.HandlerFunc
	busy       chan struct{} // a token for each worker
	workers    sync.WaitGroup
}

// startOne uses the token just taken for a worker, or gives it back and returns
// how long there will be nothing to do.
func (d *drainer) startOne() (idle time.Duration, err error) {
	var run []*store.Parked
	mayTakeSuspect := suspects.TryLock()
	// Cut off by a stop, a take could leave a message marked as running.
	taking, cancel := wait.Linger(d.stop, d.cfg.ShutdownTimeout/10)
	defer cancel()
	handler, err := d.handlerID(taking)
	if err == nil {
		run, idle, err = d.store.Inbox.TakeParked(taking, handler, store.Take{For: d.cfg.Handler.Timeout + leeway, Suspects: mayTakeSuspect, Most: d.most()})
	}
	suspect := len(run) > 0 && run[0].Crashes > 0
	if mayTakeSuspect && !suspect {
		suspects.Unlock()
	}
	if len(run) == 0 {
		<-d.busy
		return max(idle, 10*time.Millisecond), err // one that is due may be locked
	}
	d.workers.Go(func() {
		d.settle(handler, run[0], d.attempt(handler, run))
		if suspect {
			suspects.Unlock()
		}
		<-d.busy
		d.parked.Send()
	})
	return 0, nil
}

func (d *drainer) most() int {
	if d.handler.DrainBatchSize > 1 {
		return min(d.handler.DrainBatchSize, maxRun)
	}
	return maxRun
}

// attempt works through a key's messages until one is not applied. It returns how
// long the first should wait if its attempt came to nothing.
func (d *drainer) attempt(handler int32, run []*store.Parked) time.Duration {
	if run[0].Resolved {
		return 0
	}
	if run[0].Crashes >= maxCrashes {
		return d.fail(handler, run[0], Permanent(errKillsProcess))
	}
	began := time.Now()
	// A first message that has failed before would most likely spoil a batch.
	if d.handler.DrainBatchSize > 1 && len(run) > 1 && run[0].Attempts == 0 {
		batch := make([]*message.Message, len(run))
		for i, row := range run {
			batch[i] = resume(d.work, row)
		}
		whole := broker.NewBatch(d.work, batch)
		if _, err := d.h(whole); err == nil || blameless(whole, err) {
			return d.later(run[0], err)
		}
		if time.Since(began) > maxRunTime {
			// The hold is too short for another attempt. With one counted, the next
			// take goes singly. Unrecorded, it is only a batch again.
			run[0].Attempts++
			_, _ = d.store.Inbox.RecordFailure(d.work, handler, run[0], store.Next{})
			return 0
		}
	}
	for i, row := range run {
		if i > 0 && (d.stop.Err() != nil || time.Since(began) > maxRunTime) {
			break
		}
		msg := resume(d.work, row)
		_, err := d.h(msg)
		switch {
		case err == nil:
			continue
		case errors.Is(err, errOvertaken):
			return 0
		case blameless(msg, err):
			return d.later(row, err)
		}
		return d.fail(handler, row, err)
	}
	// The first message is still parked only if dedup was some other middleware.
	return d.cfg.Handler.Retry.MaxDelay
}

// later returns the pause after an attempt that is not counted.
func (d *drainer) later(row *store.Parked, err error) time.Duration {
	if err == nil || d.stop.Err() != nil {
		return 0
	}
	d.log.Warn("cannot retry a parked message yet", "message", row.ID, "error", err)
	return drainPoll
}

func (d *drainer) fail(handler int32, row *store.Parked, cause error) time.Duration {
	row.Attempts, row.Errors = row.Attempts+1, row.Errors.With(cause)
	next := d.next(row, cause)
	// If the database cannot take the error it is the likely cause of it, and the
	// attempt does not count.
	if recorded, err := d.store.Inbox.RecordFailure(d.work, handler, row, next); err != nil {
		d.log.Warn("cannot record a failed attempt, so it will be made again", "message", row.ID, "error", err)
	} else if recorded {
		d.announce(row, next)
	}
	return drainPoll
}

// settle insists, because a message left marked as running counts as a crash.
func (d *drainer) settle(handler int32, first *store.Parked, delay time.Duration) {
	ctx, cancel := wait.Linger(d.work, d.cfg.ShutdownTimeout/10)
	defer cancel()
	for {
		err := d.store.Inbox.Settle(ctx, handler, first, delay)
		if err == nil {
			return
		}
		d.log.Warn("cannot end the work on a parked message", "message", first.ID, "error", err)
		if store.Misconfigured(err) || !wait.Sleep(d.stop, drainPoll) {
			return
		}
	}
}
