package cqrstx_test

import (
	"context"
	"log"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/app/cqrstx"
)

var (
	a               *app.App
	busConfig       cqrs.EventBusConfig
	processorConfig cqrs.EventProcessorConfig
)

type RoomBooked struct{ Room string }

func Example() {
	ctx := context.Background()
	bus, err := cqrstx.NewEventBus(a, busConfig, cqrstx.KeyedBy("room", func(e RoomBooked) string { return e.Room }))
	if err != nil {
		log.Fatal(err)
	}
	processor, err := cqrstx.NewEventProcessor(a, processorConfig)
	if err != nil {
		log.Fatal(err)
	}
	err = processor.AddHandlers(cqrs.NewEventHandler("cleaning", func(ctx context.Context, e *RoomBooked) error {
		_, err := cqrstx.Tx(ctx).ExecContext(ctx, `INSERT INTO cleaning (room) VALUES ($1)`, e.Room)
		return err
	}))
	if err != nil {
		log.Fatal(err)
	}
	err = cqrstx.InTx(ctx, a, func(ctx context.Context) error { return bus.Publish(ctx, RoomBooked{"12"}) })
	log.Print(err)
}
