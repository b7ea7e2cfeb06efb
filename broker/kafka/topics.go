package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker"
)

// CreateTopics implements [broker.Broker]. It looks before it creates, so a
// client that may not create topics starts once they exist.
func (b *Broker) CreateTopics(ctx context.Context, topics ...broker.Topic) error {
	var missing []broker.Topic
	seen := map[string]bool{}
	for _, topic := range topics {
		if seen[topic.Name] {
			continue
		}
		seen[topic.Name] = true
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
				NumPartitions:     int32(min(cmp.Or(topic.Partitions, brokerDefault), math.MaxInt32)),
				ReplicationFactor: int16(min(cmp.Or(topic.ReplicationFactor, brokerDefault), math.MaxInt16)),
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
