package tailracetest

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// pause is the time between two looks at something that gives no signal.
const pause = 3 * time.Millisecond

// subscriber is one handler's reader of one topic. Feed sets its fields before the
// App is running.
type subscriber struct {
	topic     string
	reading   context.Context
	partition *consume.Partition
	harness   *consume.Harness
	left      atomic.Int64 // the records that it has not finished
}

// Feed implements [consume.Source].
func (s *subscriber) Feed(ctx context.Context, topic string, to *consume.Scheduler) (<-chan struct{}, error) {
	s.topic, s.reading, s.partition, s.harness = topic, ctx, to.Open(1, nil), to.Harness()
	stopped := make(chan struct{})
	context.AfterFunc(ctx, func() {
		s.partition.Close()
		close(stopped)
	})
	return stopped, nil
}

func (*subscriber) Subscribe(context.Context, string) (<-chan *message.Message, error) {
	return nil, errors.New("only an App can read the broker of tailracetest")
}

func (*subscriber) Close() error { return nil }

// deliver adds the records at once, so that they can share a batch. It waits until they
// are finished, or the handler is stalled.
func (s *subscriber) deliver(ctx context.Context, records []*record) error {
	finished := wait.NewSignal()
	s.left.Add(int64(len(records)))
	given := make([]consume.Record, len(records))
	for i, r := range records {
		given[i] = consume.Record{Message: r.message(s.reading), Done: func(bool) {
			if s.left.Add(-1) == 0 {
				finished.Send()
				s.harness.Wake()
			}
		}}
	}
	s.partition.Add(given...)
	for s.left.Load() > 0 && !s.harness.IsStalled() && ctx.Err() == nil {
		finished.Wait(ctx, pause)
	}
	return context.Cause(ctx)
}
