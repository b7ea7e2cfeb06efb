package kafka

import (
	"context"
	"sync"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
)

// startIn returns the handler's start in a log. If that was fixed, it may have expired since.
func (s *session) startIn(ctx context.Context, log partitionLog) (int64, error) {
	if s.spec.Start == nil {
		return log.first, nil
	}
	return s.startOf(ctx, log.address, log.partition)
}

// startOffsets is where a handler that skips the past begins in each partition, as its
// first instance found it. It is unknownOffset for a partition that had no leader then.
type startOffsets struct {
	mu    sync.Mutex
	fixed map[int32]int64
}

func (s *session) startOf(ctx context.Context, leader string, partition int32) (int64, error) {
	found, err := s.offsetOfStart(ctx, leader, partition)
	if err != nil || s.spec.Start.Fix == nil {
		return found, err
	}
	s.start.mu.Lock()
	defer s.start.mu.Unlock()
	if s.start.fixed == nil {
		if s.start.fixed, err = s.fixStart(ctx); err != nil {
			return unknownOffset, err
		}
	}
	switch fixed, existed := s.start.fixed[partition]; {
	case !existed: // it was added later, so all of it is new
		return 0, nil
	case fixed == unknownOffset:
		return found, nil
	default: // what the moment means only moves forward, unless the log was cut short or replaced
		return min(fixed, found), nil
	}
}

func (s *session) fixStart(ctx context.Context) (map[int32]int64, error) {
	metadata, err := s.broker.metadata(ctx, s.topic)
	if err != nil {
		return nil, err
	}
	leaders, err := leadersOf(metadata)
	if err != nil {
		return nil, err
	}
	found, down := map[int32]int64{}, map[string]bool{"": true}
	for partition, leader := range leaders {
		if found[partition] = unknownOffset; !down[leader.address] {
			found[partition], err = s.offsetOfStart(ctx, leader.address, partition)
			down[leader.address] = err != nil
		}
	}
	fixed, err := s.spec.Start.Fix(ctx, found)
	if err != nil {
		return nil, err
	}
	return fixed, nil
}

// offsetOfStart returns the first offset whose record is from the handler's start or later.
func (s *session) offsetOfStart(ctx context.Context, leader string, partition int32) (int64, error) {
	// The end comes first: read second, it could lie past a record that arrived
	// between the two questions.
	end, err := s.offsetAt(ctx, leader, partition, sarama.OffsetNewest)
	if err != nil {
		return unknownOffset, err
	}
	first, err := s.offsetAt(ctx, leader, partition, s.spec.Start.At.UnixMilli())
	if err != nil || first >= 0 {
		return min(first, end), err
	}
	return end, nil
}

// offsetAt asks a partition's leader for the offset of a time, or of one of the log's ends.
func (s *session) offsetAt(ctx context.Context, leader string, partition int32, time int64) (int64, error) {
	request := sarama.NewOffsetRequest(kafkaclient.Version)
	request.AddBlock(s.topic, partition, time, 1)
	var response *sarama.OffsetResponse
	err := s.broker.request(ctx, leader, func(node *sarama.Broker) (err error) {
		response, err = node.GetAvailableOffsets(request)
		return err
	})
	if err != nil {
		return unknownOffset, err
	}
	switch block := response.GetBlock(s.topic, partition); {
	case block == nil:
		return unknownOffset, sarama.ErrIncompleteResponse
	case block.Err != sarama.ErrNoError:
		return unknownOffset, kafkaclient.Explain(block.Err)
	default:
		return block.Offset, nil
	}
}
