package forwarder

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	// readAhead is how many batches' worth can be between the read and the move.
	readAhead = 4
	// minPause lies between reads that are not full, so that a stream of small
	// commits is taken in batches.
	minPause = 2 * time.Millisecond
	// A read asks for firstRows while the size of the events is unknown, and for
	// fewRows when they are small and the outbox is idle.
	firstRows, fewRows = 16, 128
	// maxActiveHoles holes in one read make it worth asking for a new mark.
	maxActiveHoles = 64
)

// reader takes events from the outbox in order, and gives them to the senders.
// There is no cursor: a row stays in the table until the broker has it.
type reader struct {
	term    *term
	senders *senders
	mover   *mover
	room    wait.Signal // the mover has made some

	holes  *holes
	pauses map[string]*pause // by topic
	// inFlight has the size of each event that has been read and not yet moved or
	// dropped. It changes only between reads, so reading a row twice is harmless.
	inFlight      map[int64]int
	inFlightBytes int

	rows    int           // the size of the next read
	timeout time.Duration // and the time for it
	epoch   string

	watching atomic.Bool
	swept    atomic.Pointer[sweepable]
}

func newReader(t *term) *reader {
	return &reader{
		term: t, room: wait.NewSignal(), holes: newHoles(), pauses: map[string]*pause{}, inFlight: map[int64]int{},
		rows: min(firstRows, t.cfg.Forwarder.BatchSize), timeout: t.opts.readTimeout,
	}
}

func (r *reader) run(ctx context.Context) error {
	idle := minPause
	for ctx.Err() == nil {
		r.release(r.mover.takeMoved())
		r.reviewTopics()
		if r.congested() {
			r.room.Wait(ctx, 50*time.Millisecond)
			continue
		}
		r.noteSweepable()
		found, more, err := r.readInTime(ctx)
		if err != nil {
			return err
		}
		if more {
			continue
		}
		if idle = min(2*idle, r.term.cfg.Forwarder.PollInterval); found {
			idle = minPause
		}
		if r.rest(ctx, idle) {
			idle = minPause
		}
	}
	return nil
}

// rest waits for the next read, and reports whether a nudge ended the wait.
func (r *reader) rest(ctx context.Context, idle time.Duration) bool {
	// The watcher can tell of a commit before others see it. That commit is then
	// a hole, so with holes there is polling all the same.
	if r.watching.Load() && len(r.holes.list) == 0 && len(r.pauses) == 0 {
		idle = r.term.opts.sweepEvery
	}
	timer := time.NewTimer(idle)
	defer timer.Stop()
	wait.Sleep(ctx, min(minPause, idle))
	select {
	case <-r.term.nudge:
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	return false
}

func (r *reader) congested() bool {
	limits := r.term.cfg.Forwarder
	return len(r.inFlight) > (readAhead-1)*limits.BatchSize || r.inFlightBytes > (readAhead-1)*limits.BatchBytes
}

// readInTime is read with a deadline. No fixed one will do: an old snapshot can
// keep any number of dead rows in the way, and a new term would only meet them
// again. So a read that runs out of time is tried again with twice as much.
func (r *reader) readInTime(ctx context.Context) (found, more bool, err error) {
	began := time.Now()
	reading, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	found, more, err = r.read(reading)
	took := time.Since(began)
	r.timeout = max(r.term.opts.readTimeout, 2*took)
	if err != nil && reading.Err() != nil && ctx.Err() == nil {
		r.term.cfg.Logger.Warn("a read of the outbox ran out of time, and gets more; an old transaction can be the cause", "after", took)
		r.rows = 1 // in case the events are huge
		return false, true, nil
	}
	return found, more, err
}

// read makes one pass. It reports whether it found events, and whether it had
// to stop short of the outbox's end. Wherever it fails, it can be called again.
func (r *reader) read(ctx context.Context) (found, more bool, err error) {
	mark := r.term.latestMark()
	err = r.term.store.Outbox.View(ctx, func(ctx context.Context, view *store.View) error {
		if r.epoch == "" {
			r.epoch = view.Epoch
		}
		if view.Epoch != r.epoch || view.LastSeq < mark.Seq {
			return errStartOver
		}
		r.term.ledger.LastSeq.Store(view.LastSeq)
		events, upTo, err := view.Events(ctx, store.Read{
			Ranges: r.holes.plan(view.Snapshot), Except: r.pausedTopics(), MaxRows: r.rows, MaxBytes: r.term.cfg.Forwarder.BatchBytes,
		})
		if err != nil {
			return err
		}
		seen, end, size := make([]int64, len(events)), view.LastSeq, 0
		for i, e := range events {
			seen[i], end, size = e.Seq, max(end, e.Seq), size+e.Size()
		}
		r.holes.record(view.Snapshot, mark, seen, min(upTo, end))
		found, more = len(events) > 0, upTo < end
		r.resize(len(events), size)
		r.dispatch(events)
		return r.probeTopics(ctx, view)
	})
	if r.holes.active() > maxActiveHoles {
		r.term.renewNow.Send()
	}
	return found, more, err
}

// resize sets the size of the next read from what the last one got. The server
// sends every row asked for, and those past BatchBytes are thrown away. So it
// asks for no more than seem to fit, nor for many more than seem to be there.
func (r *reader) resize(rows, bytes int) {
	if rows == 0 {
		r.rows = min(r.rows, fewRows)
		return
	}
	limits := r.term.cfg.Forwarder
	fit := limits.BatchBytes/(bytes/rows) + 1
	if rows == r.rows {
		rows *= 2
	}
	r.rows = min(max(rows+rows/8, fewRows), fit, limits.BatchSize)
}

func (r *reader) dispatch(events []*store.Event) {
	events = slices.DeleteFunc(events, func(e *store.Event) bool {
		_, already := r.inFlight[e.Seq]
		return already
	})
	for _, e := range events {
		size := e.Size()
		r.inFlight[e.Seq] = size
		r.inFlightBytes += size
	}
	r.senders.enqueue(events)
}

func (r *reader) release(seqs []int64) {
	for _, seq := range seqs {
		r.inFlightBytes -= r.inFlight[seq]
		delete(r.inFlight, seq)
	}
}
