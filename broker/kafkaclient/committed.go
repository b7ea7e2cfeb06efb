package kafkaclient

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
)

// Commit is a group's offset in a partition, which is -1 where it has none.
type Commit struct {
	Offset   int64
	Metadata string
}

// copyMark begins the metadata of a commit that only copies a position in some
// database. It may be a restored copy's, or ahead of a database that was restored.
const copyMark = "tailrace inherited="

// CopyMetadata is the metadata of such a commit. It hands on the last plain offset.
func CopyMetadata(inherited int64) string { return copyMark + strconv.FormatInt(inherited, 10) }

// Plain reports whether the commit is that of a consumer that stores no positions.
func (c Commit) Plain() bool { return !strings.HasPrefix(c.Metadata, copyMark) }

// Inherited returns the last plain offset, or -1. A handler with no stored position
// starts there.
func (c Commit) Inherited() int64 {
	if c.Plain() {
		return c.Offset
	}
	if offset, err := strconv.ParseInt(strings.TrimPrefix(c.Metadata, copyMark), 10, 64); err == nil {
		return offset
	}
	return -1
}

// Committed returns the group's commit in each of the partitions.
func (c *Client) Committed(ctx context.Context, group, topic string, partitions []int32) (map[int32]Commit, error) {
	commits := map[int32]Commit{}
	if len(partitions) == 0 {
		return commits, nil
	}
	err := c.WithAdmin(ctx, func(_ sarama.Client, admin sarama.ClusterAdmin) error {
		committed, err := admin.ListConsumerGroupOffsets(group, map[string][]int32{topic: partitions})
		if errors.Is(err, sarama.ErrGroupIDNotFound) { // some brokers say so in place of -1
			for _, p := range partitions {
				commits[p] = Commit{Offset: -1}
			}
			return nil
		}
		if err != nil {
			return err
		}
		for _, p := range partitions {
			switch block := committed.GetBlock(topic, p); {
			case block == nil:
				return sarama.ErrIncompleteResponse
			case block.Err != sarama.ErrNoError:
				return Explain(block.Err)
			default:
				commits[p] = Commit{block.Offset, block.Metadata}
			}
		}
		return nil
	})
	return commits, err
}

// HasMembers reports whether any process is in a consumer group.
func (c *Client) HasMembers(ctx context.Context, group string) (has bool, err error) {
	err = c.WithAdmin(ctx, func(_ sarama.Client, admin sarama.ClusterAdmin) error {
		groups, err := admin.DescribeConsumerGroups([]string{group})
		switch {
		case err != nil:
			return err
		case len(groups) == 0:
			return sarama.ErrIncompleteResponse
		case groups[0].Err != sarama.ErrNoError && groups[0].Err != sarama.ErrGroupIDNotFound:
			return Explain(groups[0].Err)
		}
		has = len(groups[0].Members) > 0
		return nil
	})
	return has, err
}
