package kafka

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	// markInterval is how often positions are given to sarama, which commits them each second.
	markInterval = 250 * time.Millisecond
	// retryPause follows trouble with a partition.
	retryPause = 250 * time.Millisecond
	// unknownOffset is that of a partition whose start has yet to be found.
	unknownOffset = -1
)

// session is one generation of the group. It has one request in flight to each
// leader, for those of its partitions that have room.
//
// Only run's goroutine touches the fields, apart from a partition that is in a request.
type session struct {
	*member
	group sarama.ConsumerGroupSession
	// work is the context of its messages. It outlives the session for a while,
	// so that a rebalance lets quick jobs finish and does not wait for slow ones.
	work    context.Context
	endWork context.CancelFunc

	partitions []*claim
	room       wait.Signal
	finished   chan func() // a request's last step, for run's goroutine
	requests   sync.WaitGroup
	busy       map[string]bool // by leader

	refreshing bool
	refreshAt  time.Time
	start      startOffsets
}

// claim is a partition that the session reads.
type claim struct {
	id    int32
	queue *consume.Partition

	leader      string // "" while it has none
	leaderEpoch int32
	inRequest   bool
	retryAt     time.Time
	fullSince   time.Time
	position    int64 // next, as of the end of its last request
	marked      int64 // what sarama will commit

	// A request may change these.
	next       int64 // the offset to fetch
	committed  int64 // the group's, or the last that was outside the log; -1 for none
	fetchBytes int32
	err        error
}

func newSession(m *member, group sarama.ConsumerGroupSession, committed map[int32]int64) *session {
	s := &session{member: m, group: group, room: wait.NewSignal(), finished: make(chan func()), busy: map[string]bool{}}
	s.work, s.endWork = context.WithCancel(m.life)
	for id, offset := range committed {
		s.partitions = append(s.partitions, &claim{
			id: id, queue: m.scheduler.Open(m.spec.Concurrency, s.room),
			next: unknownOffset, position: unknownOffset, committed: offset, marked: offset, fetchBytes: firstFetchBytes,
		})
	}
	return s
}

func (s *session) run() {
	defer s.close()
	tick := time.NewTicker(markInterval)
	defer tick.Stop()
	for ctx := s.group.Context(); len(s.partitions) > 0; {
		s.startRequests(ctx)
		select {
		case finish := <-s.finished:
			finish()
		case <-s.room:
		case <-tick.C:
			s.mark()
		case <-ctx.Done():
			return
		}
	}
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
		p.position = p.next
	}
	s.mark()
}

// mark moves the group's offsets to the oldest unfinished records, forwards or back.
func (s *session) mark() {
	for _, p := range s.partitions {
		if p.position != unknownOffset {
			offset := p.queue.Position(p.position)
			s.group.MarkOffset(s.topic, p.id, offset, "")
			if offset < p.marked {
				s.group.ResetOffset(s.topic, p.id, offset, "")
			}
			p.marked = offset
		}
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
	if !s.refreshing && !now.Before(s.refreshAt) {
		s.refreshing = true
		s.async(ctx, func() func() {
			metadata, err := s.broker.metadata(ctx, s.topic)
			return func() { s.setLeaders(metadata, err) }
		})
	}
	ready, maxWait := map[string][]*claim{}, map[string]time.Duration{}
	for _, p := range s.partitions {
		if p.leader == "" || p.inRequest || s.busy[p.leader] || now.Before(p.retryAt) {
			continue
		}
		if maxWait[p.leader] == 0 {
			maxWait[p.leader] = min(longPoll, s.broker.cfg.Timeout/4)
		}
		if p.queue.HasRoom() {
			ready[p.leader], p.fullSince = append(ready[p.leader], p), time.Time{}
			continue
		}
		if p.fullSince.IsZero() {
			p.fullSince = now
		}
		// It cannot join a request that waits for the others, so keep that wait short
		// beside the time that it takes to make room.
		maxWait[p.leader] = min(maxWait[p.leader], now.Sub(p.fullSince)/2+5*time.Millisecond)
	}
	for leader, partitions := range ready {
		s.busy[leader] = true
		epochs := map[int32]int32{}
		for _, p := range partitions {
			p.inRequest, epochs[p.id] = true, p.leaderEpoch
		}
		s.async(ctx, func() func() {
			s.read(ctx, leader, partitions, epochs, maxWait[leader])
			return func() { s.endRequest(leader, partitions) }
		})
	}
}

func (s *session) endRequest(leader string, partitions []*claim) {
	delete(s.busy, leader)
	failed := false
	for _, p := range partitions {
		p.inRequest, p.position = false, p.next
		if p.err != nil {
			s.warn(fmt.Errorf("partition %d: %w", p.id, p.err))
			failed, p.err, p.retryAt = true, nil, time.Now().Add(retryPause)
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
	for _, p := range s.partitions {
		if p.leader, p.leaderEpoch = leaders[p.id].address, leaders[p.id].epoch; p.leader == "" {
			s.warn(fmt.Errorf("partition %d has no leader", p.id))
		}
	}
	if !slices.ContainsFunc(s.partitions, func(p *claim) bool { return p.leader == "" }) {
		s.refreshAt = time.Now().Add(s.broker.cfg.MetadataRefresh)
	}
}

func (s *session) warn(err error) {
	if s.group.Context().Err() == nil {
		s.log.Error("", err, nil)
	}
}

type leader struct {
	address string // "" for none
	epoch   int32
}

// leadersOf has an entry for each partition of the metadata's one topic.
func leadersOf(metadata *sarama.MetadataResponse) (map[int32]leader, error) {
	leaders := map[int32]leader{}
	for _, topic := range metadata.Topics {
		if topic.Err != sarama.ErrNoError {
			return nil, kafkaclient.Explain(topic.Err)
		}
		for _, p := range topic.Partitions {
			leaders[p.ID] = leader{}
			if i := slices.IndexFunc(metadata.Brokers, func(n *sarama.Broker) bool { return n.ID() == p.Leader }); i >= 0 {
				leaders[p.ID] = leader{metadata.Brokers[i].Addr(), p.LeaderEpoch}
			}
		}
	}
	return leaders, nil
}
