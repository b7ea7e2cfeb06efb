package registry_test

import (
	"context"
	"log"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/outbox/registry"
	"github.com/tailrace-go/tailrace/outbox/registry/avro"
)

type Order struct {
	ID string `avro:"id"`
}

var Placed = outbox.Define("orders", "OrderPlaced", outbox.WithCodec(avro.Codec[Order](
	`{"type": "record", "name": "shop.OrderPlaced", "fields": [{"name": "id", "type": "string"}]}`)))

func Example() {
	ctx := context.Background()
	cfg, err := config.FromEnv()
	if err != nil {
		log.Fatal(err)
	}
	// At start-up, with each kind of event that this service publishes.
	if err := registry.Register(ctx, cfg, Placed); err != nil {
		log.Fatal(err)
	}
}
