//go:build debezium

package debezium

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/handlers"
	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

func ordersSettle(o *operator) {
	o.startConnector()
	o.Config.Source = config.SourceDebezium
	listener, err := handlers.Listen("127.0.0.1:0")
	require.NoError(o, err)
	service := handlers.Service{Payments: handlers.LocalPayments{}, Notifier: handlers.LocalNotifier{}}
	testenv.Background(o, func(ctx context.Context) error { return service.Run(ctx, listener, o.Config) })

	var order struct{ ID, Status string }
	call := func(method, path, body string) {
		request, err := http.NewRequestWithContext(o.Context(), method, "http://"+listener.Addr().String()+path, strings.NewReader(body))
		require.NoError(o, err)
		request.Header.Set("Content-Type", "application/json")
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		require.NoError(o, err)
		defer response.Body.Close()
		require.Less(o, response.StatusCode, http.StatusMultipleChoices)
		require.NoError(o, json.NewDecoder(response.Body).Decode(&order))
	}
	call(http.MethodPost, "/orders", `{"productId": "P-001"}`)
	testenv.Eventually(o, "the order to settle", func() bool {
		call(http.MethodGet, "/orders/"+order.ID, "")
		return order.Status == "SETTLED"
	})
	testenv.Until(o, o.DB, `SELECT count(*) = 8 AND bool_and(status = 'PUBLISHED') FROM tailrace.events`)
	require.Zero(o, testenv.Value[int](o, o.DB, `SELECT count(broker_offset) FROM tailrace.outbox_history`), "events that Tailrace sent itself")
	require.Equal(o, 1, testenv.Value[int](o, o.DB, `SELECT count(DISTINCT coalesce(correlation_id, id)) FROM tailrace.outbox_history`), "chains")
}

func switchingEitherWay(o *operator) {
	requireAppliedOnce := o.consume()
	stopWriting := o.Write()
	stopForwarder := o.Forward()
	restartWith := func(source config.Source) {
		require.NoError(o, stopForwarder())
		o.Config.Source = source
		stopForwarder = o.Forward()
	}
	o.AwaitMoves()

	// A connector that comes too early makes no slot, and waits.
	require.NoError(o, o.postConnector())
	testenv.Eventually(o, "the connector to be turned away", func() bool {
		log, err := o.connect.Log()
		require.NoError(o, err)
		return strings.Contains(string(log), "not enabled on slot "+o.Config.Debezium.Slot+`: run "tailrace debezium enable"`)
	})
	require.Zero(o, testenv.Value[int](o, o.DB, `SELECT count(*) FROM pg_replication_slots WHERE database = current_database()`))

	for round := range 2 {
		o.debezium("enable")
		if round > 0 { // this one meets the offsets that the first has left
			require.NoError(o, o.postConnector())
		}
		o.AwaitMoves()
		restartWith(config.SourceDebezium)
		o.AwaitMoves()
		o.AwaitTrouble("")

		out, err := o.tailrace("debezium", "disable")
		require.Error(o, err)
		require.Contains(o, string(out), "delete it from Kafka Connect first")

		restartWith(config.SourcePolling)
		o.deleteConnector()
		o.debezium("disable")
		o.AwaitMoves()
	}
	require.NoError(o, stopWriting())
	o.RequireDelivered()
	require.Greater(o, len(o.Kafka.ReadAll(o, o.Topic)), testenv.Value[int](o, o.DB, `SELECT count(*) FROM tailrace.events`), "repeats for the inbox to meet")
	requireAppliedOnce()
}

func killedWorkerLosesNothing(o *operator) {
	requireAppliedOnce := o.consume()
	o.startConnector()
	o.Config.Source = config.SourceDebezium
	o.Forward()
	stopWriting := o.Write()
	o.AwaitMoves()

	o.connect.Kill()
	o.AwaitTrouble("no connector reads slot")
	o.AwaitWrites()
	require.NoError(o, stopWriting())
	require.NoError(o, o.connect.Start(o.Context()))
	o.RequireDelivered()
	requireAppliedOnce()
}

func restartedTaskKeepsItsSlot(o *operator) {
	o.startConnector()
	o.Config.Source = config.SourceDebezium
	o.Forward()
	stopWriting := o.Write()
	// Each checkpoint lets the slot's start move on, to where a new slot's could be.
	testenv.Background(o, func(ctx context.Context) error {
		for wait.Sleep(ctx, 50*time.Millisecond) {
			if _, err := o.DB.Exec(`CHECKPOINT`); err != nil {
				return err
			}
		}
		return nil
	})
	for range 15 {
		o.AwaitMoves()
		_, err := o.connect.Call(o.Context(), http.MethodPost, o.connectorPath()+"/tasks/0/restart", nil)
		require.NoError(o, err)
	}
	require.NoError(o, stopWriting())
	o.RequireDelivered()
	require.True(o, testenv.Value[bool](o, o.DB, `SELECT whole FROM tailrace.debezium_slot`))
	require.Zero(o, testenv.Value[int](o, o.DB, `SELECT count(broker_offset) FROM tailrace.outbox_history`), "events that Tailrace sent itself")
}

// consume runs a handler that records each call. The check that it returns wants
// one call for each event, in each key's order.
func (o *operator) consume() (check func()) {
	testenv.Exec(o, o.DB, `CREATE TABLE applied (call bigserial, key text, n integer)`)
	o.handle(func(ctx context.Context, tx *app.Tx, n int) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO applied (key, n) VALUES ($1, $2)`, app.EnvelopeOf(ctx).Key, n)
		return err
	})
	return func() {
		// A last event on each key follows every repeat in its partition.
		testenv.Exec(o, o.DB, `SELECT tailrace.publish(topic, 'thing', aggregate_id, 'Counted', to_jsonb(count(*) + 1))
			FROM tailrace.events GROUP BY topic, aggregate_id`)
		testenv.Until(o, o.DB, `SELECT count(DISTINCT (key, n)) = (SELECT count(*) FROM tailrace.events) FROM applied`)
		require.Zero(o, testenv.Value[int](o, o.DB, `
			SELECT count(*) FROM (SELECT n, row_number() OVER (PARTITION BY key ORDER BY call) AS place FROM applied) calls WHERE n <> place`),
			"calls that were repeated or out of order")
	}
}

// handle runs a consumer of the outbox's topic.
func (o *operator) handle(fn func(context.Context, *app.Tx, int) error) {
	cfg := o.Config
	cfg.Roles = []config.Role{config.RoleConsumer}
	a, err := app.New(o.DB, cfg)
	require.NoError(o, err)
	a.Handle("count", app.On(outbox.Define[int](o.Topic, "Counted"), fn))
	testenv.Background(o, a.Run)
}
