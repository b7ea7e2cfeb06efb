package tailracetest

import (
	"context"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/consume"
)

// pause is the time between two looks at something that gives no signal.
const pause = 3 * time.Millisecond

// subscriber is one handler's reader of one topic. Feed sets its fields before the
// App is running.
type subscriber struct {
	topic     string
	reading   context.Context
	partition *consume.Partition
}

// Feed implements [consume.Source].
func (s *subscriber) Feed(ctx context.Context, topic string, to *consume.Scheduler) (<-chan struct{}, error) {
	s.topic, s.reading, s.partition = topic, ctx, to.Open(1, nil)
	stopped := make(chan struct{})
	context.AfterFunc(ctx, func() {
		s.partition.Close()
		close(stopped)
	})
	return stopped, nil
}

func (s *subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	return consume.Subscribe(ctx, s, topic)
}

func (*subscriber) Close() error { return nil }

// deliver adds the records at once, so that they can share a batch, and waits for them.
func (s *subscriber) deliver(ctx context.Context, records []*record) error {
	var left sync.WaitGroup
	left.Add(len(records))
	given := make([]consume.Record, len(records))
	for i, r := range records {
		given[i] = consume.Record{Message: r.message(s.reading), Done: func(bool) { left.Done() }}
	}
	s.partition.Add(given...)
	done := make(chan struct{})
	go func() {
		left.Wait()
		close(done)
	}()
	return await(ctx, done)
}
