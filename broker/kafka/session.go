package kafka

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	// markInterval is how often positions are given to sarama, which commits them each second.
	markInterval = 250 * time.Millisecond
	// retryPause follows trouble with a partition.
	retryPause = 250 * time.Millisecond
	// unknownOffset is that of a partition whose start has yet to be found.
	unknownOffset = -1
	// recheckAfter is the pause in fetching in which a topic could be replaced unnoticed.
	recheckAfter = time.Second
)

// session reads the partitions of one generation of the group, from their stored positions
// until those are outdated. It has one request in flight to each leader, for those of its
// partitions that have room.
//
// Only run's goroutine touches the fields, apart from a partition that is in a request.
type session struct {
	*member
	group sarama.ConsumerGroupSession
	// ledger is nil on a plain subscription. Its stored positions are those that its
	// last session reached.
	ledger          *consume.Ledger
	stored, reached map[int32]store.StoredPosition
	// work is the context of its messages. It outlives the session for a while,
	// so that a rebalance lets quick jobs finish and does not wait for slow ones.
	work    context.Context
	endWork context.CancelFunc

	partitions []*claim
	room       wait.Signal
	finished   chan func() // a request's last step, for run's goroutine
	requests   sync.WaitGroup
	busy       map[string]bool // by leader

	moved      chan struct{} // closed and replaced when a leader changes
	refreshing bool
	refreshAt  time.Time
	start      startOffsets
	unreached  unreached // has a lock of its own
}

// claim is a partition that the session reads.
type claim struct {
	id    int32
	queue *consume.Partition

	committed kafkaclient.Commit // as the generation began

	leader    leader
	inRequest bool
	retryAt   time.Time
	fullSince time.Time
	fetched   cursor // as of the end of its last request
	marked    int64  // what sarama will commit
	inherited int64  // what its commits hand on

	// A request may change these.
	cursor
	located    leader // whose log the cursor was last found in
	void       bool   // the log is no longer the one that was read
	crossing   crossing
	fetchBytes int32
	lastNews   time.Time
	err        error
}

func newSession(m *member, group sarama.ConsumerGroupSession, committed map[int32]kafkaclient.Commit) *session {
	s := &session{member: m, group: group, room: wait.NewSignal(), finished: make(chan func()), busy: map[string]bool{}}
	s.moved, s.unreached.at = make(chan struct{}), map[string]time.Time{}
	s.work, s.endWork = context.WithCancel(m.life)
	for id, commit := range committed {
		s.partitions = append(s.partitions, &claim{
			id: id, queue: m.scheduler.Open(m.spec.Concurrency, s.room), committed: commit, inherited: commit.Inherited(),
			cursor: cursor{next: unknownOffset}, fetched: cursor{next: unknownOffset}, marked: math.MaxInt64, fetchBytes: firstFetchBytes,
		})
	}
	return s
}

// run returns when the generation ends, or the partitions must start again.
func (s *session) run() {
	defer s.close()
	ctx, cancel := context.WithCancel(s.group.Context())
	defer cancel()
	var outdated <-chan struct{}
	if s.ledger != nil {
		outdated = s.ledger.Outdated()
	}
	tick := time.NewTicker(markInterval)
	defer tick.Stop()
	for !slices.ContainsFunc(s.partitions, (*claim).mustRestart) {
		s.startRequests(ctx)
		select {
		case finish := <-s.finished:
			finish()
		case <-s.room:
		case <-tick.C:
			s.mark()
		case <-outdated:
			return
		case <-ctx.Done():
			return
		}
	}
}

// mustRestart waits for the records that were read of a void log: Kafka may no longer have them.
func (p *claim) mustRestart() bool {
	return !p.inRequest && p.void && p.queue.Position(p.next) == p.next
}

// close lets the running jobs finish, and marks how far they got.
func (s *session) close() {
	defer s.endWork()
	defer time.AfterFunc(s.broker.cfg.SessionTimeout/2, s.endWork).Stop()
	s.requests.Wait()
	var closing sync.WaitGroup
	for _, p := range s.partitions {
		closing.Go(p.queue.Close)
	}
	closing.Wait()
	for _, p := range s.partitions {
		p.fetched = p.cursor
	}
	s.mark()
}

