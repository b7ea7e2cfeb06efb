package kafka

import (
	"slices"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
)

type leader struct {
	address string // "" for none
	epoch   int32
	topicID string
}

// leadersOf has an entry for each partition of the metadata's one topic.
func leadersOf(metadata *sarama.MetadataResponse) (map[int32]leader, error) {
	leaders := map[int32]leader{}
	for _, topic := range metadata.Topics {
		if topic.Err != sarama.ErrNoError {
			return nil, kafkaclient.Explain(topic.Err)
		}
		for _, p := range topic.Partitions {
			leaders[p.ID] = leader{}
			if i := slices.IndexFunc(metadata.Brokers, func(n *sarama.Broker) bool { return n.ID() == p.Leader }); i >= 0 {
				leaders[p.ID] = leader{metadata.Brokers[i].Addr(), p.LeaderEpoch, topicIDOf(metadata)}
			}
		}
	}
	return leaders, nil
}
