package kafkaclient

import (
	"context"
	"errors"
	"time"

	"github.com/IBM/sarama"
)

// Log is a topic's partitions as they are now.
type Log struct {
	// TopicID is "" where the broker gives none.
	TopicID string
	Spans   map[int32]Span
	// At is the offset of each partition's first record from a time on, or else its end.
	At map[int32]int64
}

// TopicID returns a topic's id as Kafka's tools print it, or "".
func TopicID(topic *sarama.TopicMetadata) string {
	if topic.Uuid == (sarama.Uuid{}) {
		return ""
	}
	return topic.Uuid.String()
}

// Log describes a topic, and looks up a time in it unless that is zero.
func (c *Client) Log(ctx context.Context, topic string, at time.Time) (log Log, err error) {
	err = c.WithAdmin(ctx, func(client sarama.Client, admin sarama.ClusterAdmin) error {
		described, err := admin.DescribeTopics([]string{topic})
		if err != nil {
			return err
		}
		for _, t := range described {
			log.TopicID = TopicID(t)
		}
		// The ends come first: read second, one could lie past a record that arrived in between.
		if log.Spans, err = Spans(client, admin, topic); err != nil || at.IsZero() {
			return err
		}
		log.At = map[int32]int64{}
		for p := range log.Spans {
			log.At[p] = max(at.UnixMilli(), 0) // below 0 it would mean one of the ends
		}
		answer, err := admin.ListOffsets(map[string]map[int32]int64{topic: log.At}, nil)
		if err != nil {
			return err
		}
		for p, span := range log.Spans {
			switch found := answer[topic][p]; {
			case found == nil:
				return sarama.ErrIncompleteResponse
			case found.Err != nil && !errors.Is(found.Err, sarama.ErrNoError):
				return found.Err
			case found.Offset < 0:
				log.At[p] = span.End
			default:
				log.At[p] = min(found.Offset, span.End)
			}
		}
		return nil
	})
	return log, err
}
