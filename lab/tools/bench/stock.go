package main

import (
	"context"
	"database/sql"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	wamqp "github.com/ThreeDotsLabs/watermill-amqp/v3/pkg/amqp"
	wkafka "github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/outbox"
)

const stockTopic = "outbox"

// stockSchema stores the envelope as bytes, which spares PostgreSQL parsing it.
var stockSchema = wsql.DefaultPostgreSQLSchema{
	SubscribeBatchSize:  2000,
	GeneratePayloadType: func(string) string { return "BYTEA" },
}

var stockTable = table{
	name: "watermill_outbox",
	create: func(_ context.Context, t *trial) error {
		subscriber, err := stockSubscriber(t.db, watermill.NopLogger{})
		if err != nil {
			return err
		}
		defer subscriber.Close()
		return subscriber.SubscribeInitialize(stockTopic)
	},
	insert: `INSERT INTO watermill_outbox (uuid, payload, metadata, transaction_id)
		SELECT id, convert_to(format('{"destination_topic":"%s","uuid":"%s","payload":"%s","metadata":{"ce_aggregatetype":"` + aggregateType +
		`","ce_type":"` + eventType + `","content-type":"` + contentType + `","partition_key":"%s"}}',
			topic, id, replace(encode(payload, 'base64'), E'\n', ''), key), 'UTF8'), '{}', pg_current_xact_id()
		FROM ` + eventsSQL,
	publish: func(_ context.Context, tx *sql.Tx, events []outbox.Event) error {
		rows, err := wsql.NewPublisher(tx, wsql.PublisherConfig{SchemaAdapter: stockSchema}, nil)
		if err != nil {
			return err
		}
		envelopes := forwarder.NewPublisher(rows, forwarder.PublisherConfig{ForwarderTopic: stockTopic})
		for _, e := range events {
			if err := envelopes.Publish(e.Topic, e.Message()); err != nil {
				return err
			}
		}
		return nil
	},
}

// stock is Watermill's own outbox: watermill-sql's subscriber, the forwarder
// component, and the broker's publisher.
var stock = relay{
	table: stockTable, start: program("forward-stock"),
	finished: func(t *trial, _ *child, _ workload) []condition {
		return []condition{t.holds(`SELECT EXISTS (SELECT FROM watermill_offsets_outbox, watermill_outbox_offset_seq WHERE offset_acked = last_value)`)}
	},
}

func stockSubscriber(db *sql.DB, log watermill.LoggerAdapter) (*wsql.Subscriber, error) {
	return wsql.NewSubscriber(db, wsql.SubscriberConfig{
		SchemaAdapter: stockSchema, OffsetsAdapter: wsql.DefaultPostgreSQLOffsetsAdapter{},
		PollInterval: 2 * time.Millisecond, // its default of a second would decide its latency
	}, log)
}

func stockKafkaPublisher(j job, log watermill.LoggerAdapter) (message.Publisher, error) {
	settings := wkafka.DefaultSaramaSyncPublisherConfig()
	settings.Version, settings.Producer.RequiredAcks = sarama.V2_8_0_0, sarama.WaitForAll
	return wkafka.NewPublisher(wkafka.PublisherConfig{
		Brokers: j.Brokers, OverwriteSaramaConfig: settings,
		Marshaler: wkafka.NewWithPartitioningMarshaler(func(_ string, msg *message.Message) (string, error) {
			return msg.Metadata[outbox.MetadataAggregateID], nil
		}),
	}, log)
}

func stockRabbitMQPublisher(j job, log watermill.LoggerAdapter) (message.Publisher, error) {
	settings := wamqp.NewDurablePubSubConfig(j.RabbitMQ, nil)
	settings.Publish.ConfirmDelivery = true
	settings.Publish.ChannelPoolSize = 1 // by default it opens a channel for each message
	return wamqp.NewPublisher(settings, log)
}

func forwardWithStockParts(ctx context.Context, j job) error {
	log := watermill.NewStdLogger(false, false)
	db, err := sql.Open("postgres", j.DatabaseURL)
	if err != nil {
		return err
	}
	defer db.Close()
	subscriber, err := stockSubscriber(db, log)
	if err != nil {
		return err
	}
	newPublisher := stockKafkaPublisher
	if j.RabbitMQ != "" {
		newPublisher = stockRabbitMQPublisher
	}
	publisher, err := newPublisher(j, log)
	if err != nil {
		return err
	}
	f, err := forwarder.NewForwarder(subscriber, publisher, log, forwarder.Config{ForwarderTopic: stockTopic})
	if err != nil {
		return err
	}
	return f.Run(ctx)
}
