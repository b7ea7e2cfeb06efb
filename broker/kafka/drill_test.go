//go:build kafka

package kafka_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/drill"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestAnOperatorResolvesFailuresAndSeesOutagesOnApacheKafka(t *testing.T) {
	if testing.Short() {
		t.Skip("restarts a broker")
	}
	t.Parallel()
	kafka, server := testenv.ApacheKafka(t, servers.KafkaConfig{})
	s := drill.OnKafka(t, kafka, config.Config{})
	s.BrokerOutage(server.Node(0).Kill, func() { require.NoError(t, server.Node(0).Start(t.Context())) })
	s.DatabaseOutage()
}
