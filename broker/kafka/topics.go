package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker"
)

// CreateTopics implements [broker.Broker]. It looks before it creates, so a
// client that may not create topics starts once they exist.
func (b *Broker) CreateTopics(ctx context.Context, topics ...broker.Topic) error {
	var missing []broker.Topic
	for _, topic := range topics {
		metadata, err := b.metadata(ctx, topic.Name)
		if err != nil {
			return err
		}
		if _, err := routeOf(metadata); err != nil {
			missing = append(missing, topic)
		}
	}
	if len(missing) == 0 {
		return nil
	}
	return b.client.WithAdmin(ctx, func(_ sarama.Client, admin sarama.ClusterAdmin) error {
		var errs []error
		for _, topic := range missing {
			const brokerDefault = -1
			detail := &sarama.TopicDetail{
				NumPartitions:     int32(cmp.Or(topic.Partitions, brokerDefault)),
				ReplicationFactor: int16(cmp.Or(topic.ReplicationFactor, brokerDefault)),
				ConfigEntries:     map[string]*string{},
			}
			for name, value := range topic.Config {
				detail.ConfigEntries[name] = &value
			}
			if err := admin.CreateTopic(topic.Name, detail, false); err != nil && !errors.Is(err, sarama.ErrTopicAlreadyExists) {
				errs = append(errs, fmt.Errorf("create topic %s: %w", topic.Name, err))
			}
		}
		return errors.Join(errs...)
	})
}

// startOffsets returns the offset in each partition at which start begins.
func (b *Broker) startOffsets(ctx context.Context, topic string, start *broker.Start) (map[int32]int64, error) {
	offsets := map[int32]int64{}
	err := b.client.WithAdmin(ctx, func(client sarama.Client, _ sarama.ClusterAdmin) error {
		partitions, err := client.Partitions(topic)
		if err != nil {
			return err
		}
		for _, p := range partitions {
			// The end comes first: read second, it could lie past a record that
			// arrived between the two questions.
			end, err := client.GetOffset(topic, p, sarama.OffsetNewest)
			if err != nil {
				return err
			}
			first, err := client.GetOffset(topic, p, start.At.UnixMilli())
			if err != nil {
				return err
			}
			if offsets[p] = end; first >= 0 {
				offsets[p] = min(first, end)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return start.Fix(ctx, offsets)
}
