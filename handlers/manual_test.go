package handlers_test

// The code of docs/handlers.md, with tests that it does what the page says.

import (
	"context"
	"database/sql"
	"encoding/json"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/handlers"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/tailracetest"
)

func countSales(ctx context.Context, tx *app.Tx, batch []app.Received[handlers.Order]) error {
	var cents int64
	for _, r := range batch {
		cents += r.Value.AmountCents
	}
	_, err := tx.ExecContext(ctx, `UPDATE sales SET cents = cents + $1`, cents)
	return err
}

func idFromBody(msg *message.Message) string {
	var body struct {
		EventID string `json:"eventId"`
	}
	_ = json.Unmarshal(msg.Payload, &body) // with no id here, the headers are tried
	return body.EventID
}

func TestTheManualsHandlerCountsEachSaleOnceAndCopiesItsDeadLetters(t *testing.T) {
	t.Parallel()
	env := tailracetest.New(t, config.Config{DatabaseURL: testenv.DatabaseURL(t)})
	_, err := env.DB.Exec(`CREATE TABLE sales AS SELECT 0 AS cents`)
	require.NoError(t, err)
	a := env.App
	a.CreateTopics(broker.Topic{Name: "order.settled-dlt"})
	a.Handle("sales", app.OnBatch(handlers.OrderSettled, countSales),
		app.Timeout(5*time.Second),
		app.Retry(config.Retry{MaxAttempts: 10}),
		app.RenamedFrom("revenue"),
		app.MessageID(idFromBody),
		app.CopyDeadLetters(middleware.DeadLetters{Spring: true}),
	)

	for _, body := range []string{`{"eventId":"1","amountCents":45}`, `{"eventId":"1","amountCents":45}`, `not JSON`} {
		env.DeliverMessage("order.settled", "", message.NewMessage("", []byte(body)))
	}

	var cents int
	require.NoError(t, env.DB.QueryRow(`SELECT cents FROM sales`).Scan(&cents))
	require.Equal(t, 45, cents)
	require.Len(t, env.DeadLetters(), 1)
	require.Equal(t, "order.settled", env.Messages("order.settled-dlt")[0].Metadata["kafka_dlt-original-topic"])
}

func consume(ctx context.Context, db *sql.DB, cfg config.Config, router *message.Router, subscriber message.Subscriber) error {
	inbox, err := middleware.NewInbox(db, cfg, middleware.Handler{Name: "visits"})
	if err != nil {
		return err
	}
	visit := func(msg *message.Message) ([]*message.Message, error) {
		_, err := middleware.Tx(msg.Context()).ExecContext(msg.Context(), `INSERT INTO visits VALUES ($1)`, string(msg.Payload))
		return nil, err
	}
	router.AddHandler("visits", "page.visited", subscriber, "", nil, visit).
		AddMiddleware(inbox.PoisonQueue, inbox.Retry, inbox.Guard, inbox.Dedup)

	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return router.Run(ctx) })
	parts.Go(func() error { return inbox.Drain(ctx, inbox.Dedup, visit) })
	return parts.Wait()
}

func TestTheManualsPlainRouterAppliesARepeatOnce(t *testing.T) {
	t.Parallel()
	db, cfg := testenv.Open(t, testenv.DatabaseURL(t)), config.Config{Logger: testenv.Logger(t)}
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	_, err := db.Exec(`CREATE TABLE visits (page text)`)
	require.NoError(t, err)
	pubSub := gochannel.NewGoChannel(gochannel.Config{BlockPublishUntilSubscriberAck: true}, watermill.NopLogger{})
	defer pubSub.Close()
	router := message.NewDefaultRouter(watermill.NopLogger{})
	ctx, stop := context.WithCancel(t.Context())
	var running errgroup.Group
	running.Go(func() error {
		defer stop()
		return consume(ctx, db, cfg, router, pubSub)
	})
	select {
	case <-router.Running():
	case <-ctx.Done():
	}

	visit := message.NewMessage(uuid.NewString(), []byte("/"))
	require.NoError(t, pubSub.Publish("page.visited", visit, visit.Copy()))
	stop()
	require.NoError(t, running.Wait())

	var visits int
	require.NoError(t, db.QueryRow(`SELECT count(*) FROM visits`).Scan(&visits))
	require.Equal(t, 1, visits)
}
