//go:build rabbitmq

package amqp_test

import (
	"testing"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker/amqp"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/drill"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestAnOperatorResolvesFailuresAndSeesOutages(t *testing.T) {
	t.Parallel()
	proxy, url := testenv.ProxyRabbitMQ(t)
	cfg := config.Config{DatabaseURL: testenv.DatabaseURL(t), RabbitMQ: config.RabbitMQ{URL: url}}
	s := drill.Start(t, cfg, newTopic(), app.WithRabbitMQ(amqp.New))
	s.ResolveDeadLetters()
	s.ResolveFailedEvents(testenv.RabbitMQMaxMessage+1, func() {
		// Other tests rely on the node's limit, so the event shrinks instead.
		testenv.Exec(t, s.DB, `UPDATE tailrace.outbox_events SET payload = btrim(payload, ' ')`)
	})
	s.BrokerOutage(proxy.Refuse, proxy.Heal)
	if !testing.Short() {
		s.DatabaseOutage()
	}
}
