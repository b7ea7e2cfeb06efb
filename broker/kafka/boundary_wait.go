package kafka

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/internal/header"
)

const (
	// boundaryPoll is as often as positions are saved.
	boundaryPoll = time.Second
	// maxPassed bounds a partition's memory. To forget one costs only another look.
	maxPassed = 64
)

// crossing is a partition's way past boundaries. While it waits nothing is fetched
// for it, so it takes none of the room that the other partitions need to get there.
type crossing struct {
	passed map[string]bool // by the header's value
	named  string
	ends   []int64 // nil unless it has stopped at the one named
	waited bool    // it has looked, and the group was not there yet
}

func (c *crossing) pass(named string) {
	if c.passed == nil || len(c.passed) == maxPassed {
		c.passed = map[string]bool{}
	}
	c.passed[named] = true
}

// unreached is when the group was last found short of each boundary. All the partitions
// of a session that wait at one share that look.
type unreached struct {
	mu sync.Mutex
	at map[string]time.Time
}

// untilBoundary cuts records off before the first that has to wait, and returns the offset to fetch next.
func (p *claim) untilBoundary(records []*sarama.ConsumerMessage, next int64) ([]*sarama.ConsumerMessage, int64) {
	for i, record := range records {
		named := lastHeader(record.Headers, header.Follows)
		if named == nil || p.crossing.passed[string(named)] {
			continue
		}
		// One that was copied from another log, or has outlived its own, could wait for ever.
		b, ok := parseBoundary(string(named))
		if ok && b.topicID == p.topicID && int(p.id) < len(b.ends) && b.ends[p.id] <= record.Offset {
			p.crossing.named, p.crossing.ends = string(named), b.ends
			return records[:i], record.Offset
		}
		p.crossing.pass(string(named))
	}
	return records, next
}

// cross reports whether p may be fetched now.
func (s *session) cross(ctx context.Context, p *claim) (bool, error) {
	c := &p.crossing
	if c.ends == nil {
		return true, nil
	}
	reached, err := s.hasReached(ctx, p)
	if err != nil {
		return false, fmt.Errorf("find how far the other partitions are: %w", err)
	}
	if !reached {
		c.waited = true
		return false, nil
	}
	c.pass(c.named)
	waited := c.waited
	if c.ends, c.waited = nil, false; waited {
		p.located = leader{} // its log may have changed meanwhile
	}
	return !waited, nil
}

func (s *session) hasReached(ctx context.Context, p *claim) (bool, error) {
	s.unreached.mu.Lock()
	defer s.unreached.mu.Unlock()
	named, ends := p.crossing.named, p.crossing.ends
	last, known := s.unreached.at[named]
	if time.Since(last) < boundaryPoll {
		return false, nil
	}
	behind, err := s.firstBehind(ctx, boundary{p.topicID, ends})
	if err != nil {
		return false, err
	}
	if behind < 0 {
		delete(s.unreached.at, named)
		return true, nil
	}
	if !known {
		s.log.log.Info("records wait for older ones, from before the topic gained partitions", "in_partition", behind, "until_offset", ends[behind])
	}
	s.unreached.at[named] = time.Now()
	return false, nil
}

// firstBehind returns a partition in which the group is short of b, or -1.
func (s *session) firstBehind(ctx context.Context, b boundary) (int32, error) {
	metadata, err := s.broker.metadata(ctx, s.topic)
	if err != nil {
		return -1, err
	}
	leaders, err := leadersOf(metadata)
	if err != nil {
		return -1, err
	}
	var used []int32
	for id := range int32(min(len(b.ends), len(leaders))) {
		if b.ends[id] > 0 {
			used = append(used, id)
		}
	}
	finished, err := s.finishedOffsets(ctx, b.topicID, used)
	if err != nil {
		return -1, err
	}
	for _, id := range used {
		if finished[id] >= b.ends[id] {
			continue
		}
		if leaders[id].address == "" {
			return id, nil
		}
		// Its log may have been cut short.
		if end, err := s.offsetAt(ctx, leaders[id].address, id, sarama.OffsetNewest); err != nil || finished[id] < end {
			return id, err
		}
	}
	return -1, nil
}

// finishedOffsets returns, for each partition, the offset below which the group has nothing left to do.
func (s *session) finishedOffsets(ctx context.Context, topicID string, partitions []int32) (map[int32]int64, error) {
	finished := map[int32]int64{}
	if s.ledger != nil {
		stored, err := s.ledger.Saved(ctx)
		if err != nil {
			return nil, err
		}
		for _, position := range stored {
			if finished[position.Partition] = position.Offset; isOtherTopic(position.TopicID, topicID) {
				finished[position.Partition] = 0
			}
		}
	}
	var unstored []int32
	for _, id := range partitions {
		if _, stored := finished[id]; !stored {
			unstored = append(unstored, id)
		}
	}
	commits, err := s.broker.client.Committed(ctx, s.spec.Group, s.topic, unstored)
	for id, commit := range commits {
		finished[id] = max(s.trusted(commit), 0)
	}
	return finished, err
}
