// Command orders runs the example order service of package handlers.
//
// It reads TAILRACE_DATABASE_URL, TAILRACE_KAFKA_BROKERS and Tailrace's other
// settings, and listens on ORDERS_ADDR, which is 127.0.0.1:8080 by default.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker/amqp"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder/cdc"
	"github.com/tailrace-go/tailrace/handlers"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := run(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "orders:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	cfg, err := config.FromEnv()
	if err != nil {
		return err
	}
	listener, err := handlers.Listen(os.Getenv("ORDERS_ADDR"))
	if err != nil {
		return err
	}
	defer listener.Close()

	// Real providers take the place of these stand-ins.
	service := handlers.Service{Payments: handlers.LocalPayments{}, Notifier: handlers.LocalNotifier{}, CRM: handlers.LocalCRM{}}
	return service.Run(ctx, listener, cfg, app.WithCDC(cdc.New), app.WithRabbitMQ(amqp.New))
}
