package kafka

import (
	"context"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafkaclient"
)

// startOffsets returns the offset in each partition at which start begins. Each
// lies within the partition's log. A partition that was added since has none.
func (b *Broker) startOffsets(ctx context.Context, topic string, start *broker.Start) (map[int32]int64, error) {
	var spans map[int32]kafkaclient.Span
	found := map[int32]int64{}
	err := b.client.WithAdmin(ctx, func(client sarama.Client, admin sarama.ClusterAdmin) (err error) {
		// The ends come first: read second, one could lie past a record that
		// arrived between the two questions.
		if spans, err = kafkaclient.Spans(client, admin, topic); err != nil {
			return err
		}
		for p, span := range spans {
			first, err := client.GetOffset(topic, p, start.At.UnixMilli())
			if err != nil {
				return err
			}
			if found[p] = span.End; first >= 0 {
				found[p] = min(first, span.End)
			}
		}
		return nil
	})
	if err != nil || start.Fix == nil {
		return found, err
	}
	fixed, err := start.Fix(ctx, found)
	offsets := map[int32]int64{}
	for p, span := range spans {
		if offset, ok := fixed[p]; ok {
			// What At means only moves forward, unless the log was cut short or replaced.
			offsets[p] = max(min(offset, found[p]), span.First)
		}
	}
	return offsets, err
}
