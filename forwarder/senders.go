package forwarder

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/tailrace-go/tailrace/internal/ledger"
	"github.com/tailrace-go/tailrace/internal/store"
)

// senders keeps a queue for each topic that has events in hand.
//
// Invariant: a topic has one batch in flight, taken from the front of its queue.
// When any of a batch is left unsent, nothing more leaves that queue: the reader
// drops it and reads again. After a refusal, only the event's key is dropped. So no
// event overtakes an earlier one of its key.
type senders struct {
	term    *term
	ctx     context.Context
	relay   *relay
	mover   *mover
	running sync.WaitGroup

	mu       sync.Mutex
	queues   map[string]*queue
	finished bool
	// held has the keys that have failed since the reader's snapshot, which does not
	// leave them out. Their events are dropped.
	held    map[topicKey]bool
	dropped []int64
}

type topicKey struct{ topic, key string }

func keyOf(e *store.Event) topicKey { return topicKey{e.Topic, e.AggregateID} }

type queue struct {
	waiting []*store.Event
	since   time.Time // when the batch in flight left
	stopped bool
	err     error // why, if anything is wrong with the topic
}

func newSenders(ctx context.Context, t *term, relay *relay, mover *mover) *senders {
	return &senders{term: t, ctx: ctx, relay: relay, mover: mover, queues: map[string]*queue{}, held: map[topicKey]bool{}}
}

func (s *senders) enqueue(events []*store.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range s.dropHeld(events) {
		q := s.queues[e.Topic]
		if q == nil {
			q = &queue{since: time.Now()}
			s.queues[e.Topic] = q
			s.running.Go(func() { s.drain(e.Topic, q) })
		}
		q.waiting = append(q.waiting, e)
	}
}

func (s *senders) drain(topic string, q *queue) {
	for batch := s.next(topic, q); batch != nil; batch = s.next(topic, q) {
		unsent, err := s.send(topic, batch)
		if len(unsent) > 0 {
			s.mu.Lock()
			q.waiting, q.stopped, q.err = slices.Concat(unsent, q.waiting), true, err
			s.mu.Unlock()
			s.term.nudge.Send()
			return
		}
	}
}

// next takes a batch from the front of q. When there is none it removes q.
func (s *senders) next(topic string, q *queue) []*store.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(q.waiting) == 0 || s.finished {
		delete(s.queues, topic)
		return nil
	}
	limits, n := s.term.cfg.Forwarder, 0
	for size := 0; n < min(len(q.waiting), limits.BatchSize) && size < limits.BatchBytes; n++ {
		size += q.waiting[n].Size()
	}
	batch := slices.Clone(q.waiting[:n])
	q.waiting, q.since = slices.Delete(q.waiting, 0, n), time.Now()
	return batch
}

// send gives the acked events of batch to the mover, marks the refused ones as
// failed, and returns those that must be read again.
func (s *senders) send(topic string, batch []*store.Event) (unsent []*store.Event, err error) {
	if !s.term.holds() {
		s.term.end(errLeaseRanOut)
		return batch, errLeaseRanOut
	}
	ctx, call := ledger.With(s.ctx, s.term.ledger)
	records, err := s.term.observedSend(ctx, s.relay, topic, batch)
	if records == nil {
		s.mover.add(sent{moved: call.Moved})
		return batch, err
	}
	acks, size := make([]store.Ack, 0, len(batch)), 0
	var refusals []store.Refusal
	for i, record := range records {
		e := batch[i]
		if record.Acked {
			acks = append(acks, store.Ack{Seq: e.Seq, CreatedAt: e.CreatedAt, Partition: record.Partition, Offset: record.Offset})
			size += e.Size()
			continue
		}
		unsent = append(unsent, e)
		if record.Refused != nil {
			refusals = append(refusals, store.Refusal{Event: e, Reason: record.Refused})
		}
	}
	if len(acks) > 0 {
		s.term.releaser.pace.acked(topic, acks[len(acks)-1].Seq)
	}
	s.mover.add(sent{acks: acks, size: size, progress: call.Progress.Load(), moved: call.Moved})
	if len(refusals) > 0 {
		return s.fail(topic, refusals, unsent), err
	}
	if len(unsent) > 0 && err == nil {
		err = errUnanswered
	}
	return unsent, err
}

// fail records the refusals, and returns the unsent events that they do not hold.
func (s *senders) fail(topic string, refusals []store.Refusal, unsent []*store.Event) []*store.Event {
	failed, err := s.term.store.Outbox.Fail(s.ctx, s.term.fence, refusals...)
	if err != nil {
		s.term.end(err)
		return unsent
	}
	refused := map[*store.Event]bool{}
	for _, r := range refusals {
		refused[r.Event] = true
		s.term.cfg.Logger.Error("the broker refuses an event; later events of its key wait until it is replayed or discarded",
			"event", r.Event.ID, "topic", topic, "error", r.Reason)
	}
	if int(failed) < len(refusals) { // one was deleted by hand, and holds nothing
		return unsent
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for e := range refused {
		if s.dropped = append(s.dropped, e.Seq); e.AggregateID != "" {
			s.held[keyOf(e)] = true
		}
	}
	s.queues[topic].waiting = s.dropHeld(s.queues[topic].waiting)
	s.term.nudge.Send()
	return s.dropHeld(slices.DeleteFunc(unsent, func(e *store.Event) bool { return refused[e] }))
}

func (s *senders) dropHeld(events []*store.Event) []*store.Event {
	if len(s.held) == 0 {
		return events
	}
	return slices.DeleteFunc(events, func(e *store.Event) bool {
		held := s.held[keyOf(e)]
		if held {
			s.dropped = append(s.dropped, e.Seq)
		}
		return held
	})
}

// takeDropped is called between reads. It returns the events that failures hold,
// which the next snapshot leaves out by itself.
func (s *senders) takeDropped() []int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	dropped := s.dropped
	s.dropped = nil
	clear(s.held)
	return dropped
}

// stoppage is a queue that the reader has taken back.
type stoppage struct {
	topic  string
	unsent []*store.Event
	err    error
}

// takeStopped takes back the queues whose senders have stopped. When room is
// short, it also takes what waits behind a slow send.
func (s *senders) takeStopped(roomIsShort bool) (taken []stoppage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic, q := range s.queues {
		slow := roomIsShort && len(q.waiting) > 0 && time.Since(q.since) > slowSend
		if !q.stopped && !slow {
			continue
		}
		taken = append(taken, stoppage{topic, q.waiting, q.err})
		if q.waiting = nil; q.stopped {
			delete(s.queues, topic)
		}
	}
	return taken
}

// done reports whether all that the topic was given has been acked.
func (s *senders) done(topic string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queues[topic] == nil
}

// finish waits for the batches in flight, and starts no more.
func (s *senders) finish() {
	s.mu.Lock()
	s.finished = true
	s.mu.Unlock()
	s.running.Wait()
}
