package forwarder

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	// gather is how long a few acks wait for more, so that a trickle of events does
	// not cost a commit each. It delays no delivery.
	gather = 25 * time.Millisecond
	// concurrentMoves keeps the server busy while one move waits for its commit.
	concurrentMoves = 2
	// maxTurnWait is well under the time after which the server ends an idle transaction.
	maxTurnWait = 2 * time.Second
	// A topic's progress is stored after a batch's worth of events, or after progressEvery.
	// A successor reads what lies past it; a write for each move would pile up dead rows.
	progressEvery = time.Minute
)

var (
	errEarlierMoveFailed = errors.New("an earlier move to history failed")
	errEarlierMoveSlow   = errors.New("an earlier move to history has yet to commit")
)

// mover moves events to history.
//
// Invariant: it is given only what the broker has acknowledged, and its moves commit
// in that order. If a key's newer event could leave the outbox while an older one
// stayed, the older one would be sent again after it.
type mover struct {
	term    *term
	room    wait.Signal // tells the reader
	arrived wait.Signal
	hurry   wait.Signal

	progress map[string]*topicProgress // run's alone

	mu          sync.Mutex
	waiting     []sent
	count, size int // of the events in waiting
	moved       []int64
	finished    bool
}

// sent is the outcome of one call of the publisher.
type sent struct {
	acks     []store.Ack
	size     int
	progress *store.Progress // nil if the publisher keeps none
	moved    chan struct{}   // to close after the move
}

type topicProgress struct {
	unsaved *store.Progress
	size    int // of the events since it was saved
	savedAt time.Time
}

// turn is a move's place in the order of commits.
type turn struct {
	begun, ended chan struct{}
	committed    bool // set before ended is closed
}

func newMover(t *term, room wait.Signal) *mover {
	return &mover{term: t, room: room, arrived: wait.NewSignal(), hurry: wait.NewSignal(), progress: map[string]*topicProgress{}}
}

func (m *mover) add(s sent) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waiting, m.count, m.size = append(m.waiting, s), m.count+len(s.acks), m.size+s.size
	m.arrived.Send()
	if limits := m.term.cfg.Forwarder; m.count >= limits.BatchSize/2 || m.size >= limits.BatchBytes/2 {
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
	var last *turn
	for finished := false; !finished; {
		busy <- struct{}{}
		if last != nil {
			<-last.begun // or this move could take the pool's last connection, and wait for that one
		}
		<-m.arrived
		m.hurry.Wait(ctx, gather)
		m.mu.Lock()
		taken, count := m.waiting, m.count
		m.waiting, m.count, m.size, finished = nil, 0, 0, m.finished
		m.mu.Unlock()

		move := store.Move{Acks: make([]store.Ack, 0, count), KeepPayloads: !m.term.cfg.Retention.OmitPayloads, Progress: m.dueProgress(taken, finished)}
		for _, s := range taken {
			move.Acks = append(move.Acks, s.acks...)
		}
		before, this := last, &turn{begun: make(chan struct{}), ended: make(chan struct{})}
		last = this
		moves.Go(func() {
			defer func() { <-busy }()
			if m.moveInTurn(ctx, move, before, this) == nil {
				m.announce(taken)
			}
		})
	}
}

func (m *mover) dueProgress(taken []sent, all bool) (due []store.Progress) {
	var touched []*topicProgress
	for _, s := range taken {
		if s.progress == nil || len(s.acks) == 0 {
			continue
		}
		p := m.progress[s.progress.Topic]
		if p == nil {
			p = &topicProgress{}
			m.progress[s.progress.Topic] = p
		}
		p.unsaved, p.size, touched = s.progress, p.size+s.size, append(touched, p)
	}
	if all {
		for _, p := range m.progress {
			touched = append(touched, p)
		}
	}
	for _, p := range touched {
		if p.unsaved != nil && (all || p.size >= m.term.cfg.Forwarder.BatchBytes || time.Since(p.savedAt) >= progressEvery) {
			due, *p = append(due, *p.unsaved), topicProgress{savedAt: time.Now()}
		}
	}
	return due
}

// moveInTurn does the move's work beside that of the one before, and commits after it.
func (m *mover) moveInTurn(ctx context.Context, move store.Move, before, this *turn) (err error) {
	move.Begun = sync.OnceFunc(func() { close(this.begun) })
	defer func() {
		move.Begun()
		if this.committed = err == nil; err != nil {
			m.term.end(err) // before the next move can, with a less telling cause
		}
		close(this.ended)
	}()
	if len(move.Acks) == 0 && len(move.Progress) == 0 {
		return before.await(nil)
	}
	move.BeforeCommit = func() error { return before.await(time.After(maxTurnWait)) }
	err = m.term.store.Outbox.MoveToHistory(ctx, m.term.fence, move)
	if errors.Is(err, errEarlierMoveSlow) {
		if err = before.await(nil); err == nil {
			err = m.term.store.Outbox.MoveToHistory(ctx, m.term.fence, move)
		}
	}
	return err
}

// await returns nil once the move has committed. The first move's predecessor is nil.
func (t *turn) await(timeout <-chan time.Time) error {
	if t == nil {
		return nil
	}
	select {
	case <-timeout:
		return errEarlierMoveSlow
	case <-t.ended:
	}
	if !t.committed {
		return errEarlierMoveFailed
	}
	return nil
}

func (m *mover) announce(taken []sent) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, s := range taken {
		for _, ack := range s.acks {
			m.moved = append(m.moved, ack.Seq)
		}
		close(s.moved)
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
