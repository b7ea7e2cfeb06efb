package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/internal/header"
)

// boundaryPoll is as often as positions are saved.
const boundaryPoll = time.Second

// crossing is a partition's way past a boundary. While it waits nothing is fetched
// for it, so it takes none of the room that the other partitions need to get there.
type crossing struct {
	named   string  // the header's value
	ends    []int64 // nil once the group has reached them
	waiting bool    // it has looked, and the group had not
}

// untilBoundary cuts records off before the first that has to wait, and returns the offset to fetch next.
func (p *claim) untilBoundary(records []*sarama.ConsumerMessage, next int64) ([]*sarama.ConsumerMessage, int64) {
	for i, record := range records {
		named := lastHeader(record.Headers, header.Follows)
		if named == nil || string(named) == p.crossing.named {
			continue
		}
		// One that was copied from another log, or has outlived its own, could wait for ever.
		b, ok := parseBoundary(string(named))
		if ok && b.topicID == p.topicID && int(p.id) < len(b.ends) && b.ends[p.id] <= record.Offset {
			p.crossing = crossing{named: string(named), ends: b.ends}
			return records[:i], record.Offset
		}
	}
	return records, next
}

// cross reports whether p may read on.
func (s *session) cross(ctx context.Context, p *claim) (bool, error) {
	if p.crossing.ends == nil {
		return true, nil
	}
	behind, err := s.firstBehind(ctx, p)
	if err != nil {
		return false, fmt.Errorf("find how far the other partitions are: %w", err)
	}
	if behind < 0 {
		p.crossing = crossing{named: p.crossing.named}
		return true, nil
	}
	if !p.crossing.waiting {
		s.log.log.Info("a partition waits for older records, from before the topic gained partitions",
			"partition", p.id, "in_partition", behind, "until_offset", p.crossing.ends[behind])
	}
	p.crossing.waiting = true
	return false, nil
}

// firstBehind returns another partition in which the group is short of p's boundary, or -1.
func (s *session) firstBehind(ctx context.Context, p *claim) (int32, error) {
	metadata, err := s.broker.metadata(ctx, s.topic)
	if err != nil {
		return -1, err
	}
	leaders, err := leadersOf(metadata)
	if err != nil {
		return -1, err
	}
	var others []int32
	for id := range int32(min(len(p.crossing.ends), len(leaders))) {
		if id != p.id && p.crossing.ends[id] > 0 {
			others = append(others, id)
		}
	}
	finished, err := s.finishedOffsets(ctx, p.topicID, others)
	if err != nil {
		return -1, err
	}
	for _, id := range others {
		if finished[id] >= p.crossing.ends[id] {
			continue
		}
		if leaders[id].address == "" {
			return -1, fmt.Errorf("partition %d has no leader", id)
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
