package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/store"
)

// lagDeadline is how long a status waits for the broker, whose outage is just when a
// status is wanted.
const lagDeadline = 2 * time.Second

// Queues is a RabbitMQ to ask for lag, as *amqp.Broker is.
type Queues interface {
	Queue(ctx context.Context, group, topic string) (ready, consumers int, exists bool, err error)
}

// AskQueues has [Admin.Status] take lag from RabbitMQ. Call it before any operation.
func (a *Admin) AskQueues(q Queues) { a.queues = q }

// subscription is one handler on one topic.
type subscription struct {
	Handler      string          `json:"handler"`
	HandlerID    int32           `json:"handler_id"`
	Group        string          `json:"group"`
	Topic        string          `json:"topic"`
	EventTypes   []string        `json:"event_types"`
	StartAt      time.Time       `json:"start_at"`
	StartOffsets map[int32]int64 `json:"start_offsets"`
	positions    []storedPosition
}

// brokerView is what the broker says of the handlers. Its maps are by consumer group.
type brokerView struct {
	name      string // "" if it was not asked
	lag       map[string]int64
	oldest    map[string]time.Time
	consumers map[string]int
	databases map[string][][]string
	expired   []Gap
	trouble   error
	down      bool
}

// askBroker asks while the database works, and returns what waits for the answer.
func (a *Admin) askBroker(ctx context.Context, subscriptions []subscription) func() brokerView {
	subscriptions = slices.DeleteFunc(slices.Clone(subscriptions), func(s subscription) bool { return s.Group == "" })
	answer := make(chan brokerView, 1)
	go func() {
		ctx, cancel := context.WithTimeout(ctx, lagDeadline)
		defer cancel()
		v := brokerView{lag: map[string]int64{}, oldest: map[string]time.Time{}, consumers: map[string]int{}, databases: map[string][][]string{}}
		switch {
		case len(subscriptions) == 0:
		case a.queues != nil:
			v.askRabbitMQ(ctx, a.queues, subscriptions)
		case a.kafka != nil:
			v.askKafka(ctx, a.kafka, subscriptions)
		}
		if v.trouble != nil && ctx.Err() != nil {
			v.trouble, v.down = fmt.Errorf("%s did not answer within %s", v.name, lagDeadline), len(v.lag) == 0
		}
		answer <- v
	}()
	return func() brokerView { return <-answer }
}

func (v *brokerView) askKafka(ctx context.Context, kafka *kafkaclient.Client, subscriptions []subscription) {
	v.name = "Kafka"
	var readers []kafkaclient.Reader
	var groups []string
	for _, s := range subscriptions {
		reader := kafkaclient.Reader{Group: s.Group, Topic: s.Topic, Start: s.StartOffsets, Stored: map[int32]int64{}}
		for _, p := range s.positions {
			reader.Stored[p.Partition] = p.Offset
		}
		reader.Expired = func(partition int32, lost kafkaclient.Span) {
			v.expired = append(v.expired, Gap{Handler: s.Handler, Topic: s.Topic, Partition: partition, Cause: string(store.GapExpired), From: lost.First, To: lost.End})
		}
		reader.Unread = func(since time.Time) { v.oldest[s.Group] = earliest(v.oldest[s.Group], since) }
		readers, groups = append(readers, reader), append(groups, s.Group)
	}
	v.lag, v.trouble = kafka.Lag(ctx, readers)
	slices.SortFunc(v.expired, func(a, b Gap) int {
		return cmp.Or(cmp.Compare(a.Handler, b.Handler), cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
	})
	if v.down = errors.Is(v.trouble, kafkaclient.ErrUnreachable); v.down {
		return
	}
	members, _ := kafka.Members(ctx, slices.Compact(groups)...) // it needs no more than the lag did
	for group, m := range members {
		v.databases[group], v.consumers[group] = m.Databases(), 0
		for _, hosts := range m {
			v.consumers[group] += len(hosts)
		}
	}
}

func (v *brokerView) askRabbitMQ(ctx context.Context, queues Queues, subscriptions []subscription) {
	v.name = "RabbitMQ"
	var missing []string
	for _, s := range subscriptions {
		ready, consumers, exists, err := queues.Queue(ctx, s.Group, s.Topic)
		if err != nil {
			v.lag, v.consumers, v.trouble, v.down = nil, nil, err, true
			return
		}
		if !exists {
			v.trouble, missing = fmt.Errorf("handler %s has no queue on topic %s, so it misses what is sent there", s.Handler, s.Topic), append(missing, s.Group)
		}
		v.lag[s.Group] += int64(ready)
		v.consumers[s.Group] += consumers
	}
	for _, group := range missing {
		delete(v.lag, group)
	}
}

// addBroker comes after the database's figures.
func (s *Status) addBroker(v brokerView) {
	s.Broker, s.BrokerDown, s.Gaps = v.name, v.down, append(s.Gaps, v.expired...)
	if v.trouble != nil {
		s.BrokerTrouble = v.trouble.Error()
	}
	for i := range s.Handlers {
		h := &s.Handlers[i]
		if n, known := v.lag[h.ConsumerGroup]; known {
			if v.name == "RabbitMQ" { // it does not count what it has handed over
				for _, instance := range h.Instances {
					n += instance.Unfinished
				}
			}
			h.Lag = &n
		}
		if at := v.oldest[h.ConsumerGroup]; !at.IsZero() {
			h.OldestUnreadAge = Seconds(max(s.At.Sub(at), time.Millisecond).Seconds())
		}
		if hosts := v.databases[h.ConsumerGroup]; len(hosts) > 1 {
			s.SharedGroups = append(s.SharedGroups, SharedGroup{h.Handler, hosts})
		}
		consumers, known := v.consumers[h.ConsumerGroup]
		h.assess(s.At, consumers, known)
	}
}

// earliest takes a zero time for none.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
