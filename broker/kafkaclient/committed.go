package kafkaclient

import (
	"context"

	"github.com/IBM/sarama"
)

// Committed returns the group's offset in each of the partitions, or -1 where it has none.
func (c *Client) Committed(ctx context.Context, group, topic string, partitions []int32) (map[int32]int64, error) {
	offsets := map[int32]int64{}
	if len(partitions) == 0 {
		return offsets, nil
	}
	err := c.WithAdmin(ctx, func(_ sarama.Client, admin sarama.ClusterAdmin) error {
		committed, err := admin.ListConsumerGroupOffsets(group, map[string][]int32{topic: partitions})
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
				offsets[p] = block.Offset
			}
		}
		return nil
	})
	return offsets, err
}
