package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/outbox"
)

const (
	// restFirst outlasts the minute for which the pool keeps what the start has opened.
	restFirst   = 70 * time.Second
	restCounted = 15 * time.Second
)

func restingRow() row {
	return row{
		name: "resting", title: "A service with no events: the forwarder and idle handlers, on one kfake broker", broker: noBroker, once: true,
		contenders:  []contender{{"forty", "40 handlers", countAtRest(40)}},
		comparisons: []comparison{{Metric: roundTrips, Of: "forty"}, {Metric: databaseConns, Of: "forty"}},
	}
}

// countAtRest runs the service in this process, since it only counts.
func countAtRest(handlers int) runFunc {
	return func(ctx context.Context, t *trial) (_ []sample, err error) {
		cluster, kafka, err := servers.StartProxiedFakeKafka()
		if err != nil {
			return nil, err
		}
		defer cluster.Close()
		defer kafka.Close()
		database, err := servers.StartProxy(t.postgres.Addr())
		if err != nil {
			return nil, err
		}
		defer database.Close()
		cfg := t.cfg
		cfg.Kafka.Brokers, cfg.DatabaseURL = cluster.ListenAddrs(), strings.Replace(cfg.DatabaseURL, t.postgres.Addr(), database.Addr(), 1)
		db, err := app.Open(cfg)
		if err != nil {
			return nil, err
		}
		defer db.Close()
		a, err := app.New(db, cfg)
		if err := errors.Join(err, tailraceTable.create(ctx, t)); err != nil {
			return nil, err
		}
		for h := range handlers {
			name := fmt.Sprint("idle", h)
			a.CreateTopics(broker.Topic{Name: name, Partitions: t.partitions})
			a.Handle(name, app.On(outbox.Define[task](name, eventType), func(context.Context, *app.Tx, task) error { return nil }))
		}
		running, stop := context.WithCancel(ctx)
		ended := make(chan error, 1)
		go func() { ended <- a.Run(running); stop() }()

		wait.Sleep(running, t.length(restFirst))
		before, began := database.RoundTrips(), time.Now()
		wait.Sleep(running, t.length(restCounted))
		var s sample
		s.set(roundTrips, float64(database.RoundTrips()-before)/time.Since(began).Seconds())
		s.set(databaseConns, float64(database.Connections()))
		s.set(kafkaConns, float64(kafka.Connections()))
		stop()
		return []sample{s}, <-ended
	}
}
