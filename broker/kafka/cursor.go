package kafka

import (
	"slices"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/store"
)

// unknownEpoch is the leader epoch of records that were not read.
const unknownEpoch = -1

// cursor is how far a partition has been read, and in which log. A copy stays valid,
// since epochs is only appended to.
type cursor struct {
	topicID string
	next    int64 // the offset to fetch
	epochs  []epochStart
}

// epochStart is the first offset that was read of a leader epoch.
type epochStart struct {
	epoch  int32
	offset int64
}

func cursorAt(p store.Position) cursor {
	return cursor{topicID: p.TopicID, next: p.Offset, epochs: []epochStart{{p.Epoch, p.Offset - 1}}}
}

// position is that of an offset up to next.
func (c cursor) position(offset int64) store.Position {
	p := store.Position{TopicID: c.topicID, Epoch: unknownEpoch, Offset: offset}
	for _, start := range slices.Backward(c.epochs) {
		if start.offset < offset {
			p.Epoch = start.epoch
			break
		}
	}
	return p
}

// note adds that the records from an offset on are of an epoch.
func (c *cursor) note(epoch int32, offset int64) {
	if c.epochs[len(c.epochs)-1].epoch != epoch {
		c.epochs = append(c.epochs, epochStart{epoch, offset})
	}
}

// advance moves past a block, which has been read up to next.
func (c *cursor) advance(block *sarama.FetchResponseBlock, next int64) {
	for _, set := range block.RecordsSet {
		if batch := set.RecordBatch; batch != nil && !batch.PartialTrailingRecord && batch.FirstOffset < next {
			c.note(batch.PartitionLeaderEpoch, batch.FirstOffset)
		}
	}
	c.next = next
}

// topicIDOf returns the id of the metadata's one topic, or "".
func topicIDOf(metadata *sarama.MetadataResponse) string {
	if len(metadata.Topics) != 1 {
		return ""
	}
	return kafkaclient.TopicID(metadata.Topics[0])
}

func isOtherTopic(a, b string) bool { return a != b && a != "" && b != "" }
