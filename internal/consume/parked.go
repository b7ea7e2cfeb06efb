package consume

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// maxTaken bounds the keys of one take.
const maxTaken = 1000

// lastTry is held while a message runs that will be a dead letter if its process
// dies again, so that a death counts against only one of those. It is global because
// all handlers of a process die together.
var lastTry sync.Mutex

// parkedSource feeds the scheduler from the inbox. It takes the keys that are due,
// each under a hold, and releases a hold when its messages have left the scheduler.
type parkedSource struct {
	handler   *Handler
	partition *Partition
	work      context.Context // of its messages; it outlasts the stop
	holds     holds
	inWork    atomic.Int64 // holds with messages in the scheduler
	releasing sync.WaitGroup
	warned    atomic.Bool // a release has failed, and none has succeeded since
}

func (h *Handler) newParkedSource(work context.Context, s *Scheduler) *parkedSource {
	p := s.Open(h.spec.ParkedWorkers, h.due)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.parked = p
	return &parkedSource{handler: h, partition: p, work: work}
}

// run feeds until the stop, and returns when every hold is released. It returns an
// error only for what waiting cannot fix.
func (f *parkedSource) run() error {
	h, stop := f.handler, f.partition.open
	renewing, stopRenewing := context.WithCancel(f.work)
	var renewer sync.WaitGroup
	renewer.Go(func() { f.holds.keepRenewed(renewing, h) })
	defer func() {
		f.partition.Close()
		f.releasing.Wait()
		stopRenewing()
		renewer.Wait()
	}()
	for {
		select {
		case <-h.due:
		case <-stop.Done():
			return nil
		}
		switch err := f.take(stop); {
		case store.Misconfigured(err):
			return err
		case err != nil && stop.Err() == nil:
			h.log.Warn("cannot take parked messages", "error", err)
			wait.Sleep(stop, redeliveryPause)
		}
	}
}

// wanted is how many more keys to take. Enough wait that no worker is idle during
// the next take's round trips.
func (f *parkedSource) wanted() int {
	if f.handler.harness.defersRetries() {
		return 0
	}
	s := f.partition.scheduler
	s.mu.Lock()
	full := 4 * s.workersOf(f.partition) * s.batchSize
	s.mu.Unlock()
	if wanted := full - int(f.inWork.Load()); wanted*4 >= full && f.partition.HasRoom() {
		return min(wanted, maxTaken)
	}
	return 0
}

// take adds one round of rows to the scheduler: those that have waited for this
// instance's routes, and those that are due.
func (f *parkedSource) take(stop context.Context) error {
	if awaited := f.handler.awaited.Load(); awaited != nil {
		for _, route := range *awaited {
			if err := f.takeRows(stop, &route); err != nil {
				return err
			}
		}
	}
	return f.takeRows(stop, nil)
}

func (f *parkedSource) takeRows(stop context.Context, awaited *store.Awaited) error {
	h := f.handler
	keys, filter := h.limitParked(f.wanted(), f.inWork.Load() > 0)
	if keys == 0 {
		return nil
	}
	if err := h.bookkeeping.acquire(stop); err != nil {
		return err
	}
	// Cut off by the stop, a take could leave rows marked as running, which counts as a crash.
	ctx, cancel := wait.Linger(stop, h.consumer.cfg.ShutdownTimeout/10)
	defer cancel()
	began, token, locked := time.Now(), rand.Int64(), lastTry.TryLock()
	runs, err := h.store.Inbox.Take(ctx, h.id.Load(), store.Take{
		Token: token, For: h.holdTime(), Awaited: awaited, Filter: filter, From: h.cursor.from(), Keys: keys,
		LastTryAt: maxCrashes - 1, LastTry: locked,
	})
	h.bookkeeping.release()

	var messages []*Message
	for _, rows := range runs {
		held := f.holds.add(store.Hold{ID: rows[0].ID, Lane: rows[0].Lane, Token: token}, began)
		isLastTry := locked && !rows[0].Resolved && rows[0].Crashes >= maxCrashes-1
		locked = locked && !isLastTry
		f.inWork.Add(1)
		if rows[0].Resolved { // it was due only so that its key moves on
			f.release(held, false)
			continue
		}
		for _, row := range rows {
			messages = append(messages, h.resume(f.work, row, held))
		}
		messages[len(messages)-1].whenDone = func(bool) { f.release(held, isLastTry) }
	}
	if locked {
		lastTry.Unlock()
	}
	f.partition.add(messages)
	if len(runs) > 0 {
		h.due.Send()
		h.consumer.poll.Send()
	}
	return err
}

// resume makes a message of a row.
func (h *Handler) resume(ctx context.Context, row *store.Parked, held *hold) *Message {
	ctx = WithOrigin(ctx, Origin{Topic: row.Topic, Key: row.Key, Partition: row.Partition, Offset: row.Offset})
	msg := message.NewMessageWithContext(ctx, string(row.UUID), row.Payload)
	if row.Headers != nil {
		msg.Metadata = message.Metadata(row.Headers)
	}
	m := h.parseParked(msg)
	m.ID, m.publishTopic, m.row, m.hold, m.queue = row.ID, row.PublishTopic, row, held, held.queue()
	m.given, m.quiet = identity{id: row.ID, fingerprint: row.Fingerprint}, row.Quiet
	return m
}

// release ends a hold in the background. It keeps trying, because a row that is left
// marked as running counts as a crash.
func (f *parkedSource) release(held *hold, isLastTry bool) {
	h := f.handler
	f.inWork.Add(-1)
	h.due.Send()
	f.releasing.Go(func() {
		defer f.holds.remove(held)
		if isLastTry {
			defer lastTry.Unlock()
		}
		ctx, cancel := wait.Linger(f.work, h.consumer.cfg.ShutdownTimeout/10)
		defer cancel()
		for {
			err := h.releases.do(ctx, held.Hold)
			if err == nil {
				f.warned.Store(false)
				h.due.Send() // its key's next message may be due now
				return
			}
			if !f.warned.Swap(true) { // in an outage, thousands fail twice a second
				h.log.Warn("cannot release a parked message", "message", held.ID, "error", err)
			}
			if store.Misconfigured(err) || !wait.Sleep(f.partition.open, redeliveryPause) {
				return
			}
		}
	})
}
