//go:build debezium

package debezium

import (
	"net/http"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/drill"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// operatorResolvesFailures has no failed events: a refusal stops the connector instead.
func operatorResolvesFailures(o *operator, broker *servers.KafkaNode) {
	o.startConnector()
	o.Config.Source = config.SourceDebezium
	s := drill.Start(o, o.Config, o.Topic)
	s.ResolveDeadLetters()
	put := func(action string) {
		_, err := o.connect.Call(o.Context(), http.MethodPut, o.connectorPath()+action, nil)
		require.NoError(o, err)
	}
	s.Outage(admin.LevelWarning, "The forwarder cannot use its source", func() { put("/stop") }, func() { put("/resume") })
	o.Cleanup(broker.Thaw)
	s.BrokerOutage(broker.Freeze, broker.Thaw)
	s.DatabaseOutage()
	require.Zero(o, testenv.Value[int](o, o.DB, `SELECT count(broker_offset) FROM tailrace.outbox_history`), "events that Tailrace sent itself")
}
