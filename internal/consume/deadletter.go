package consume

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"

	wmiddleware "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/google/uuid"

	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// DeadLetters says where the copies of a handler's dead letters go.
type DeadLetters struct {
	Topic  string
	Spring bool
}

func (d *DeadLetters) check() error {
	if d == nil || d.Topic == "" {
		return nil
	}
	if err := text.CheckTopic(d.Topic); err != nil {
		return fmt.Errorf("the dead-letter topic %q is not legal: %w", d.Topic, err)
	}
	return nil
}

// deadLetterCopy returns the event that reports row, or nil if none is wanted. It
// takes any bytes, since a refusal would leave the message with nowhere to go.
func (h *Handler) deadLetterCopy(row *store.Parked) *store.Event {
	to := h.spec.DeadLetters
	if to == nil {
		return nil
	}
	headers := store.Headers{}
	maps.Copy(headers, row.Headers)
	headers[wmiddleware.ReasonForPoisonedKey] = row.Errors[len(row.Errors)-1].Error
	headers[wmiddleware.PoisonedTopicKey], headers[wmiddleware.PoisonedHandlerKey] = row.Topic, h.spec.Name
	if to.Spring {
		addSpringHeaders(headers, row)
	}
	event := &store.Event{
		ID: uuid.Must(uuid.NewV7()).String(), Topic: cmp.Or(to.Topic, row.Topic+"-dlt"), Source: h.consumer.cfg.Service,
		Payload: row.Payload, AggregateID: string(row.Key), CausationID: text.Identifier(row.ID), Headers: headers,
		Type:          text.Identifier(headers[header.Type]),
		AggregateType: text.Identifier(headers[header.AggregateType]),
		ContentType:   text.Identifier(headers[header.ContentType]),
		CorrelationID: text.Identifier(cmp.Or(headers[header.CorrelationID], row.ID)),
		Traceparent:   text.Identifier(headers[header.Traceparent]),
	}
	if len(event.AggregateID) > 1024 || !text.Storable(event.AggregateID) {
		event.AggregateID = text.Identifier(event.AggregateID)
	}
	maps.DeleteFunc(headers, func(name, _ string) bool {
		return header.Reserved(name) || name == header.CorrelationID || name == header.CausationID || name == header.Traceparent
	})
	return event
}

func addSpringHeaders(headers store.Headers, row *store.Parked) {
	headers["kafka_dlt-original-topic"] = row.Topic
	headers["kafka_dlt-original-partition"] = string(binary.BigEndian.AppendUint32(nil, uint32(row.Partition)))
	headers["kafka_dlt-original-offset"] = string(binary.BigEndian.AppendUint64(nil, uint64(row.Offset)))
	headers["kafka_dlt-exception-message"] = headers[wmiddleware.ReasonForPoisonedKey]
}
