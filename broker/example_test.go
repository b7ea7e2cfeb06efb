package broker_test

import (
	"context"
	"fmt"
	"log"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"

	"github.com/tailrace-go/tailrace/broker"
)

// Give the result to app.WithBroker.
func ExampleAdapter() {
	pubSub := gochannel.NewGoChannel(gochannel.Config{}, nil)
	adapted := broker.Adapter{
		Publisher: pubSub,
		NewSubscriber: func(broker.Subscription) (message.Subscriber, error) {
			return pubSub, nil // most brokers need a subscriber for each group
		},
	}
	defer adapted.Close()

	ctx := context.Background()
	messages, err := pubSub.Subscribe(ctx, "orders")
	if err != nil {
		log.Fatal(err)
	}
	record := &broker.Record{ID: "e1", Key: []byte("order-7"), Payload: []byte("{}")}
	err = adapted.PublishBatch(ctx, "orders", []*broker.Record{record})
	fmt.Println(record.Acked, err, (<-messages).Metadata)
	// Output: true <nil> map[partition_key:order-7]
}