// mark moves the positions to the oldest unfinished records. The group's offsets follow,
// forwards or back, for lag tools and for consumers that store no positions.
func (s *session) mark() {
	for _, p := range s.partitions {
		if p.fetched.next == unknownOffset {
			continue
		}
		position, metadata := p.fetched.position(p.queue.Position(p.fetched.next)), ""
		if s.ledger != nil {
			s.ledger.Reach(p.id, position)
			p.inherited = min(p.inherited, position.Offset)
			metadata = kafkaclient.CopyMetadata(p.inherited)
		} else {
			s.reached[p.id] = store.StoredPosition{Position: position}
		}
		s.group.MarkOffset(s.topic, p.id, position.Offset, metadata)
		if position.Offset < p.marked {
			s.group.ResetOffset(s.topic, p.id, position.Offset, metadata)
		}
		p.marked = position.Offset
	}
}

// async runs request in the background, and then its result on run's goroutine.
func (s *session) async(ctx context.Context, request func() (finish func())) {
	s.requests.Go(func() {
		select {
		case s.finished <- request():
		case <-ctx.Done():
		}
	})
}

func (s *session) startRequests(ctx context.Context) {
	now := time.Now()
	if !s.refreshing && len(s.partitions) > 0 && !now.Before(s.refreshAt) {
		s.refreshing = true
		s.async(ctx, func() func() {
			metadata, err := s.broker.metadata(ctx, s.topic)
			return func() { s.setLeaders(metadata, err) }
		})
	}
	ready, maxWait := map[string][]*claim{}, map[string]time.Duration{}
	for _, p := range s.partitions {
		address := p.leader.address
		if address == "" || p.inRequest || p.void || s.busy[address] || now.Before(p.retryAt) {
			continue
		}
		if maxWait[address] == 0 {
			maxWait[address] = s.broker.longPoll()
		}
		if p.queue.HasRoom() {
			if !p.fullSince.IsZero() && now.Sub(p.fullSince) > recheckAfter {
				p.located = leader{}
			}
			ready[address], p.fullSince = append(ready[address], p), time.Time{}
			continue
		}
		if p.fullSince.IsZero() {
			p.fullSince = now
		}
		// It cannot join a request that waits for the others, so keep that wait short
		// beside the time that it takes to make room.
		maxWait[address] = min(maxWait[address], now.Sub(p.fullSince)/2+5*time.Millisecond)
	}
	for address, partitions := range ready {
		s.busy[address] = true
		idleUntil := s.idleUntil(address, partitions)
		leaders := map[int32]leader{}
		for _, p := range partitions {
			p.inRequest, leaders[p.id] = true, p.leader
		}
		s.async(ctx, func() func() {
			s.read(ctx, address, partitions, leaders, maxWait[address], idleUntil)
			return func() { s.endRequest(address, partitions) }
		})
	}
}

// idleUntil is nil unless the request may wait for news without end. A partition of
// the same leader that is not in it would not be read for that long.
func (s *session) idleUntil(address string, asked []*claim) <-chan struct{} {
	for _, p := range s.partitions {
		if p.leader.address == address && (!slices.Contains(asked, p) || time.Since(p.lastNews) < idleAfter) {
			return nil
		}
	}
	return s.moved
}

func (s *session) endRequest(address string, partitions []*claim) {
	delete(s.busy, address)
	failed := false
	for _, p := range partitions {
		p.inRequest, p.fetched = false, p.cursor
		if p.err != nil {
			s.warn(fmt.Errorf("partition %d: %w", p.id, p.err))
			failed, p.err, p.retryAt, p.located = true, nil, time.Now().Add(retryPause), leader{}
		}
		if p.crossing.waited {
			p.retryAt = time.Now().Add(retryPause)
		}
	}
	if failed {
		s.broker.forgetRoute(s.topic)
		s.refreshAt = time.Time{}
	}
}

func (s *session) setLeaders(metadata *sarama.MetadataResponse, err error) {
	s.refreshing, s.refreshAt = false, time.Now().Add(retryPause)
	if err != nil {
		s.warn(err)
		return
	}
	leaders, err := leadersOf(metadata)
	if err != nil {
		s.warn(err)
		return
	}
	if slices.ContainsFunc(s.partitions, func(p *claim) bool { return p.leader != leaders[p.id] }) {
		close(s.moved)
		s.moved = make(chan struct{})
	}
	for _, p := range s.partitions {
		if p.leader = leaders[p.id]; p.leader.address == "" {
			s.warn(fmt.Errorf("partition %d has no leader", p.id))
		}
	}
	if !slices.ContainsFunc(s.partitions, func(p *claim) bool { return p.leader.address == "" }) {
		// Sessions that asked at the same moment would each take a connection.
		every := s.broker.cfg.MetadataRefresh
		s.refreshAt = time.Now().Add(every - rand.N(every/2))
	}
}

func (s *session) warn(err error) {
	if s.group.Context().Err() == nil {
		s.log.warn(err)
	}
}
