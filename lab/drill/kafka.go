package drill

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// OnKafka starts a service on a new topic, and resolves dead letters and failed events in it.
func OnKafka(t testing.TB, kafka *testenv.Broker, cfg config.Config, options ...app.Option) *Service {
	topic := kafka.Topic(t, 2, "max.message.bytes=3000")
	cfg.DatabaseURL, cfg.Kafka.Brokers, cfg.Kafka.Compression = testenv.DatabaseURL(t), kafka.Addrs, "none"
	s := Start(t, cfg, topic, options...)
	s.ResolveDeadLetters()
	s.ResolveFailedEvents(5000, func() {
		admin, limit := kadm.NewClient(kafka.Client(t)), "100000"
		_, err := admin.AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "max.message.bytes", Value: &limit}}, topic)
		require.NoError(t, err)
		testenv.Eventually(t, "the broker to have the new limit", func() bool {
			topics, err := admin.DescribeTopicConfigs(t.Context(), topic)
			require.NoError(t, err)
			for _, setting := range topics[0].Configs {
				if setting.Key == "max.message.bytes" {
					return setting.MaybeValue() == limit
				}
			}
			return false
		})
	})
	return s
}
