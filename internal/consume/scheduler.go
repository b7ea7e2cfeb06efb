package consume

import (
	"container/heap"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/wait"
)

// The limits of a handler's settings.
const (
	MaxConcurrency = 1000
	MaxBatchSize   = 10_000
)

// redeliveryPause follows a nack. From the chain, that means the database is unavailable.
const redeliveryPause = 500 * time.Millisecond

// Scheduler makes jobs of one handler's messages. Any free worker of a partition
// takes any key that is ready, so a slow key delays only itself.
type Scheduler struct {
	stop                   context.Context
	concurrency, batchSize int
	parse                  func(*message.Message) *Message // nil skips the record
	sift                   sifter                          // needed where parse can find a record unrouted
	changed                wait.Signal
	peers                  []*Handler // none for a plain subscription

	mu         sync.Mutex
	partitions []*Partition
	turn       int
	// parked is the partition of messages from the inbox. Besides its own workers, it
	// gets those that the others leave idle.
	parked *Partition
}

func newScheduler(stop context.Context, concurrency, batchSize int, parse func(*message.Message) *Message) *Scheduler {
	return &Scheduler{stop: stop, concurrency: concurrency, batchSize: batchSize, parse: parse, changed: wait.NewSignal()}
}

// run has a worker deliver each job until that reports true. After the stop it
// starts nothing, and returns when the running jobs have ended.
func (s *Scheduler) run(deliver func(*Job) bool) {
	var workers sync.WaitGroup
	defer workers.Wait()
	for job := s.next(); job != nil; job = s.next() {
		workers.Go(func() {
			finished := job.open.Err() == nil && deliver(job)
			for !finished && !job.first().deferred.Load() && wait.Sleep(job.open, redeliveryPause) {
				finished = deliver(job)
			}
			s.done(job, finished)
		})
	}
}

// next waits for a job, and returns nil after the stop.
func (s *Scheduler) next() *Job {
	for s.stop.Err() == nil {
		if job := s.tryNext(); job != nil {
			return job
		}
		var probeDue <-chan time.Time
		if slices.ContainsFunc(s.peers, func(h *Handler) bool { return h.breaker.isOpen() }) {
			probeDue = time.After(offerGap / 2)
		}
		select {
		case <-s.changed:
		case <-probeDue:
		case <-s.stop.Done():
		}
	}
	return nil
}

func (s *Scheduler) tryNext() *Job {
	s.mu.Lock()
	defer s.mu.Unlock()
	for range s.partitions { // in turn, so that each gets to offer a probe
		s.turn = (s.turn + 1) % len(s.partitions)
		if p := s.partitions[s.turn]; p.running < s.workersOf(p) {
			if job := s.pickShared(p); job != nil {
				p.running++
				p.jobs.Add(1)
				return job
			}
		}
	}
	return nil
}

func (s *Scheduler) workersOf(p *Partition) int {
	if p != s.parked {
		return p.workers
	}
	idle := 0
	for _, live := range s.partitions {
		if live != p {
			idle += max(s.concurrency-live.running, 0)
		}
	}
	return max(p.workers, idle)
}

// done frees the job's worker and keys, and moves its partition's position past it
// if it is finished.
func (s *Scheduler) done(job *Job, finished bool) {
	p := job.partition
	job.close()
	s.mu.Lock()
	p.running--
	p.freeWorker(job.first())
	p.noteResult(job, finished)
	var left []*Message
	if m := job.first(); m.deferred.Swap(false) && m.ctx.Err() == nil {
		m.inJob = false
		heap.Push(&p.ready, m)
	} else {
		left = p.finish(job.Messages, finished)
	}
	s.mu.Unlock()
	s.changed.Send()
	report(left, finished)
	p.jobs.Done()
}
