package consume

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Source is a subscriber that reads ahead: it adds a partition's records to a
// scheduler without waiting for their results. Kafka's and RabbitMQ's are sources.
type Source interface {
	// Feed reads topic until ctx ends, and then closes stopped. It opens a
	// [Partition] for each that it is assigned, and closes it before giving it up.
	Feed(ctx context.Context, topic string, to *Scheduler) (stopped <-chan struct{}, err error)
}

// Record is a message as a source hands it over. Its context has its [Origin], and
// ends when work on it must stop.
type Record struct {
	*message.Message
	// Done, if set, is called once. A record that is not finished must come again.
	Done func(finished bool)
}

// sourceOf adapts any subscriber.
func sourceOf(subscriber message.Subscriber) Source {
	if source, ok := subscriber.(Source); ok {
		return source
	}
	return acking{subscriber}
}

// acking is a subscriber that limits its own read-ahead, by waiting for acks.
type acking struct{ message.Subscriber }

func (a acking) Feed(ctx context.Context, topic string, to *Scheduler) (<-chan struct{}, error) {
	messages, err := a.Subscribe(ctx, topic)
	if err != nil {
		return nil, err
	}
	// The subscriber decides how many are in work, unless they are to share batches.
	workers := MaxConcurrency
	if to.batchSize > 1 {
		workers = to.concurrency
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		partitions := map[int32]*Partition{}
		for msg := range messages {
			origin := OriginOf(msg)
			if origin.Topic == "" {
				origin.Topic = topic
			}
			if partitions[origin.Partition] == nil {
				partitions[origin.Partition] = to.Open(workers, nil)
				partitions[origin.Partition].Prefetch = 1 // it may be no more
			}
			partitions[origin.Partition].Add(Record{copyFor(WithOrigin(msg.Context(), origin), msg), func(finished bool) {
				if finished {
					msg.Ack()
				} else if to.stop.Err() == nil { // during a stop it would only come straight back
					msg.Nack()
				}
			}})
		}
		for _, p := range partitions {
			p.Close()
		}
	}()
	return stopped, nil
}

// Subscribe makes a plain Watermill subscription of a source, for a user's own
// router. A key's next message follows the ack of the last, and a nacked one comes
// again. The channel closes when the source has stopped.
func Subscribe(ctx context.Context, source Source, topic string) (<-chan *message.Message, error) {
	ctx, cancel := context.WithCancel(ctx)
	s := newScheduler(ctx, 1, 1, newMessage)
	stopped, err := source.Feed(ctx, topic, s)
	if err != nil {
		cancel()
		return nil, err
	}
	out := make(chan *message.Message)
	go func() {
		<-stopped
		cancel()
	}()
	go func() {
		defer close(out)
		s.run(func(job *Job) bool { return job.offer(copyFor(job.first().ctx, job.first().original), out) })
		<-stopped
	}()
	return out, nil
}
