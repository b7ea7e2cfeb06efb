package amqp

import (
	"context"
	"sync"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/outbox"
)

func keyOf(d *amqp091.Delivery) string { return asText(d.Headers[outbox.MetadataAggregateID]) }

// feed adds deliveries to the scheduler until they or ctx end. Jobs that have begun
// are left to finish, since the inbox drops their repeats. The prefetch bounds what waits.
//
// It never passes a nack on to the broker. A requeued message would come back behind
// the prefetched ones of its key, and count against the delivery limit.
func (r *reader) feed(ctx context.Context, channel *amqp091.Channel, deliveries <-chan amqp091.Delivery) {
	acks := &acker{channel: channel, finished: map[uint64]bool{}, due: wait.NewSignal()}
	acking, stopAcking := context.WithCancel(context.Background())
	var acker sync.WaitGroup
	acker.Go(func() { acks.run(acking) })
	defer acker.Wait()
	defer stopAcking()
	queue := r.scheduler.Open(r.spec.Concurrency, nil)
	queue.Prefetch = prefetch
	defer queue.Close()
	for {
		select {
		case <-ctx.Done():
			return
		case d, open := <-deliveries:
			if !open {
				return
			}
			origin := consume.Origin{Topic: r.topic, Partition: -1, Offset: -1}
			if key := keyOf(&d); key != "" {
				origin.Key = []byte(key)
			}
			msg, tag := unmarshal(d), d.DeliveryTag
			msg.SetContext(consume.WithOrigin(ctx, origin))
			queue.Add(consume.Record{Message: msg, Done: func(finished bool) {
				if finished {
					acks.add(tag)
				}
			}})
		}
	}
}

// acker acknowledges a run of finished deliveries with one frame, and others singly.
type acker struct {
	channel *amqp091.Channel
	due     wait.Signal

	mu   sync.Mutex
	tags []uint64 // finished since the last flush

	upTo     uint64          // all to this tag are acknowledged
	finished map[uint64]bool // those beyond it that are
}

func (a *acker) add(tag uint64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tags = append(a.tags, tag)
	a.due.Send()
}

func (a *acker) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-a.due:
		case <-ctx.Done():
		}
		a.flush()
	}
	a.flush()
}

// flush ignores errors: the channel is gone then, and the broker delivers these again.
func (a *acker) flush() {
	a.mu.Lock()
	tags := a.tags
	a.tags = nil
	a.mu.Unlock()
	for _, tag := range tags {
		a.finished[tag] = true
	}
	for a.finished[a.upTo+1] {
		a.upTo++
		delete(a.finished, a.upTo)
	}
	var run uint64 // an ack must name a tag that has none yet
	for _, tag := range tags {
		if tag <= a.upTo {
			run = max(run, tag)
		} else {
			_ = a.channel.Ack(tag, false)
		}
	}
	if run > 0 {
		_ = a.channel.Ack(run, true)
	}
}
