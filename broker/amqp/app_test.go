//go:build rabbitmq

package amqp_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/amqp"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/handlers"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func newApp(t *testing.T, settings config.RabbitMQ) (*app.App, *sql.DB) {
	t.Helper()
	db := testenv.Open(t, testenv.DatabaseURL(t))
	cfg := config.Config{RabbitMQ: settings, Logger: testenv.Logger(t), Handler: config.Handler{Retry: config.Retry{
		QuickAttempts: 1, MaxAttempts: 10_000, Delay: 20 * time.Millisecond, MaxDelay: 50 * time.Millisecond,
	}}}
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	a, err := app.New(db, cfg, app.WithRabbitMQ(amqp.New))
	require.NoError(t, err)
	return a, db
}

func store(t *testing.T, a *app.App, events ...outbox.Event) {
	t.Helper()
	require.NoError(t, a.InTx(t.Context(), func(tx *app.Tx) error { return tx.Publish(t.Context(), events...) }))
}

// The broker is down at the start and a backlog waits, so the forwarder races
// with the handlers' first binding.
func TestEveryHandlerAppliesABacklogOnceAndInOrderThroughParking(t *testing.T) {
	t.Parallel()
	proxy, url := testenv.ProxyRabbitMQ(t)
	proxy.Refuse()
	topic := newTopic()
	a, db := newApp(t, config.RabbitMQ{URL: url, Queues: []string{"g:" + topic + "-dlt"}})
	testenv.Exec(t, db, `CREATE TABLE effects (seq serial, handler text, n int)`)
	counted := outbox.Define(topic, "Counted", outbox.KeyedBy("rest", func(n int) string { return strconv.Itoa(n % 5) }))

	var fixed atomic.Bool
	for name, setting := range map[string]app.HandlerOption{
		"single": app.CopyDeadLetters(middleware.DeadLetters{}), "concurrent": app.Concurrency(4), "batched": app.BatchSize(20), "fresh": app.FromNow(),
	} {
		a.Handle(name, setting, app.On(counted, func(ctx context.Context, tx *app.Tx, n int) error {
			switch {
			case n == 7 && !fixed.Load():
				return errors.New("failing for now")
			case n == 49:
				return middleware.Permanent(errors.New("failing for good"))
			}
			_, err := tx.ExecContext(ctx, `INSERT INTO effects (handler, n) VALUES ($1, $2)`, name, n)
			return err
		}))
	}
	stop := testenv.Background(t, a.Run)
	for n := range 50 {
		twice := counted.New(n)
		store(t, a, twice, twice)
	}
	proxy.Heal()
	testenv.Until(t, db, `SELECT count(*) = 4 * 9 FROM tailrace.inbox WHERE state = 'parked'`)
	fixed.Store(true)
	testenv.Until(t, db, `SELECT count(*) FILTER (WHERE state = 'applied') = 4 * 49 AND count(*) FILTER (WHERE state = 'dead') = 4 FROM tailrace.inbox`)

	copies, _ := subscribe(t, direct(t), topic+"-dlt", broker.Subscription{})
	letter := next(t, copies)
	require.Equal(t, "49 4", string(letter.Payload)+" "+string(broker.OriginOf(letter).Key))
	require.NoError(t, stop())
	require.Equal(t, 4*49, testenv.Value[int](t, db, `SELECT count(*) FROM effects`))
	require.Zero(t, testenv.Value[int](t, db,
		`SELECT count(*) FROM (SELECT n <= lag(n) OVER (PARTITION BY handler, n % 5 ORDER BY seq) AS late FROM effects) e WHERE late`))
}

func TestUnroutableEventWaitsAndOversizedEventFailsWhileTheRestFlow(t *testing.T) {
	t.Parallel()
	unread, read := newTopic(), newTopic()
	a, db := newApp(t, config.RabbitMQ{URL: testenv.RabbitMQ(t).URL(), Queues: []string{"g:" + read}})
	a.CreateTopics(broker.Topic{Name: unread})
	store(t, a,
		outbox.Event{ID: "a", Topic: unread},
		outbox.Event{ID: "b", Topic: read, AggregateID: "k", Payload: make([]byte, testenv.RabbitMQMaxMessage+1)},
		outbox.Event{ID: "c", Topic: read, AggregateID: "k"},
		outbox.Event{ID: "d", Topic: read, AggregateID: "other"})
	testenv.Background(t, a.Run)

	const statuses = `SELECT string_agg(status, ' ' ORDER BY id) = $1 FROM tailrace.events`
	testenv.Until(t, db, `SELECT report->'paused'->>$1 LIKE '%no queue is bound%' FROM tailrace.lease`, unread)
	testenv.Until(t, db, statuses, "INIT FAILED INIT PUBLISHED")
	messages, _ := subscribe(t, direct(t), unread, broker.Subscription{})
	require.Equal(t, "a", next(t, messages).UUID)
	testenv.Until(t, db, statuses, "PUBLISHED FAILED INIT PUBLISHED")
}

func TestOrderServiceSettlesAnOrder(t *testing.T) {
	t.Parallel()
	cfg := config.Config{DatabaseURL: testenv.DatabaseURL(t), Logger: testenv.Logger(t), RabbitMQ: config.RabbitMQ{
		URL: testenv.RabbitMQ(t).URL(),
		// No handler of the service reads its last event.
		Queues: []string{"accounts:" + handlers.OrderSettled.Topic()},
	}}
	listener, err := handlers.Listen("127.0.0.1:0")
	require.NoError(t, err)
	service := handlers.Service{Payments: handlers.LocalPayments{}, Notifier: handlers.LocalNotifier{}}
	testenv.Background(t, func(ctx context.Context) error { return service.Run(ctx, listener, cfg, app.WithRabbitMQ(amqp.New)) })

	client := &http.Client{Timeout: waitTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	answer, err := client.Post("http://"+listener.Addr().String()+"/orders", "application/json", strings.NewReader(`{"productId":"P-001","quantity":2}`))
	require.NoError(t, err)
	defer answer.Body.Close()
	require.Equal(t, http.StatusCreated, answer.StatusCode)
	var order handlers.Order
	require.NoError(t, json.NewDecoder(answer.Body).Decode(&order))

	db := testenv.Open(t, cfg.DatabaseURL)
	testenv.Until(t, db, `SELECT status = 'SETTLED' FROM orders WHERE id = $1`, order.ID)
	testenv.Until(t, db, `SELECT bool_and(status = 'PUBLISHED') FROM tailrace.events`)
}
