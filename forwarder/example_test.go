package forwarder_test

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder"
)

// A program that only forwards, until it is told to stop. Unlike an App, it
// clears no history: run "tailrace cleanup" beside it.
func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cfg, err := config.FromEnv()
	if err != nil {
		log.Fatal(err)
	}
	db, err := app.Open(cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()
	publisher, err := kafka.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer publisher.Close()

	f, err := forwarder.New(db, publisher, cfg, forwarder.WithObserver(func(s forwarder.Send) {
		log.Printf("%s took %d events", s.Topic, len(s.Latencies))
	}))
	if err != nil {
		log.Fatal(err)
	}
	if err := f.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
