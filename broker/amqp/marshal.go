package amqp

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	"github.com/ThreeDotsLabs/watermill/message"
	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/text"
)

const (
	// tombstoneHeader marks a null payload, which AMQP cannot tell from an empty one.
	tombstoneHeader = "tailrace_tombstone"
	// maxShortString is AMQP's limit for a header's name.
	maxShortString = 255
)

// deliveryCounters are the headers that a queue adds to a repeat, the second from
// RabbitMQ 4.3. They are dropped, so that a repeat is the same as the first.
var deliveryCounters = []string{"x-delivery-count", "x-acquired-count"}

// marshal returns r as a persistent message, or why it cannot be one. What it
// refuses would have broken the connection.
func marshal(r *broker.Record, frameSize int) (amqp091.Publishing, error) {
	msg := r.Message(context.Background())
	delete(msg.Metadata, tombstoneHeader)
	if r.Payload == nil {
		msg.Metadata[tombstoneHeader] = "true"
	}
	const properties, eachHeader = 1200, 6 // bytes at the most, and bytes besides name and value
	size := properties + len(r.ID)
	for name, value := range msg.Metadata {
		if len(name) > maxShortString {
			return amqp091.Publishing{}, fmt.Errorf("a header's name has %d bytes, and RabbitMQ takes %d: use a shorter one", len(name), maxShortString)
		}
		size += eachHeader + len(name) + len(value)
	}
	if frameSize > 0 && size > frameSize {
		return amqp091.Publishing{}, fmt.Errorf("the headers take about %d bytes, over RabbitMQ's frame_max of %d: move data into the payload", size, frameSize)
	}
	p, err := wamqp.DefaultMarshaler{}.Marshal(msg)
	// Other clients look for these in the properties.
	p.MessageId = text.Identifier(r.ID)
	p.Type = text.Identifier(msg.Metadata[header.Type])
	p.ContentType = text.Identifier(msg.Metadata[header.ContentType])
	p.CorrelationId = text.Identifier(msg.Metadata[header.CorrelationID])
	return p, err
}

// unmarshal takes any delivery, since one that it refused would block its queue.
func unmarshal(d amqp091.Delivery) *message.Message {
	headers := make(amqp091.Table, len(d.Headers)+3)
	fallBack := func(name, property string) {
		if property != "" {
			headers[name] = property
		}
	}
	fallBack(header.ContentType, d.ContentType)
	fallBack(header.CorrelationID, d.CorrelationId)
	if asText(d.Headers[header.UUID]) == "" {
		fallBack("id", d.MessageId) // the last place where the inbox looks for an id
		fallBack("type", d.Type)
	}
	for name, value := range d.Headers {
		headers[name] = asText(value)
	}
	if len(d.Body) == 0 && headers[tombstoneHeader] != nil {
		d.Body = nil
	}
	delete(headers, tombstoneHeader)
	for _, name := range deliveryCounters {
		delete(headers, name)
	}
	d.Headers = headers
	msg, _ := wamqp.DefaultMarshaler{}.Unmarshal(d) // it fails only on a header that is not a string
	return msg
}

func asText(value any) string {
	switch v := value.(type) {
	case nil:
		return ""
	case string:
		return v
	case []byte:
		return string(v)
	case time.Time:
		return v.UTC().Format(time.RFC3339)
	}
	if encoded, err := json.Marshal(value); err == nil {
		return string(encoded)
	}
	return fmt.Sprint(value) // JSON has no NaN
}
