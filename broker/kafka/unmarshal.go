package kafka

import (
	"cmp"
	"maps"

	"github.com/IBM/sarama"
	wkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/store"
)

// unmarshaler is watermill-kafka's, and also undoes what differs in a record that
// Debezium sent, so that a handler sees one message whatever the source. It never
// fails, which would block the partition.
type unmarshaler struct{}

func (unmarshaler) Unmarshal(record *sarama.ConsumerMessage) (*message.Message, error) {
	msg, err := wkafka.DefaultMarshaler{}.Unmarshal(record)
	if err != nil {
		return nil, err
	}
	delete(msg.Metadata, header.Follows) // it is about the record's place, and not about the message
	// Debezium cannot spread a map over headers, and sends a header for an unset column.
	packed, viaDebezium := msg.Metadata[header.Packed]
	var own store.Headers
	if !viaDebezium || own.Scan(cmp.Or(packed, "null")) != nil {
		return msg, nil
	}
	maps.DeleteFunc(msg.Metadata, func(name, value string) bool { return value == "" || name == header.Packed })
	maps.DeleteFunc(own, func(name, _ string) bool { return header.Reserved(name) }) // only a foreign record has one
	maps.Copy(msg.Metadata, own)
	msg.Metadata[header.CorrelationID] = cmp.Or(msg.Metadata[header.CorrelationID], msg.UUID)
	return msg, nil
}
