package app_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker/amqp"
	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestPartsThatKeepAConfigPrintNoSecret(t *testing.T) {
	t.Parallel()
	cfg := config.Config{DatabaseURL: "postgres://shop:hunter2@127.0.0.1/shop", Kafka: config.Kafka{
		Brokers: []string{"127.0.0.1:9092"}, SASL: config.KafkaSASL{Mechanism: config.SASLPlain, Username: "shop", Password: "hunter2"},
	}}
	db := testenv.Open(t, cfg.DatabaseURL) // nothing here connects
	check := func(part any, err error) {
		t.Helper()
		require.NoError(t, err)
		require.NotContains(t, fmt.Sprintf("%v %+[1]v %#[1]v %[1]s", part), "hunter2")
	}
	b, err := kafka.New(cfg)
	check(b, err)
	check(forwarder.New(db, b, cfg))
	check(app.New(db, cfg))
	check(admin.New(db, cfg))
	check(outbox.New(cfg))
	check(middleware.NewInbox(db, cfg, middleware.Handler{Name: "h"}))
	check(amqp.New(config.Config{RabbitMQ: config.RabbitMQ{URL: "amqp://shop:hunter2@127.0.0.1/"}}))
}
