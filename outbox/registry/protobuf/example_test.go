package protobuf_test

import (
	"fmt"

	"github.com/tailrace-go/tailrace/lab/shoppb"
	"github.com/tailrace-go/tailrace/outbox"
	"github.com/tailrace-go/tailrace/outbox/registry/protobuf"
)

func ExampleCodec() {
	placed := outbox.Define("orders", "OrderPlaced", outbox.KeyedBy("order", (*shoppb.OrderPlaced).GetId),
		outbox.WithCodec(protobuf.Codec[shoppb.OrderPlaced]()))
	fmt.Println(placed.Encoding().ContentType())
	// Output: application/vnd.confluent.protobuf
}
