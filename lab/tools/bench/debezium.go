package main

import (
	"context"
	"maps"
	"net/http"

	"github.com/tailrace-go/tailrace/internal/debezium"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/servers"
)

// The events that Debezium sends before it is timed: in a new JVM, and in one
// that has run before.
const (
	coldWarmUp = 150_000
	warmWarmUp = 5000
)

var (
	debeziumForThroughput = debeziumWith(map[string]string{
		"poll.interval.ms": "10", "producer.override.linger.ms": "20", "producer.override.batch.size": "524288",
	})
	debeziumForLatency = debeziumWith(map[string]string{"poll.interval.ms": "1", "producer.override.linger.ms": "0"})
)

// debeziumWith is the outbox event router on Tailrace's table. Its time ends when
// Kafka has the events: the move to history, which follows, is not charged to it.
func debeziumWith(tuning map[string]string) relay {
	return relay{
		table:    tailraceTable,
		start:    func(ctx context.Context, t *trial) (*child, error) { return t.startDebezium(ctx, tuning) },
		finished: func(t *trial, _ *child, w workload) []condition { return []condition{t.arrived(w)} },
	}
}

// startDebezium returns a warm connector in a frozen JVM. A backlog can then be
// written, and none of Debezium's start-up falls in its time.
func (t *trial) startDebezium(ctx context.Context, tuning map[string]string) (_ *child, err error) {
	warmUp := warmWarmUp
	if t.connect == nil {
		warmUp = coldWarmUp
		t.connect, err = servers.StartConnect(ctx, servers.ConnectConfig{
			Brokers: t.cfg.Kafka.Brokers,
			// At least once, like Tailrace. The session must outlast the freeze.
			Properties: map[string]string{"exactly.once.source.support": "disabled", "session.timeout.ms": "120000"},
			// The optimising compiler, which the other private JVMs go without.
			Env: []string{debezium.PasswordVariable + "=unused", "_JAVA_OPTIONS=-XX:TieredStopAtLevel=4 -Xms256m -Xmx1g"},
		})
		if err != nil {
			return nil, err
		}
	}
	cfg, err := t.cfg.Resolve()
	if err != nil {
		return nil, err
	}
	cfg.Debezium.Slot = t.id
	connector, err := debezium.NewConnector(cfg)
	if err != nil {
		return nil, err
	}
	maps.Copy(connector.Config, tuning)
	connector.Config["exactly.once.support"] = "requested"
	if err := debezium.Enable(ctx, store.New(t.db, cfg.Schema), cfg); err != nil {
		return nil, err
	}
	if err := t.connect.Register(ctx, connector.Name, connector.Config); err != nil {
		return nil, err
	}
	c := &child{Process: t.connect.Process, begin: t.connect.Thaw, end: func() {}}
	t.cleanup(func() {
		// If either fails, the next run fails for it, or the row is over.
		c.Thaw()
		if _, err := t.connect.Call(ctx, http.MethodDelete, "/connectors/"+connector.Name, nil); err == nil {
			_, _ = await(ctx, c.Process, t.holds(`SELECT NOT active FROM tailrace.debezium_slot`))
		}
	})
	if err := t.warmUp(ctx, c, tailraceTable, t.own(usual.withEvents(warmUp), "warm")); err != nil {
		return nil, err
	}
	c.Freeze()
	return c, nil
}
