package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"strconv"
	"time"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafkaclient"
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
			if err := createTopic(admin, topic); err != nil && !errors.Is(err, sarama.ErrTopicAlreadyExists) {
				errs = append(errs, fmt.Errorf("create topic %s: %w", topic.Name, err))
			}
		}
		return errors.Join(errs...)
	})
}

const (
	safeReplicas = 3
	minInSync    = "min.insync.replicas"
)

// createTopic tries each of the topic's forms until the cluster takes one. To count
// the brokers instead would miss one that is restarting.
func createTopic(admin sarama.ClusterAdmin, topic broker.Topic) (err error) {
	for _, form := range safestFirst(topic, defaultsFor(admin, topic)) {
		err = admin.CreateTopic(topic.Name, detailOf(form), false)
		if !errors.Is(err, sarama.ErrInvalidReplicationFactor) && !errors.Is(err, sarama.ErrPolicyViolation) && !errors.Is(err, sarama.ErrInvalidConfig) {
			break
		}
	}
	return err
}

// replication is a topic's count of replicas, and how many must have each record.
type replication struct{ replicas, inSync int }

// safestFirst lists the forms of topic, ending with it as it was given. Kafka's own
// defaults are one replica and one in sync, however many brokers there are.
func safestFirst(topic broker.Topic, usual replication) (forms []broker.Topic) {
	safe := topic
	if topic.ReplicationFactor == 0 && usual.replicas < safeReplicas {
		safe.ReplicationFactor = safeReplicas
	}
	if _, given := topic.Config[minInSync]; !given && usual.inSync < 2 && cmp.Or(safe.ReplicationFactor, usual.replicas) >= safeReplicas {
		safe.Config = map[string]string{minInSync: "2"}
		maps.Copy(safe.Config, topic.Config)
	}
	forms = append(forms, safe)
	if topic.ReplicationFactor == 0 && usual.replicas < 2 {
		// With two in sync as well, it would pause whenever a broker restarts.
		pair := topic
		pair.ReplicationFactor = 2
		forms = append(forms, pair)
	}
	return append(forms, topic)
}

// defaultsFor asks what the cluster would give topic, so that a safer default is
// not lowered. What it will not tell is zero.
func defaultsFor(admin sarama.ClusterAdmin, topic broker.Topic) (usual replication) {
	controller, err := admin.Controller()
	if err != nil {
		return usual
	}
	const validateOnly = true
	response, err := controller.CreateTopics(sarama.NewCreateTopicsRequest(kafkaclient.Version,
		map[string]*sarama.TopicDetail{topic.Name: detailOf(topic)}, time.Second, validateOnly))
	if err != nil || response.TopicResults[topic.Name] == nil {
		return usual
	}
	result := response.TopicResults[topic.Name]
	if setting := result.Configs[minInSync]; setting != nil && setting.Value != nil {
		usual.inSync, _ = strconv.Atoi(*setting.Value)
	}
	usual.replicas = max(int(result.ReplicationFactor), 0)
	return usual
}

func detailOf(topic broker.Topic) *sarama.TopicDetail {
	const brokerDefault = -1
	detail := &sarama.TopicDetail{
		NumPartitions:     int32(min(cmp.Or(topic.Partitions, brokerDefault), math.MaxInt32)),
		ReplicationFactor: int16(min(cmp.Or(topic.ReplicationFactor, brokerDefault), math.MaxInt16)),
		ConfigEntries:     map[string]*string{},
	}
	for name, value := range topic.Config {
		detail.ConfigEntries[name] = &value
	}
	return detail
}
