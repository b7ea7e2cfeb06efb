package avro_test

import (
	"fmt"

	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/outbox/registry"
	"github.com/tailrace-go/tailrace/outbox/registry/avro"
)

// One of several types on a topic has a subject of its own.
func ExampleCodec() {
	type Cancellation struct {
		Reason *string `avro:"reason"`
	}
	const schema = `{"type": "record", "name": "shop.OrderCancelled", "fields": [{"name": "reason", "type": ["null", "string"]}]}`
	cancelled := outbox.Define("orders", "OrderCancelled", outbox.WithCodec(avro.Codec[Cancellation](schema, registry.TopicRecordName())))
	fmt.Println(cancelled.Encoding().ContentType())
	// Output: application/vnd.confluent.avro
}
