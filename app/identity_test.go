package app_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestRenameInARollingDeployAppliesNothingTwiceAndSkipsNothing(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, testenv.Kafka(t), 2)
	var broken atomic.Bool
	stopOld := r.run("old", r.recordThen("h", failing(&broken, errors.New("old bug"))))
	r.produce("k", 1, 2)
	r.produce("bad", 1, 2, 3)
	r.applied("h", "k", 1, 2)
	r.inbox("parked", 2)

	r.run("new", app.RenamedFrom("old"), app.On(r.steps, record("h")))
	r.applied("h", "bad", 1, 2, 3)
	r.produce("k", 2, 3)
	r.applied("h", "k", 1, 2, 3)
	require.NoError(t, stopOld())

	// An instance with the old name can still start, as in a rollback.
	stopOld = r.run("old", app.On(r.steps, record("h")))
	r.produce("k", 1, 4)
	r.applied("h", "k", 1, 2, 3, 4)
	require.NoError(t, stopOld())
	require.Regexp(t, `\.old$`, testenv.Value[string](t, r.db, `SELECT string_agg(consumer_group, ' ') FROM tailrace.handlers`))
}

// registers reports how Run's registration of some wiring ends.
func (r *rig) registers(wire func(*app.App)) error {
	a := r.app()
	wire(a)
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	go func() {
		select {
		case <-a.Running():
			cancel()
		case <-ctx.Done():
		}
	}()
	return a.Run(ctx)
}

func TestDoubtfulIdentityIsRefusedWithTheFix(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.Service = "shop"
	route := app.On(r.steps, record("h"))
	handle := func(name string, parts ...app.HandlerOption) func(*app.App) {
		return func(a *app.App) { a.Handle(name, append(parts, route)...) }
	}
	require.NoError(t, r.registers(handle("stock")))

	err := r.registers(handle("inventory"))
	require.ErrorIs(t, err, app.ErrHandlerIdentity)
	require.ErrorContains(t, err, `app.RenamedFrom("stock")`)
	require.Equal(t, 1, testenv.Value[int](t, r.db, `SELECT count(*) FROM tailrace.handlers`))

	require.NoError(t, r.registers(func(a *app.App) { handle("stock")(a); handle("mail")(a) }), "a handler may be added")
	require.ErrorContains(t, r.registers(handle("mail", app.RenamedFrom("stock"))), "cannot be joined")
	require.ErrorContains(t, r.registers(func(a *app.App) { handle("stock")(a); handle("next", app.RenamedFrom("stock"))(a) }), "names of one handler")
	require.NoError(t, r.registers(func(a *app.App) { handle("stock")(a); handle("sms")(a); a.Retire("mail") }))
	require.NoError(t, r.registers(handle("sms")), "a handler may be removed")
	require.NoError(t, r.registers(func(a *app.App) { handle("sms")(a); handle("push")(a) }), "and another added in a later deploy")

	r.cfg.Service = "billing"
	require.NoError(t, r.registers(handle("invoices")), "another service's handlers have not vanished")
	require.ErrorContains(t, r.registers(handle("stock")), "a handler of service shop")
	require.NoError(t, r.registers(handle("stock", app.RenamedFrom("stock"))))
	require.Equal(t, "shop.stock", testenv.Value[string](t, r.db, `SELECT consumer_group FROM tailrace.handlers WHERE name = 'stock'`))
}

func TestRouteThatMovesToAnotherHandlerIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	on := func(eventType string) app.HandlerOption {
		return app.On(stepsOn(r.steps.Topic(), eventType), record("h"))
	}
	rest := app.OnMessage(r.steps.Topic(), "", message.PassthroughHandler)
	type service map[string][]app.HandlerOption
	deploy := func(handlers service) error {
		return r.registers(func(a *app.App) {
			for name, routes := range handlers {
				a.Handle(name, routes...)
			}
		})
	}
	require.NoError(t, deploy(service{"settle": {on("Paid"), on("Rejected")}, "mail": {on("Sent")}}))
	for change, handlers := range map[string]service{
		"a split":            {"settle": {on("Paid")}, "mail": {on("Sent")}, "refund": {on("Rejected")}},
		"a move":             {"settle": {on("Paid")}, "mail": {on("Sent"), on("Rejected")}},
		"a merge":            {"mail": {on("Sent"), on("Paid"), on("Rejected")}},
		"a move to any type": {"settle": {on("Paid")}, "mail": {rest}},
	} {
		err := deploy(handlers)
		require.ErrorIs(t, err, app.ErrHandlerIdentity, change)
		require.ErrorContains(t, err, `has moved from "settle"`, change)
	}
	require.ErrorIs(t, r.registers(func(a *app.App) {
		a.Handle("settle", on("Paid"))
		a.Handle("mail", on("Sent"), on("Rejected"))
		a.Retire("settle")
	}), app.ErrHandlerIdentity, "a handler that still runs has not retired")
	require.NoError(t, deploy(service{"settle": {on("Paid"), on("Rejected")}, "mail": {on("Sent"), on("Rejected")}}), "two may take one type")
	require.NoError(t, deploy(service{"settle": {on("Paid")}, "mail": {on("Sent"), on("Rejected")}}), "and one of them may stop")
	require.NoError(t, deploy(service{"settle": {on("Paid")}, "mail": {on("Sent")}}))
	require.NoError(t, deploy(service{"settle": {on("Paid")}, "mail": {on("Sent")}, "refund": {on("Rejected")}}), "in a later deploy")
}

