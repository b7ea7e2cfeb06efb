package jsonschema_test

import (
	"fmt"

	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/outbox/registry/jsonschema"
)

func ExampleCodec() {
	type Order struct {
		ID string `json:"id"`
	}
	const schema = `{"title": "OrderPlaced", "type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}`
	placed := outbox.Define("orders", "OrderPlaced", outbox.WithCodec(jsonschema.Codec[Order](schema)))
	fmt.Println(placed.Encoding().ContentType())
	// Output: application/vnd.confluent.json
}
