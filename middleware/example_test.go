package middleware_test

import (
	"context"
	"database/sql"
	"log"

	"github.com/ThreeDotsLabs/watermill/message"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/middleware"
)

var (
	db         *sql.DB
	router     *message.Router
	subscriber message.Subscriber
)

// A handler on a plain Watermill router, with any subscriber.
func Example() {
	audit := func(msg *message.Message) ([]*message.Message, error) {
		ctx := msg.Context()
		_, err := middleware.Tx(ctx).ExecContext(ctx, `INSERT INTO audit (body) VALUES ($1)`, []byte(msg.Payload))
		return nil, err
	}
	inbox, err := middleware.NewInbox(db, config.Config{}, middleware.Handler{Name: "audit"})
	if err != nil {
		log.Fatal(err)
	}
	router.AddHandler("audit", "order.created", subscriber, "", nil, audit).
		AddMiddleware(inbox.PoisonQueue, inbox.Retry, inbox.Guard, inbox.Dedup)

	group, ctx := errgroup.WithContext(context.Background())
	group.Go(func() error { return router.Run(ctx) })
	group.Go(func() error { return inbox.Drain(ctx, inbox.Dedup, audit) })
	log.Print(group.Wait())
}
