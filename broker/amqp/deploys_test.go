//go:build rabbitmq

package amqp_test

import (
	"testing"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker/amqp"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/deploytest"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestDeploys(t *testing.T) {
	t.Parallel()
	deploytest.Run(t, deploytest.Broker{
		Config:   config.Config{RabbitMQ: config.RabbitMQ{URL: testenv.RabbitMQ(t).URL()}},
		Options:  []app.Option{app.WithRabbitMQ(amqp.New)},
		NewTopic: func(*testing.T) string { return newTopic() },
	})
}
