package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/IBM/sarama"
)

// Reader is a consumer group on one topic.
type Reader struct {
	Group string
	Topic string
	// Start is where it begins in each partition, if not at the oldest record.
	Start map[int32]int64
	// Stored is set for a handler whose database decides where it is, and has those positions.
	Stored map[int32]int64
	// Expired is told of records that were deleted past a stored position.
	Expired func(partition int32, lost Span)
	// Unread, if set, is told the time of each partition's first unread record.
	Unread func(since time.Time)
}

// ErrUnreachable means that no broker has answered.
var ErrUnreachable = sarama.ErrOutOfBrokers

// Lag counts the records that each group has yet to commit, over all its topics.
// With an error it still has the groups that could be counted in full.
func (c *Client) Lag(ctx context.Context, readers []Reader) (map[string]int64, error) {
	lag, deadline := map[string]int64{}, time.Now().Add(lookTime)
	err := c.WithAdmin(ctx, func(client sarama.Client, admin sarama.ClusterAdmin) error {
		spans, failed := map[string]map[int32]Span{}, map[string]bool{}
		var errs []error
		for _, r := range readers {
			var n int64
			var err error
			if err = ctx.Err(); err == nil && spans[r.Topic] == nil {
				spans[r.Topic], err = Spans(client, admin, r.Topic)
			}
			if err == nil {
				n, err = c.lagOf(ctx, client, admin, r, spans[r.Topic], deadline)
			}
			if lag[r.Group] += n; err != nil {
				failed[r.Group] = true
				errs = append(errs, fmt.Errorf("topic %s: %w", r.Topic, err))
			}
		}
		for group := range failed {
			delete(lag, group)
		}
		if len(errs) > 0 {
			return errs[0] // as a rule, the others have the same cause
		}
		return nil
	})
	return lag, err
}

func (c *Client) lagOf(ctx context.Context, client sarama.Client, admin sarama.ClusterAdmin,
	r Reader, spans map[int32]Span, deadline time.Time,
) (lag int64, err error) {
	partitions := slices.Collect(maps.Keys(spans))
	committed, err := admin.ListConsumerGroupOffsets(r.Group, map[string][]int32{r.Topic: partitions})
	if err != nil && !errors.Is(err, sarama.ErrGroupIDNotFound) {
		return 0, err
	}
	for p, span := range spans {
		next := r.Start[p]
		if block := committed.GetBlock(r.Topic, p); block != nil && block.Err != sarama.ErrNoError {
			return 0, Explain(block.Err)
		} else if block != nil && block.Offset >= 0 {
			if next = block.Offset; r.Stored != nil {
				next = max(Commit{block.Offset, block.Metadata}.Inherited(), r.Start[p])
			}
		}
		if stored, known := r.Stored[p]; known {
			if next = stored; stored < span.First {
				r.Expired(p, Span{First: stored, End: span.First})
			}
		}
		if left := (Span{First: max(next, span.First), End: span.End}); left.First < left.End {
			records, since := c.backlog(ctx, client, place{r.Group, r.Topic, p}, left, deadline)
			if lag += records; r.Unread != nil && since.Unix() > 0 {
				r.Unread(since)
			}
		}
	}
	return lag, nil
}

// Span is the offsets that a partition holds: from First to just before End.
type Span struct{ First, End int64 }

// Spans returns the span of each partition of topic.
func Spans(client sarama.Client, admin sarama.ClusterAdmin, topic string) (map[int32]Span, error) {
	partitions, err := client.Partitions(topic)
	if err != nil {
		return nil, err
	}
	var edges [2]map[int32]*sarama.OffsetResult
	for i, edge := range []int64{sarama.OffsetOldest, sarama.OffsetNewest} {
		asked := map[int32]int64{}
		for _, p := range partitions {
			asked[p] = edge
		}
		answer, err := admin.ListOffsets(map[string]map[int32]int64{topic: asked}, nil)
		if err != nil {
			return nil, err
		}
		edges[i] = answer[topic]
	}
	spans := map[int32]Span{}
	for _, p := range partitions {
		for _, edge := range edges {
			if edge[p] == nil {
				return nil, sarama.ErrIncompleteResponse
			}
			if err := edge[p].Err; err != nil && !errors.Is(err, sarama.ErrNoError) {
				return nil, err
			}
		}
		spans[p] = Span{First: edges[0][p].Offset, End: edges[1][p].Offset}
	}
	return spans, nil
}

// TopicInfo is a topic as the cluster describes it.
type TopicInfo struct {
	Name    string
	Missing bool
	// Err is why a topic that may exist could not be described.
	Err        error
	Partitions int
	// Replicas and InSync are the least of any partition.
	Replicas, InSync int
	// Config has the topic's settings, the cluster's defaults among them.
	Config map[string]string
}

// DescribeTopics describes each of the topics. It creates none.
func (c *Client) DescribeTopics(ctx context.Context, topics ...string) (infos []TopicInfo, err error) {
	err = c.WithAdmin(ctx, func(_ sarama.Client, admin sarama.ClusterAdmin) error {
		if len(topics) == 0 { // to the protocol that would mean all
			_, _, err := admin.DescribeCluster()
			return err
		}
		described, err := admin.DescribeTopics(topics)
		for _, topic := range described {
			infos = append(infos, describeTopic(admin, topic))
		}
		return err
	})
	return infos, err
}

func describeTopic(admin sarama.ClusterAdmin, topic *sarama.TopicMetadata) TopicInfo {
	info := TopicInfo{Name: topic.Name, Partitions: len(topic.Partitions)}
	if info.Missing = topic.Err == sarama.ErrUnknownTopicOrPartition; info.Missing {
		return info
	}
	if topic.Err != sarama.ErrNoError {
		info.Err = topic.Err
		return info
	}
	for i, p := range topic.Partitions {
		if i == 0 {
			info.Replicas, info.InSync = len(p.Replicas), len(p.Isr)
		}
		info.Replicas, info.InSync = min(info.Replicas, len(p.Replicas)), min(info.InSync, len(p.Isr))
	}
	info.Config, info.Err = topicConfig(admin, topic.Name)
	return info
}

// Compacted reports whether a topic is known to be compacted.
func (c *Client) Compacted(ctx context.Context, topic string) (compacted bool, err error) {
	err = c.WithAdmin(ctx, func(_ sarama.Client, admin sarama.ClusterAdmin) error {
		config, err := topicConfig(admin, topic)
		compacted = strings.Contains(config["cleanup.policy"], "compact")
		if errors.Is(err, sarama.ErrTopicAuthorizationFailed) || errors.Is(err, sarama.ErrUnsupportedVersion) {
			return nil
		}
		return err
	})
	return compacted, err
}

func topicConfig(admin sarama.ClusterAdmin, topic string) (map[string]string, error) {
	results, err := admin.DescribeConfigs([]*sarama.ConfigResource{{Type: sarama.TopicResource, Name: topic}}, sarama.DescribeConfigsOptions{})
	config := map[string]string{}
	for _, result := range results {
		if result.ErrorCode != sarama.ErrNoError {
			return nil, result.ErrorCode
		}
		for _, entry := range result.Configs {
			config[entry.Name] = entry.Value
		}
	}
	return config, err
}
