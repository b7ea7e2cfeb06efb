package kafka

import (
	"cmp"
	"context"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/store"
)

// partitionLog is one partition's log, as its leader has it now.
type partitionLog struct {
	leader
	partition  int32
	first, end int64
}

// locate makes sure that p's cursor is a place in the leader's log. It runs before the
// first fetch, and after anything that may have changed the log. It sets p.void if the
// partition must start again.
func (s *session) locate(ctx context.Context, leader leader, p *claim) (err error) {
	log := partitionLog{leader: leader, partition: p.id}
	if log.first, err = s.offsetAt(ctx, leader.address, p.id, sarama.OffsetOldest); err != nil {
		return err
	}
	if log.end, err = s.offsetAt(ctx, leader.address, p.id, sarama.OffsetNewest); err != nil {
		return err
	}
	if p.next == unknownOffset {
		return s.begin(ctx, log, p)
	}
	metadata, err := s.broker.metadata(ctx, s.topic)
	if err != nil {
		return err
	}
	log.topicID = topicIDOf(metadata)
	gap, next, err := s.check(ctx, log, p.position(p.next))
	if err != nil || gap == nil {
		return err
	}
	if p.void = gap.Cause != store.GapExpired; p.void {
		return nil
	}
	if err := s.recordGap(ctx, p.id, *gap, next); err != nil {
		return err
	}
	p.note(unknownEpoch, p.next)
	p.next = next.Offset
	return nil
}

// begin gives p its first cursor.
func (s *session) begin(ctx context.Context, log partitionLog, p *claim) error {
	from, stored := s.stored[p.id]
	switch kafkas := p.committed; {
	case !stored:
		start, err := s.startIn(ctx, log)
		if err != nil {
			return err
		}
		from.Position = store.Position{Epoch: unknownEpoch, Offset: s.trusted(kafkas)}
		if from.Offset < 0 || start > log.first {
			from.Offset = max(from.Offset, start)
		}
	case kafkas.Plain() && kafkas.Offset > from.Offset && kafkas.Offset <= log.end && !isOtherTopic(from.TopicID, log.topicID):
		// The last release commits only to Kafka. What it has read is read again, in case this
		// database has lost it, unless the inbox would no longer know the repeats.
		if from.Forgotten {
			from.Epoch, from.Offset = unknownEpoch, kafkas.Offset
		} else if from.Offset < log.first {
			from.Epoch, from.Offset = unknownEpoch, min(kafkas.Offset, log.first)
		}
	}
	gap, next, err := s.check(ctx, log, from.Position)
	if err != nil {
		return err
	}
	if gap != nil {
		if err := s.recordGap(ctx, p.id, *gap, next); err != nil {
			return err
		}
	}
	p.cursor = cursorAt(next)
	return nil
}

// trusted is as much of the group's offset as counts where no position is stored.
func (s *session) trusted(committed kafkaclient.Commit) int64 {
	if s.ledger == nil {
		return committed.Offset
	}
	return committed.Inherited()
}

// check returns where to go on from a position, and the gap if that is not the position itself.
func (s *session) check(ctx context.Context, log partitionLog, from store.Position) (*store.Gap, store.Position, error) {
	next := store.Position{TopicID: log.topicID, Epoch: unknownEpoch}
	gap := &store.Gap{TopicID: cmp.Or(from.TopicID, log.topicID), From: from.Offset, To: from.Offset}
	if isOtherTopic(from.TopicID, log.topicID) {
		gap.Cause, next.Offset = store.GapReplaced, log.first
		return gap, next, nil
	}
	if from.Offset < log.first {
		gap.Cause, gap.To, next.Offset = store.GapExpired, log.first, log.first
		return gap, next, nil
	}
	cut, err := s.cutAt(ctx, log, from)
	if err != nil || cut == from.Offset {
		next.Epoch, next.Offset = from.Epoch, from.Offset
		return nil, next, err
	}
	gap.Cause, gap.From, next.Offset = store.GapTruncated, cut, cut
	return gap, next, nil
}

// cutAt returns the offset up to which the log is still the one in which from was
// reached. Where the epochs cannot tell, that is the handler's start.
func (s *session) cutAt(ctx context.Context, log partitionLog, from store.Position) (int64, error) {
	elected := from.Epoch != unknownEpoch && log.epoch != from.Epoch
	if from.Offset <= log.end && (!elected || from.Offset == log.first) {
		return from.Offset, nil
	}
	newer := elected && log.epoch > from.Epoch
	if from.Offset <= log.end {
		batch, err := s.batchAt(ctx, log, from.Offset-1)
		if err != nil || batch == nil || batch.FirstOffset >= from.Offset || batch.PartitionLeaderEpoch == from.Epoch {
			return from.Offset, err // compaction can have removed the record
		}
		newer = batch.PartitionLeaderEpoch > from.Epoch
	}
	if !newer {
		start, err := s.startIn(ctx, log)
		return max(min(start, from.Offset-1), log.first), err
	}
	// Epochs only rise along a log, and the first record of a later one is where it was cut.
	low, high := log.first, min(from.Offset-1, log.end)
	for low < high {
		middle := low + (high-low)/2
		switch batch, err := s.batchAt(ctx, log, middle); {
		case err != nil:
			return 0, err
		case batch == nil || batch.PartitionLeaderEpoch > from.Epoch:
			high = middle
		default:
			low = middle + 1
		}
	}
	return low, nil
}

// batchAt returns the batch that has an offset, or else the next, or nil.
func (s *session) batchAt(ctx context.Context, log partitionLog, offset int64) (*sarama.RecordBatch, error) {
	request := &sarama.FetchRequest{Version: fetchVersion, MaxBytes: 1, SessionEpoch: -1} // the first batch comes whole
	request.AddBlock(s.topic, log.partition, offset, 1, log.epoch)
	var response *sarama.FetchResponse
	err := s.broker.request(ctx, log.address, func(node *sarama.Broker) (err error) {
		response, err = node.Fetch(request)
		return err
	})
	if err != nil {
		return nil, err
	}
	switch block := response.GetBlock(s.topic, log.partition); {
	case block == nil:
		return nil, sarama.ErrIncompleteResponse
	case block.Err != sarama.ErrNoError:
		return nil, kafkaclient.Explain(block.Err)
	case len(block.RecordsSet) == 0:
		return nil, nil
	default:
		return block.RecordsSet[0].RecordBatch, nil
	}
}

func (s *session) recordGap(ctx context.Context, partition int32, gap store.Gap, next store.Position) error {
	if s.ledger != nil {
		if err := s.ledger.RecordGap(ctx, partition, gap, next); err != nil {
			return fmt.Errorf("record a gap in the database: %w", err)
		}
	}
	if gap.Cause == store.GapExpired {
		s.log.log.Warn("Kafka deleted records before the handler read them; give the topic a longer retention",
			"partition", partition, "count", gap.To-gap.From)
	} else {
		s.log.log.Warn("the handler's position is no longer in Kafka's log, so records may be lost",
			"partition", partition, "cause", gap.Cause, "position", gap.To, "resumes_at", next.Offset)
	}
	return nil
}
