package config

import (
	"errors"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/internal/text"
)

// RabbitMQ is how to reach a RabbitMQ broker, in place of Kafka.
type RabbitMQ struct {
	// URL is an amqp:// or amqps:// URL.
	URL string
	// Timeout bounds each connection attempt, and each wait for an answer.
	Timeout time.Duration
	// Queues are bound before their topics are sent to, so that they keep events
	// for readers that run elsewhere or have yet to start. Each is group:topic,
	// where a handler's group is service.handler.
	Queues []string
}

func (r *RabbitMQ) settings() []Setting {
	return []Setting{
		secretURL("RABBITMQ_URL", "RabbitMQ.URL", &r.URL,
			"RabbitMQ URL, such as amqp://user:password@host:5672/, in place of Kafka", checkRabbitMQURL),
		duration("RABBITMQ_TIMEOUT", "RabbitMQ.Timeout", &r.Timeout, 10*time.Second, 100*time.Millisecond,
			"deadline of each connection attempt and each wait for an answer"),
		list("RABBITMQ_QUEUES", "RabbitMQ.Queues", &r.Queues,
			"queues to bind before sending, for readers that start later, as service.handler:topic,…", checkRabbitMQQueue),
	}
}

func checkRabbitMQQueue(s string) (string, error) {
	group, topic, _ := strings.Cut(s, ":")
	if text.CheckTopic(group) != nil || text.CheckTopic(topic) != nil {
		return s, errors.New("write each queue as service.handler:topic, such as billing.invoices:order.settled")
	}
	return s, nil
}
