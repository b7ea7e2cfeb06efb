package forwarder

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	// minPause lies between reads that are not full, so that a stream of small
	// commits is taken in batches.
	minPause = 2 * time.Millisecond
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

	lanes    lanes
	pauses   map[string]*pause // by topic
	probedAt time.Time
	inFlight inFlight
	flushed  flushed

	timeout    time.Duration // for the next read
	epoch      string
	caughtUpAt time.Time // of the last read, if it was of the main lane alone and found nothing

	watching atomic.Bool
	swept    atomic.Pointer[sweepable]
}

func newReader(t *term) *reader {
	r := &reader{
		term: t, room: wait.NewSignal(), pauses: map[string]*pause{}, timeout: t.opts.readTimeout,
		inFlight: inFlight{limits: t.cfg.Forwarder, events: map[int64]flight{}},
	}
	r.lanes.main = &lane{holes: newHoles(), rows: r.firstRows()}
	return r
}

func (r *reader) firstRows() int { return min(firstRows, r.term.cfg.Forwarder.BatchSize) }

func (r *reader) run(ctx context.Context) error {
	idle := minPause
	for ctx.Err() == nil {
		r.inFlight.release(r.mover.takeMoved()...)
		r.inFlight.release(r.senders.takeDropped()...)
		r.reviewTopics()
		due := r.dueLanes()
		if len(due) == 0 {
			r.room.Wait(ctx, 50*time.Millisecond)
			continue
		}
		r.noteSweepable()
		var found, more bool
		if idle < r.term.cfg.Forwarder.PollInterval || !r.isUnchanged(ctx) {
			var err error
			if found, more, err = r.readInTime(ctx, due); err != nil {
				return err
			}
			if r.caughtUpAt = (time.Time{}); !found && !more && len(due) == 1 && due[0] == r.lanes.main {
				r.caughtUpAt = time.Now()
			}
		}
		if more || len(r.lanes.backlogs) > 0 && r.inFlight.hasRoom(true) {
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

// isUnchanged reports whether an idle reader can skip its read, which takes several round
// trips to this one's one: it waits for no event, and no number has been taken since.
func (r *reader) isUnchanged(ctx context.Context) bool {
	const longest = 5 * time.Second // only a read notices a table or a privilege that has gone
	if time.Since(r.caughtUpAt) > longest || len(r.lanes.main.holes.list) > 0 || len(r.pauses) > 0 || len(r.lanes.backlogs) > 0 || r.lanes.resumed != nil || len(r.inFlight.events) > 0 {
		return false
	}
	lastSeq, epoch, err := r.term.releaser.peek(ctx)
	return err == nil && epoch == r.epoch && lastSeq == r.term.ledger.LastSeq.Load() // the read reports an error
}

// dueLanes returns those to read next, the main one first.
func (r *reader) dueLanes() (due []*lane) {
	if r.inFlight.hasRoom(false) {
		if due = append(due, r.lanes.main); r.lanes.resumed != nil {
			due = append(due, r.lanes.resumed)
		}
	}
	if len(r.lanes.backlogs) > 0 && r.inFlight.hasRoom(true) {
		due = append(due, r.lanes.nextBacklog())
	}
	return due
}

// rest waits for the next read, and reports whether a nudge ended the wait.
func (r *reader) rest(ctx context.Context, idle time.Duration) bool {
	var room wait.Signal
	switch {
	case len(r.lanes.backlogs) > 0:
		room = r.room
	// The watcher can tell of a commit before others see it. That commit is then
	// a hole, so with holes there is polling all the same.
	case r.watching.Load() && len(r.lanes.main.holes.list) == 0 && len(r.pauses) == 0:
		idle = r.term.opts.sweepEvery
	}
	timer := time.NewTimer(idle)
	defer timer.Stop()
	wait.Sleep(ctx, min(minPause, idle))
	select {
	case <-r.term.nudge:
		return true
	case <-room:
	case <-timer.C:
	case <-ctx.Done():
	}
	return false
}

// readInTime is read with a deadline. No fixed one will do: an old snapshot can
// keep any number of dead rows in the way, and a new term would only meet them
// again. So a read that runs out of time is tried again with twice as much.
func (r *reader) readInTime(ctx context.Context, due []*lane) (found, more bool, err error) {
	began := time.Now()
	reading, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	found, more, err = r.read(reading, due)
	took := time.Since(began)
	r.timeout = max(r.term.opts.readTimeout, 2*took)
	if err != nil && reading.Err() != nil && ctx.Err() == nil {
		r.term.cfg.Logger.Warn("a read of the outbox ran out of time, and gets more; an old transaction or a slow standby can be the cause", "after", took)
		for _, l := range due {
			l.rows = 1 // in case the events are huge
		}
		return false, true, nil
	}
	return found, more, err
}

// read makes one pass. Of the topics that have no backlog, it reports whether it found
// events, and whether there may be more. Wherever it fails, it can be called again.
func (r *reader) read(ctx context.Context, due []*lane) (found, more bool, err error) {
	mark, durable := r.term.latestMark(), r.flushed
	var snapshot store.Snapshot
	var reads []laneRead
	var probes probes
	err = r.term.store.Outbox.View(ctx, func(ctx context.Context, view *store.View) error {
		if r.epoch == "" {
			r.epoch = view.Epoch
		}
		if view.Epoch != r.epoch || view.LastSeq < mark.Seq {
			return errStartOver
		}
		snapshot = view.Snapshot
		r.term.ledger.LastSeq.Store(view.LastSeq)
		var newest int64 // among the events to send
		for _, l := range due {
			read, err := l.read(ctx, view, r.notInMainLane(), r.term.cfg.Forwarder.BatchBytes)
			if err != nil {
				return err
			}
			for _, e := range slices.Backward(read.events) {
				if !r.inFlight.has(e) {
					newest = max(newest, e.Seq)
					break
				}
			}
			reads = append(reads, read)
		}
		if probes, err = r.readProbes(ctx, view); err != nil || newest == 0 || durable.covers(snapshot, newest) {
			return err
		}
		durable = flushedAt(snapshot, mark)
		return view.FlushOnCommit(ctx, newest)
	})
	if err != nil {
		return false, false, err
	}
	r.flushed, more = durable, due[0] != r.lanes.main
	// The main lane comes last: it can rewind another, whose read would then pass for more than it was.
	for _, read := range slices.Backward(reads) {
		if r.accept(read, snapshot, mark); !read.lane.backlog {
			found, more = found || len(read.events) > 0, more || read.upTo < read.end
		}
	}
	r.sendProbes(probes)
	return found, more, nil
}

// notInMainLane lists the topics that are paused or set aside.
func (r *reader) notInMainLane() []string {
	topics := slices.Collect(maps.Keys(r.pauses))
	for _, l := range r.lanes.aside() {
		topics = slices.AppendSeq(topics, maps.Keys(l.topics))
	}
	return topics
}

// accept moves a lane on past a read that has committed, and sends its events.
func (r *reader) accept(read laneRead, snapshot store.Snapshot, mark store.Mark) {
	l, limits := read.lane, r.term.cfg.Forwarder
	seen, size := make([]int64, len(read.events)), 0
	for i, e := range read.events {
		seen[i], size = e.Seq, size+e.Size()
	}
	l.holes.record(snapshot, mark, seen, read.upTo)
	l.resize(len(seen), size, limits.BatchSize, limits.BatchBytes)
	// Until a mark covers them, the rows that a lane passes over are read again as holes.
	if l.holes.active() > maxActiveHoles || l.backlog && read.end-mark.Seq > int64(limits.BatchSize) {
		r.term.renewNow.Send()
	}
	switch full := len(seen) > limits.BatchSize/2 || size > limits.BatchBytes/2; {
	case l != r.lanes.main && read.upTo == read.end:
		r.lanes.close(l)
	case !l.backlog && full && read.end-read.upTo > int64(len(seen)):
		r.lanes.setAside(l, read.events)
	}
	r.dispatch(read.events, l.backlog)
}

func (r *reader) dispatch(events []*store.Event, backlog bool) {
	events = slices.DeleteFunc(events, r.inFlight.has)
	r.inFlight.add(events, backlog)
	r.senders.enqueue(events)
}
