//go:build kafka

package servers_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestKafkaGuardsAnExtraListenerAndSurvivesAKill(t *testing.T) {
	broker, kafka := testenv.ApacheKafka(t, servers.KafkaConfig{
		Listeners: map[string]string{"USERS": "SASL_PLAINTEXT"},
		Properties: map[string]string{
			"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users":           "User:ANONYMOUS",
			"listener.name.users.sasl.enabled.mechanisms": "PLAIN",
			"listener.name.users.plain.sasl.jaas.config":  `org.apache.kafka.common.security.plain.PlainLoginModule required user_ann="secret";`,
		},
	})
	topic := broker.Topic(t, 1)
	broker.Produce(t, &kgo.Record{Topic: topic})

	ann := broker.Client(t, kgo.SeedBrokers(kafka.ListenerAddrs("USERS")...), kgo.SASL(plain.Auth{User: "ann", Pass: "secret"}.AsMechanism()))
	_, err := kadm.NewClient(ann).ListTopics(t.Context(), topic)
	require.ErrorIs(t, err, kerr.TopicAuthorizationFailed)

	kafka.Node(0).Kill()
	require.NoError(t, kafka.Node(0).Start(t.Context()))
	require.Len(t, broker.Read(t, topic, 1), 1)
}

func TestKafkaClusterOutlivesItsLeader(t *testing.T) {
	if testing.Short() {
		t.Skip("starts four JVMs")
	}
	broker, kafka := testenv.ApacheKafka(t, servers.KafkaConfig{Brokers: 3, Proxied: true})
	topic := broker.Topic(t, 1)
	broker.Produce(t, &kgo.Record{Topic: topic})

	admin := kadm.NewClient(broker.Client(t))
	metadata, err := admin.Metadata(t.Context(), topic)
	require.NoError(t, err)
	partition := metadata.Topics[topic].Partitions[0]
	require.Len(t, partition.ISR, 3)
	leader := kafka.Node(int(partition.Leader))
	advertised := metadata.Brokers[partition.Leader]
	require.Equal(t, leader.Proxy().Addr(), fmt.Sprintf("%s:%d", advertised.Host, advertised.Port))

	leader.Kill()
	broker.Produce(t, &kgo.Record{Topic: topic})
	require.NoError(t, leader.Start(t.Context()))
	require.Len(t, broker.ReadAll(t, topic), 2)
}
