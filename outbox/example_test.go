package outbox_test

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/outbox"
)

type Order struct {
	ID string `json:"id"`
}

var Created = outbox.Define("order.created", "OrderCreated", outbox.KeyedBy("order", func(o Order) string { return o.ID }))

func ExampleDefine() {
	event := Created.New(Order{ID: "42"})
	fmt.Println(event.Topic, event.Type, event.AggregateID, string(event.Payload))
	// Output: order.created OrderCreated 42 {"id":"42"}
}

func ExampleEvent_WithHeader() {
	event := Created.New(Order{ID: "42"}).WithHeader("tenant", "acme")
	fmt.Println(event.Headers)
	// Output: map[tenant:acme]
}

// An event is published in the transaction that holds the work it reports.
func ExampleOutbox_Publish() {
	out, _ := outbox.New(config.Config{})
	_ = func(ctx context.Context, tx *sql.Tx, order Order) error {
		if _, err := tx.ExecContext(ctx, `INSERT INTO orders (id) VALUES ($1)`, order.ID); err != nil {
			return err
		}
		return out.Publish(ctx, tx, Created.New(order))
	}
}

func ExampleOutbox_Publisher() {
	box, _ := outbox.New(config.Config{})
	_ = func(ctx context.Context, tx *sql.Tx, msg *message.Message) error {
		msg.Metadata.Set(outbox.MetadataAggregateID, "order-7")
		return box.Publisher(ctx, tx).Publish("orders", msg)
	}
}
