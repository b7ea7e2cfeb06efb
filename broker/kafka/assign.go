package kafka

import (
	"log/slog"
	"maps"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
)

// byDatabase is the range strategy, once for each database that the members work on.
// So a restored copy that joins production's group takes no partition away from it.
// It keeps the name "range", which the last release's members ask for.
type byDatabase struct {
	sarama.BalanceStrategy
	log *slog.Logger
}

func (b byDatabase) Plan(members map[string]sarama.ConsumerGroupMemberMetadata, topics map[string][]int32) (sarama.BalanceStrategyPlan, error) {
	databases := map[string]map[string]sarama.ConsumerGroupMemberMetadata{}
	for id, member := range members {
		name := kafkaclient.DatabaseOf(member.UserData)
		if name == "" { // it may be on any of them, and must not share a partition with its own
			return b.BalanceStrategy.Plan(members, topics)
		}
		if databases[name] == nil {
			databases[name] = map[string]sarama.ConsumerGroupMemberMetadata{}
		}
		databases[name][id] = member
	}
	if len(databases) > 1 {
		b.log.Warn("the consumer group has members on different databases, and each database gets every record; "+
			"unless PostgreSQL has just restarted, stop the service that runs on a copy", "databases", len(databases))
	}
	plan := sarama.BalanceStrategyPlan{}
	for _, some := range databases {
		part, err := b.BalanceStrategy.Plan(some, topics)
		if err != nil {
			return nil, err
		}
		maps.Copy(plan, part)
	}
	return plan, nil
}
