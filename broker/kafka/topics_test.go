package kafka_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// stockKafka gives a topic that asks for no count of replicas the brokers'
// default.replication.factor, which kfake does not have.
func stockKafka(t *testing.T, brokers int, defaultReplicas int16) *testenv.Broker {
	cluster := testenv.FakeKafka(t, kfake.NumBrokers(brokers))
	cluster.Fake.ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		topics := request.(*kmsg.CreateTopicsRequest).Topics
		for i := range topics {
			if topics[i].ReplicationFactor < 0 {
				topics[i].ReplicationFactor = defaultReplicas
			}
		}
		return nil, nil, false
	})
	return cluster
}

func describe(t *testing.T, cluster *testenv.Broker, topic string) (info kafkaclient.TopicInfo) {
	cfg, err := config.Config{Kafka: config.Kafka{Brokers: cluster.Addrs}}.Resolve()
	require.NoError(t, err)
	client, err := kafkaclient.New(cfg.Kafka)
	require.NoError(t, err)
	testenv.Eventually(t, "the topic to be described", func() bool {
		infos, err := client.DescribeTopics(t.Context(), topic)
		if err == nil {
			info = infos[0]
		}
		return info.Config != nil
	})
	return info
}

func TestCreatedTopicIsAsSafeAsTheClusterAllows(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		brokers         int
		defaultReplicas int16
		topic           broker.Topic
		replicas        int
		minInSync       string
	}{
		"three brokers":      {3, 1, broker.Topic{}, 3, "2"},
		"two brokers":        {2, 1, broker.Topic{}, 2, "1"},
		"one broker":         {1, 1, broker.Topic{}, 1, "1"},
		"a higher default":   {5, 5, broker.Topic{}, 5, "2"},
		"one replica asked":  {3, 1, broker.Topic{ReplicationFactor: 1}, 1, "1"},
		"three asked":        {3, 1, broker.Topic{ReplicationFactor: 3}, 3, "2"},
		"a minimum is asked": {3, 1, broker.Topic{Config: map[string]string{"min.insync.replicas": "1"}}, 3, "1"},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := stockKafka(t, c.brokers, c.defaultReplicas)
			c.topic.Name = "orders"
			require.NoError(t, newBroker(t, cluster).CreateTopics(t.Context(), c.topic))
			info := describe(t, cluster, "orders")
			require.Equal(t, c.replicas, info.Replicas)
			require.Equal(t, c.minInSync, info.Config["min.insync.replicas"])
		})
	}
}
