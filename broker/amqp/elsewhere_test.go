//go:build rabbitmq

package amqp_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker/amqp"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestHandlerInAnotherProcessGetsWhatWasSentBeforeItReachedTheBroker(t *testing.T) {
	t.Parallel()
	node, topic := testenv.RabbitMQ(t), newTopic()
	// The topic has another queue, so RabbitMQ would confirm its events.
	sender, db := newApp(t, config.RabbitMQ{URL: node.URL(), Queues: []string{"other:" + topic}})
	counted := outbox.Define[int](topic, "Counted")
	stopSender := testenv.Background(t, sender.Run)
	send := func(n int) {
		store(t, sender, counted.New(n))
		testenv.Until(t, db, `SELECT bool_and(status = 'PUBLISHED') FROM tailrace.events`)
	}
	send(0)

	proxy, url := testenv.ProxyRabbitMQ(t)
	proxy.Refuse()
	run := func(url string, role config.Role) (stop func() error) {
		cfg := config.Config{Service: "billing", Roles: []config.Role{role}, RabbitMQ: config.RabbitMQ{URL: url}, Logger: testenv.Logger(t)}
		a, err := app.New(db, cfg, app.WithRabbitMQ(amqp.New))
		require.NoError(t, err)
		a.Handle("invoices", app.On(counted, func(context.Context, *app.Tx, int) error { return nil }))
		stop = testenv.Background(t, a.Run)
		testenv.Until(t, db, `SELECT count(*) = 1 FROM tailrace.handler_topics`)
		return stop
	}
	stopHandler := run(url, config.RoleConsumer)
	send(1)
	proxy.Heal()
	testenv.Until(t, db, `SELECT count(*) = 1 FROM tailrace.inbox WHERE state = 'applied'`)

	// A forwarder that may only write goes on, since the queue is there.
	require.NoError(t, stopSender())
	require.NoError(t, node.Control(t.Context(), "add_user", topic, "secret"))
	require.NoError(t, node.Control(t.Context(), "set_permissions", topic, "^$", "^"+topic+"$", "^$"))
	stopWriter := run(strings.Replace(node.URL(), "guest:guest", topic+":secret", 1), config.RoleForwarder)
	send(2)
	testenv.Until(t, db, `SELECT count(*) = 2 FROM tailrace.inbox WHERE state = 'applied'`)

	// Once the handler has retired, no forwarder makes its queue again.
	require.NoError(t, stopHandler())
	last, err := app.New(db, config.Config{Service: "billing", RabbitMQ: config.RabbitMQ{URL: node.URL()}, Logger: testenv.Logger(t)}, app.WithRabbitMQ(amqp.New))
	require.NoError(t, err)
	last.Retire("invoices")
	testenv.Background(t, last.Run)
	testenv.Until(t, db, `SELECT retired_at IS NOT NULL FROM tailrace.handlers`)
	_, err = rawChannel(t).QueueDelete("billing.invoices:"+topic, false, false, false)
	require.NoError(t, err)
	require.NoError(t, stopWriter())
	send(3)
	_, err = rawChannel(t).QueueDeclarePassive("billing.invoices:"+topic, true, false, false, false, nil)
	require.ErrorContains(t, err, "NOT_FOUND")
}