func TestFromNowIsFixedAtTheFirstRegistration(t *testing.T) {
	t.Parallel()
	for name, kafkaIsUp := range map[string]bool{"it joined its group": true, "it never reached Kafka": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kafka, network := testenv.ProxiedKafka(t)
			r := newRigOn(t, kafka, 1)
			past := r.recordOf("k", 1)
			past.Timestamp = time.Now().Add(-time.Minute)
			kafka.Produce(t, past)
			if !kafkaIsUp {
				network.Refuse()
			}
			stop := r.run("h", app.FromNow(), app.On(r.steps, record("h")))
			testenv.Until(t, r.db, `SELECT (start_offsets IS NOT NULL) = $1 FROM tailrace.handler_topics`, kafkaIsUp)
			require.NoError(t, stop())
			network.Heal()

			r.produce("k", 2)
			r.run("h", app.FromNow(), app.On(r.steps, record("h")))
			r.applied("h", "k", 2)
		})
	}
}

func TestMistakesInTheWiringAreNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	route := app.On(r.steps, record("h"))
	call := app.OnCall(r.steps, func(context.Context, string, step) ([]outbox.Event, error) { return nil, nil })
	for want, wire := range map[string]func(*app.App){
		"no route":                 func(a *app.App) { a.Handle("h") },
		"the name is taken":        func(a *app.App) { a.Handle("h", route); a.Handle("h", route) },
		`name "a b" is not legal`:  func(a *app.App) { a.Handle("a b", route) },
		"two routes":               func(a *app.App) { a.Handle("h", route, call) },
		"cannot share a batch":     func(a *app.App) { a.Handle("h", call, app.BatchSize(5)) },
		"BatchSize is -1":          func(a *app.App) { a.Handle("h", route, app.BatchSize(-1)) },
		"app.Timeout is not valid": func(a *app.App) { a.Handle("h", route, app.Timeout(-time.Second)) },
		`topic "a/b" is not legal`: func(a *app.App) { a.Handle("h", app.On(stepsOn("a/b", "T"), record("h"))) },
		"declared twice": func(a *app.App) {
			a.CreateTopics(broker.Topic{Name: "t"}, broker.Topic{Name: "t"}, broker.Topic{Name: "t", Partitions: 2})
		},
		`topic "" is not legal`: func(a *app.App) { a.CreateTopics(broker.Topic{}) },
	} {
		a := r.app()
		wire(a)
		require.ErrorContains(t, a.Run(t.Context()), want)
	}

	r.cfg.Schema = "unmigrated"
	err := r.app().Run(t.Context())
	require.ErrorIs(t, err, migrations.ErrOutdated)
	require.ErrorContains(t, err, "tailrace migrate")

	r.cfg.Kafka.Brokers = nil
	a := r.app()
	a.Handle("h", route)
	require.ErrorContains(t, a.Run(t.Context()), "TAILRACE_KAFKA_BROKERS")

	for want, cfg := range map[string]config.Config{
		"TAILRACE_KAFKA_BROKERS": {Roles: []config.Role{config.RoleForwarder}},
		"app.WithCDC":            {Source: config.SourceCDC, Kafka: config.Kafka{Brokers: r.kafka.Addrs}},
		"app.WithRabbitMQ":       {RabbitMQ: config.RabbitMQ{URL: "amqp://127.0.0.1"}},
	} {
		_, err := app.New(r.db, cfg)
		require.ErrorContains(t, err, want)
	}
}

func TestBadDatabaseURLIsNamedWithoutItsPassword(t *testing.T) {
	t.Parallel()
	for _, url := range []string{"", "postgres://u:hunter2%zz@h/db", "mysql://u:hunter2@h/db", "password='hunter2", "postgres://u:hunter2@h/db?sslmode=maybe", "postgres://u:hunter2@h:port/db"} {
		_, err := app.Open(config.Config{DatabaseURL: url})
		require.ErrorContains(t, err, "TAILRACE_DATABASE_URL", url)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
