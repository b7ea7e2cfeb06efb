package kafka_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
)

// A token that a sidecar keeps fresh in a file. app.New takes the same settings.
func ExampleNew() {
	cfg := config.Config{Kafka: config.Kafka{Brokers: []string{"kafka.example:9093"}}}
	cfg.Kafka.TLS.Enabled = true
	cfg.Kafka.SASL = config.KafkaSASL{
		Mechanism: config.SASLOAuthBearer,
		Token: func(context.Context) (config.KafkaToken, error) {
			token, err := os.ReadFile("/run/secrets/kafka-token")
			return config.KafkaToken{Value: strings.TrimSpace(string(token))}, err
		},
	}

	cluster, err := kafka.New(cfg) // it connects when it is first used
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(cluster.Close())
	// Output: <nil>
}

// On a plain Watermill router, with up to eight keys of each partition in work at once.
func ExampleBroker_Subscriber() {
	cluster, err := kafka.New(config.Config{Kafka: config.Kafka{Brokers: []string{"kafka.example:9092"}}})
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	subscriber, err := cluster.Subscriber(broker.Subscription{Group: "search.index", Concurrency: 8})
	if err != nil {
		log.Fatal(err)
	}

	router := message.NewDefaultRouter(nil)
	router.AddConsumerHandler("index", "orders", subscriber, func(msg *message.Message) error {
		fmt.Printf("order %s is now %s\n", broker.OriginOf(msg).Key, msg.Payload)
		return nil
	})
	if err := router.Run(context.Background()); err != nil {
		log.Print(err)
	}
}
