package consume

import (
	"container/heap"
	"container/list"
	"context"
	"math"
	"slices"
	"sync"

	"github.com/tailrace-go/tailrace/internal/wait"
)

// maxBatchBytes ends a batch early.
const maxBatchBytes = 4 << 20

// Partition is the unfinished messages of one partition or queue. The scheduler's
// lock guards it.
//
// Invariant: a message is ready only when all before it in its key's queue are
// finished, or are in the job that it joins.
type Partition struct {
	scheduler *Scheduler
	workers   int
	open      context.Context // no attempt starts after it has ended
	end       context.CancelFunc
	jobs      sync.WaitGroup

	running    int
	ready      byArrival
	loads      map[*Handler]*peerLoad
	intake     []*Message          // not yet in their keys' queues
	last       map[string]*Message // the end of each key's queue
	unfinished list.List           // in order of arrival
	arrivals   uint64
	dropped    int64 // the lowest offset that was given up unfinished

	bytes    int
	resumeAt int // while it is full, the bytes at which it has room again
	room     wait.Signal
	// Prefetch is the most that the source hands over unfinished, if it has such a
	// limit. Set it before the first Add.
	Prefetch int

	picks, oldestFailures int
}

// Open adds a partition, of which up to workers jobs run at once. It sends room
// when [Partition.HasRoom] may have become true.
func (s *Scheduler) Open(workers int, room wait.Signal) *Partition {
	p := &Partition{scheduler: s, workers: max(workers, 1), dropped: math.MaxInt64, room: room}
	p.last, p.loads = map[string]*Message{}, map[*Handler]*peerLoad{}
	p.open, p.end = context.WithCancel(s.stop)
	memory.partitions.Add(1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.partitions = append(s.partitions, p)
	return p
}

// Add queues records, in order, and returns the memory that they take. It never
// waits: ask [Partition.HasRoom] before reading more.
func (p *Partition) Add(records ...Record) (bytes int) {
	messages := make([]*Message, 0, len(records))
	for _, r := range records {
		if m := p.scheduler.parse(r.Message); m != nil {
			m.whenDone, messages = r.Done, append(messages, m)
		} else if r.Done != nil {
			r.Done(true)
		}
	}
	return p.add(messages)
}

func (p *Partition) add(messages []*Message) (bytes int) {
	s := p.scheduler
	s.mu.Lock()
	for _, m := range messages {
		p.arrivals++
		m.arrival, m.size, m.listed = p.arrivals, sizeOf(m.original, m.Key), p.unfinished.PushBack(m)
		bytes += m.size
		p.admit(m)
	}
	p.bytes += bytes
	memory.bytes.Add(int64(bytes))
	s.mu.Unlock()
	s.changed.Send()
	return bytes
}

func (p *Partition) enqueue(m *Message) {
	if before := p.last[m.queue]; before != nil {
		before.next = m
	} else {
		heap.Push(&p.ready, m)
	}
	if m.queue != "" {
		p.last[m.queue] = m
	}
}

// HasRoom reports whether the source may read more. Once full, a partition waits
// until a quarter is free, so that reads are worth their round trips.
func (p *Partition) HasRoom() bool {
	p.scheduler.mu.Lock()
	defer p.scheduler.mu.Unlock()
	if allowed := memory.allowance(); p.resumeAt == 0 && p.bytes >= allowed {
		p.resumeAt = max(allowed*3/4, 1)
	}
	return p.resumeAt == 0
}

// isFull reports whether the source has stopped reading.
func (p *Partition) isFull() bool {
	return p.resumeAt > 0 || p.Prefetch > 0 && p.unfinished.Len() >= p.Prefetch
}

// Position returns the offset of the oldest record that is not finished, or end,
// which must lie past all that have been added, if there is none.
func (p *Partition) Position(end int64) int64 {
	p.scheduler.mu.Lock()
	defer p.scheduler.mu.Unlock()
	if oldest := p.unfinished.Front(); oldest != nil {
		end = min(end, oldest.Value.(*Message).Offset)
	}
	return min(end, p.dropped)
}

// take returns the next job's messages: the oldest that is ready and, for a batch,
// those of its route that can follow it.
func (p *Partition) take(batchSize int) (messages []*Message) {
	var passed []*Message
	for bytes := 0; len(p.ready) > 0 && len(messages) < batchSize && bytes < maxBatchBytes && len(passed) < 4*batchSize; {
		m := heap.Pop(&p.ready).(*Message)
		if len(messages) > 0 && (m.route != messages[0].route || m.unrouted != messages[0].unrouted || m.runsAlone()) {
			passed = append(passed, m)
			continue
		}
		m.inJob, messages, bytes = true, append(messages, m), bytes+len(m.original.Payload)
		if m.runsAlone() || batchSize == 1 {
			break
		}
		if m.next != nil {
			heap.Push(&p.ready, m.next)
		}
	}
	for _, m := range passed {
		heap.Push(&p.ready, m)
	}
	// A message that was ready only to follow one of this job goes back to waiting.
	for _, m := range messages {
		if m.next != nil && m.next.readyAt > 0 {
			heap.Remove(&p.ready, m.next.readyAt-1)
		}
	}
	return messages
}

// runsAlone is true of a message that would most likely spoil a batch.
func (m *Message) runsAlone() bool {
	return !m.unrouted && (m.route == nil || m.ID == "" || m.row != nil && (m.row.Attempts > 0 || m.row.Crashes > 0))
}

// finish removes a job's messages, and returns all that have left the partition.
// If they are not finished, those behind them leave too, since all come again.
func (p *Partition) finish(messages []*Message, finished bool) (left []*Message) {
	left = slices.Clip(messages)
	for i := 0; i < len(left); i++ {
		m := left[i]
		switch {
		case m.next == nil:
			if p.last[m.queue] == m { // it is not, if it leaves from the intake
				delete(p.last, m.queue)
			}
		case m.next.inJob:
		case finished:
			heap.Push(&p.ready, m.next)
		default:
			left = append(left, m.next)
		}
		if !finished {
			p.dropped = min(p.dropped, m.Offset)
		}
		p.unfinished.Remove(m.listed)
		m.next, p.bytes = nil, p.bytes-m.size
		memory.bytes.Add(-int64(m.size))
	}
	if p.bytes < p.resumeAt {
		p.resumeAt = 0
		p.room.Send()
	}
	return left
}

// Close starts no more work, waits for the running jobs, and drops the other
// messages. A job ends with its messages' context at the latest.
func (p *Partition) Close() {
	s := p.scheduler
	p.end()
	s.mu.Lock()
	s.partitions = slices.DeleteFunc(s.partitions, func(other *Partition) bool { return other == p })
	s.mu.Unlock()
	p.jobs.Wait()

	s.mu.Lock()
	left := slices.Concat(p.ready, p.intake)
	for _, load := range p.loads {
		left = append(left, load.ready...)
	}
	left = p.finish(left, false)
	p.ready, p.intake, p.loads = nil, nil, nil
	s.mu.Unlock()
	memory.partitions.Add(-1)
	report(left, false)
}

func report(messages []*Message, finished bool) {
	for _, m := range messages {
		if m.whenDone != nil {
			m.whenDone(finished)
		}
	}
}

// byArrival is a heap of messages, the oldest on top.
type byArrival []*Message

func (h byArrival) Len() int           { return len(h) }
func (h byArrival) Less(i, j int) bool { return h[i].arrival < h[j].arrival }

func (h byArrival) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].readyAt, h[j].readyAt = i+1, j+1
}

func (h *byArrival) Push(x any) {
	m := x.(*Message)
	*h = append(*h, m)
	m.readyAt = len(*h)
}

func (h *byArrival) Pop() any {
	last := len(*h) - 1
	m := (*h)[last]
	(*h)[last], *h, m.readyAt = nil, (*h)[:last], 0
	return m
}
