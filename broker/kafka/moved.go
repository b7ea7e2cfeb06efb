package kafka

import (
	"context"

	"github.com/tailrace-go/tailrace/internal/cluster"
)

// These have moved to internal/cluster.
type (
	Reader    = cluster.Reader
	TopicInfo = cluster.TopicInfo
)

// Lag has moved to internal/cluster.
func (b *Broker) Lag(ctx context.Context, readers []Reader) (map[string]int64, error) {
	return b.client.Lag(ctx, readers)
}

// DescribeTopics has moved to internal/cluster.
func (b *Broker) DescribeTopics(ctx context.Context, topics ...string) ([]TopicInfo, error) {
	return b.client.DescribeTopics(ctx, topics...)
}

// ReadBack has moved to internal/cluster.
func (b *Broker) ReadBack(ctx context.Context, topic string, partition int32, offsets []int64) (map[int64]string, cluster.Span, error) {
	return b.client.ReadBack(ctx, topic, partition, offsets)
}
