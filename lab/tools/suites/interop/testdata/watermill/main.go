// A service of stock Watermill parts: an SQL outbox, its forwarder, and a Kafka consumer
// with an inbox. Any error ends it.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v3/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	_ "github.com/lib/pq"
)

const outboxTopic, topic = "forwarder_topic", "rides"

var logger = watermill.NewStdLogger(false, false)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func main() {
	db, brokers := must(sql.Open("postgres", os.Getenv("DATABASE_URL"))), strings.Split(os.Getenv("KAFKA_BROKERS"), ",")
	stored := must(wsql.NewSubscriber(db, wsql.SubscriberConfig{
		SchemaAdapter: wsql.DefaultPostgreSQLSchema{}, OffsetsAdapter: wsql.DefaultPostgreSQLOffsetsAdapter{}, PollInterval: 200 * time.Millisecond,
	}, logger))
	check(stored.SubscribeInitialize(outboxTopic))
	publisher := must(kafka.NewPublisher(kafka.PublisherConfig{Brokers: brokers, Marshaler: kafka.DefaultMarshaler{}}, logger))
	go func() {
		check(must(forwarder.NewForwarder(stored, publisher, logger, forwarder.Config{})).Run(context.Background()))
	}()
	go consume(db, brokers)
	for range time.Tick(100 * time.Millisecond) {
		for _, account := range []string{"a", "b", "c"} {
			ride(db, account)
		}
	}
}

func ride(db *sql.DB, account string) {
	tx := must(db.Begin())
	var n int
	if err := tx.QueryRow(`UPDATE accounts SET n = n + 1 WHERE id = $1 AND open RETURNING n`, account).Scan(&n); err != sql.ErrNoRows {
		check(err)
		outbox := forwarder.NewPublisher(must(wsql.NewPublisher(tx, wsql.PublisherConfig{SchemaAdapter: wsql.DefaultPostgreSQLSchema{}}, logger)), forwarder.PublisherConfig{})
		check(outbox.Publish(topic, message.NewMessage(watermill.NewUUID(), fmt.Appendf(nil, `{"account":%q,"n":%d}`, account, n))))
	}
	check(tx.Commit())
}

func consume(db *sql.DB, brokers []string) {
	fromStart := kafka.DefaultSaramaSubscriberConfig()
	fromStart.Consumer.Offsets.Initial = sarama.OffsetOldest
	subscriber := must(kafka.NewSubscriber(kafka.SubscriberConfig{
		Brokers: brokers, Unmarshaler: kafka.DefaultMarshaler{}, ConsumerGroup: "rides", OverwriteSaramaConfig: fromStart,
	}, logger))
	for msg := range must(subscriber.Subscribe(context.Background(), topic)) {
		for must(must(db.Exec(`SELECT FROM pauses`)).RowsAffected()) > 0 {
			time.Sleep(50 * time.Millisecond)
		}
		must(db.Exec(`
			WITH fresh AS (INSERT INTO inbox VALUES ($1) ON CONFLICT DO NOTHING RETURNING 1)
			INSERT INTO applied (account, n, consumer) SELECT $2::json ->> 'account', ($2::json ->> 'n')::integer, 'old' FROM fresh`, msg.UUID, string(msg.Payload)))
		msg.Ack()
	}
}
