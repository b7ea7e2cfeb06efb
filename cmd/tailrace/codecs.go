package main

// With these, show and the dashboard decode each of a schema registry's formats.
import (
	_ "github.com/tailrace-go/tailrace/outbox/registry/avro"
	_ "github.com/tailrace-go/tailrace/outbox/registry/jsonschema"
	_ "github.com/tailrace-go/tailrace/outbox/registry/protobuf"
)
