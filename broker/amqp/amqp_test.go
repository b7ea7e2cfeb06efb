package amqp_test

import (
	"net"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/amqp"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func newBroker(t *testing.T, settings config.RabbitMQ) *amqp.Broker {
	t.Helper()
	b, err := amqp.New(config.Config{RabbitMQ: settings, Logger: testenv.Logger(t)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Close()) })
	return b
}

func TestBadURLIsRefusedWithoutItsPassword(t *testing.T) {
	for name, url := range map[string]string{
		"none":                  "",
		"no scheme":             "me:hunter2@rabbit.invalid:5672",
		"another scheme":        "http://me:hunter2@rabbit.invalid",
		"no host":               "amqp://me:hunter2@",
		"a bad escape":          "amqp://me:hunter2%zz@rabbit.invalid",
		"a slash in a password": "amqp://me:12/hunter2@rabbit.invalid",
		"a hash in a password":  "amqp://me:12#hunter2@rabbit.invalid",
		"two URLs":              "amqp://me:hunter2@a.invalid,amqp://me:hunter2@b.invalid",
		"two hosts":             "amqp://me:hunter2@a.invalid,b.invalid",
		"a bad heartbeat":       "amqp://me:hunter2@rabbit.invalid?heartbeat=soon",
	} {
		t.Run(name, func(t *testing.T) {
			_, err := amqp.New(config.Config{RabbitMQ: config.RabbitMQ{URL: url}})
			require.ErrorContains(t, err, "TAILRACE_RABBITMQ_URL")
			require.NotContains(t, err.Error(), "hunter2")
		})
	}
}

func TestSettingsAreTakenAsPeopleTypeThem(t *testing.T) {
	typed := config.RabbitMQ{URL: " AMQPS://me:p%40ss@rabbit.invalid/%2F\r\n", Queues: []string{" a.b:c, a.b:d ,"}}
	newBroker(t, typed)
	cfg, err := config.Config{RabbitMQ: typed}.Resolve()
	require.NoError(t, err)
	require.Equal(t, []string{"a.b:c", "a.b:d"}, cfg.RabbitMQ.Queues)

	typed.Queues = []string{"order.settled"}
	_, err = amqp.New(config.Config{RabbitMQ: typed})
	require.ErrorContains(t, err, "service.handler:topic")
}

func TestBrokerThatIsDownRefusesNoRecordAndFailsNoSubscription(t *testing.T) {
	port, err := servers.FreePort()
	require.NoError(t, err)
	b := newBroker(t, config.RabbitMQ{URL: "amqp://me:hunter2@" + net.JoinHostPort("127.0.0.1", strconv.Itoa(port))})

	record := &broker.Record{ID: "1"}
	err = b.PublishBatch(t.Context(), "orders", []*broker.Record{record})
	require.ErrorContains(t, err, "connection refused")
	require.NotContains(t, err.Error(), "hunter2")
	require.Equal(t, &broker.Record{ID: "1"}, record)

	subscriber, err := b.Subscriber(broker.Subscription{Group: "g"})
	require.NoError(t, err)
	messages, err := subscriber.Subscribe(t.Context(), "orders")
	require.NoError(t, err)
	require.NoError(t, subscriber.Close())
	require.Nil(t, <-messages)
}
