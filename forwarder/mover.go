package forwarder

import (
	"context"
	"sync"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// gather is how long a few acks wait for more, so that a trickle of events does
// not cost a commit each. It delays no delivery.
const gather = 25 * time.Millisecond

// concurrentMoves keeps the server busy while one move waits for its commit.
const concurrentMoves = 2

// mover moves events to history.
//
// Invariant: it is given only what the broker has acknowledged.
type mover struct {
	term    *term
	room    wait.Signal // tells the reader
	arrived wait.Signal
	hurry   wait.Signal

	mu       sync.Mutex
	acks     []store.Ack
	size     int // of the events in acks
	moved    []int64
	finished bool
}

func newMover(t *term, room wait.Signal) *mover {
	return &mover{term: t, room: room, arrived: wait.NewSignal(), hurry: wait.NewSignal()}
}

func (m *mover) add(acks []store.Ack, size int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.acks, m.size = append(m.acks, acks...), m.size+size
	m.arrived.Send()
	if limits := m.term.cfg.Forwarder; len(m.acks) >= limits.BatchSize/2 || m.size >= limits.BatchBytes/2 {
		m.hurry.Send()
	}
}

// finish makes run return once it has moved what it has.
func (m *mover) finish() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.finished = true
	m.arrived.Send()
	m.hurry.Send()
}

// run starts moves until finish. One that fails ends the term.
func (m *mover) run(ctx context.Context) {
	var moves sync.WaitGroup
	defer moves.Wait()
	busy := make(chan struct{}, concurrentMoves)
	for finished := false; !finished; {
		busy <- struct{}{}
		<-m.arrived
		m.hurry.Wait(ctx, gather)
		m.mu.Lock()
		acks := m.acks
		m.acks, m.size, finished = nil, 0, m.finished
		m.mu.Unlock()
		moves.Go(func() {
			defer func() { <-busy }()
			if len(acks) > 0 {
				m.move(ctx, acks)
			}
		})
	}
}

func (m *mover) move(ctx context.Context, acks []store.Ack) {
	if err := m.term.store.Outbox.MoveToHistory(ctx, m.term.fence, acks, !m.term.cfg.Retention.OmitPayloads); err != nil {
		m.term.end(err)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, ack := range acks {
		m.moved = append(m.moved, ack.Seq)
	}
	m.room.Send()
}

// takeMoved returns the events moved since the last call.
func (m *mover) takeMoved() []int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	moved := m.moved
	m.moved = nil
	return moved
}
