package main

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/lab/servers"
)

type brokerKind int

const (
	kafkaOfChoice brokerKind = iota // as -kafka says
	stampingKafka                   // the same, and it notes when each record came
	apacheKafka
	distantKafka
	faultyKafka // kfake in this process, where a row can give it faults
	rabbitMQ
	noBroker
)

// oneWay is the delay to and from a distant broker. Timers fire late, so the
// round trip is measured, and comes out near 3 ms.
const oneWay = time.Millisecond

// bus is the benchmark's own client of a broker. It shares no code with a contender.
type bus interface {
	create(ctx context.Context, topics []string) error
	// count returns how many records the topics hold.
	count(ctx context.Context, topics []string) (int, error)
	// read passes on all that the topics hold, each partition's in order.
	read(ctx context.Context, topics []string, each func(arrival) error) error
}

// arrived is the condition that the broker holds as many records as w has events.
func (t *trial) arrived(w workload) condition {
	return func(ctx context.Context) (bool, error) {
		count, err := t.bus.count(ctx, w.topics())
		return count >= w.Events, err
	}
}

// startBroker gives the trial its broker, and describes it.
func (t *trial) startBroker(ctx context.Context, kind brokerKind) (described string, err error) {
	if kind == rabbitMQ {
		return t.useRabbitMQ(ctx)
	}
	distant := kind == distantKafka
	switch {
	case kind == faultyKafka:
		described, err = "kfake", t.startFaultyKafka()
	case kind == apacheKafka || t.apache:
		described, err = "Apache Kafka "+servers.KafkaVersion, t.useApacheKafka(ctx, distant)
	default:
		described, err = "kfake", t.startFakeKafka(ctx, kind)
	}
	if err != nil {
		return "", err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(t.cfg.Kafka.Brokers...))
	if err != nil {
		return "", err
	}
	t.cleanup(client.Close)
	t.bus = kafkaBus{t, kadm.NewClient(client)}
	described += fmt.Sprintf(", one broker, %d partitions a topic", t.partitions)
	if distant {
		trip, err := roundTrip(ctx, client.Ping)
		return described + ", " + trip, err
	}
	return described, nil
}

func (t *trial) useApacheKafka(ctx context.Context, distant bool) (err error) {
	if t.kafka == nil {
		if t.kafka, err = servers.StartKafka(ctx, servers.KafkaConfig{Proxied: distant}); err != nil {
			return err
		}
		if distant {
			t.kafka.Node(0).Proxy().Delay(oneWay)
		}
	}
	t.cfg.Kafka.Brokers = t.kafka.Addrs()
	return nil
}

// kafkaBus uses franz-go, where the contenders use sarama or the Java client.
type kafkaBus struct {
	trial *trial
	admin *kadm.Client
}

func (k kafkaBus) create(ctx context.Context, topics []string) error {
	settings := map[string]*string{"message.timestamp.type": new("LogAppendTime")}
	created, err := k.admin.CreateTopics(ctx, int32(k.trial.partitions), 1, settings, topics...)
	if err != nil {
		return err
	}
	if err := created.Error(); err != nil {
		return err
	}
	// Apache Kafka answers before the partitions have their leader.
	for {
		if _, err := k.count(ctx, topics); err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(lookEvery)
	}
}

func (k kafkaBus) count(ctx context.Context, topics []string) (count int, err error) {
	ends, err := k.admin.ListEndOffsets(ctx, topics...)
	if err != nil {
		return 0, err
	}
	ends.Each(func(end kadm.ListedOffset) { count += int(end.Offset) })
	return count, ends.Error()
}

func (k kafkaBus) read(ctx context.Context, topics []string, each func(arrival) error) error {
	left, err := k.count(ctx, topics)
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(k.trial.cfg.Kafka.Brokers...), kgo.ConsumeTopics(topics...), kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	for left > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			// The broker's time is cut to the millisecond, so take the middle of that.
			at := r.Timestamp.Add(time.Millisecond / 2)
			if err := each(arrival{r.Topic, string(r.Key), r.Partition, r.Value, at}); err != nil {
				return err
			}
			left--
		}
	}
	return nil
}
