package app_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

type Deposit struct {
	Account string
	Cents   int
}

var (
	byAccount = outbox.KeyedBy("account", func(d Deposit) string { return d.Account })
	Deposited = outbox.Define("deposits", "Deposited", byAccount)
	Booked    = outbox.Define("bookings", "Booked", byAccount)
)

// A service that publishes one event, and stops when it has handled it.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	cfg, err := config.FromEnv() // TAILRACE_DATABASE_URL, TAILRACE_KAFKA_BROKERS
	check(err)
	db, err := app.Open(cfg)
	check(err)
	defer db.Close()
	check(migrations.Up(ctx, db, cfg))
	a, err := app.New(db, cfg)
	check(err)

	a.CreateTopics(broker.Topic{Name: Deposited.Topic()})
	a.Handle("receipts", app.On(Deposited, func(_ context.Context, _ *app.Tx, d Deposit) error {
		fmt.Println(d.Account, "deposited", d.Cents)
		stop() // Run lets this handler finish and commit
		return nil
	}))
	check(a.InTx(ctx, func(tx *app.Tx) error { return tx.Publish(ctx, Deposited.New(Deposit{"A-1", 500})) }))
	check(a.Run(ctx))
}

// Each event that a batch publishes names its own cause.
func ExampleOnBatch() {
	_ = func(a *app.App) {
		a.Handle("booking", app.OnBatch(Deposited, func(ctx context.Context, tx *app.Tx, batch []app.Received[Deposit]) error {
			events := make([]outbox.Event, len(batch))
			for i, r := range batch {
				events[i] = r.Causes(Booked.New(r.Value))
			}
			return tx.Publish(ctx, events...)
		}))
	}
}

// The bank may be called twice for one deposit, and gets the same key both times.
func ExampleOnCall() {
	_ = func(a *app.App, tellBank func(ctx context.Context, idempotencyKey string, cents int) error) {
		a.Handle("bank", app.OnCall(Deposited, func(ctx context.Context, idempotencyKey string, d Deposit) ([]outbox.Event, error) {
			if err := tellBank(ctx, idempotencyKey, d.Cents); err != nil {
				return nil, err
			}
			return []outbox.Event{Booked.New(d)}, nil
		}))
	}
}

// A transaction of your own can have any options.
func ExampleApp_Publish() {
	_ = func(ctx context.Context, a *app.App, db *sql.DB, d Deposit) error {
		tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelSerializable})
		if err != nil {
			return err
		}
		defer tx.Rollback()
		if _, err := tx.ExecContext(ctx, `UPDATE accounts SET cents = cents + $2 WHERE id = $1`, d.Account, d.Cents); err != nil {
			return err
		}
		if err := a.Publish(ctx, tx, Deposited.New(d)); err != nil {
			return err
		}
		return tx.Commit()
	}
}

// Watermill's cqrs names the type in the header "name".
func ExampleMessageType() {
	_ = app.MessageType(func(msg *message.Message) string { return msg.Metadata["name"] })
}
