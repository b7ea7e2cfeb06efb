package forwarder

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	wforwarder "github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/logs"
)

var (
	errUnanswered   = errors.New("the publisher neither acknowledged nor refused some events")
	errStillSending = errors.New("an earlier send to the topic was cut short, and the publisher has yet to return from it")
)

// relay is Watermill's forwarder, on a router of its own. One Watermill message
// stands for a whole batch, which rides in its context: a message for each event
// would wait a round trip for each.
type relay struct {
	envelopes message.Publisher
	stop      func()
}

type batch struct {
	records []*broker.Record
	err     error
}

type batchKey struct{}

func startRelay(publisher broker.Publisher, closeTimeout time.Duration, log *slog.Logger) (*relay, error) {
	source := &source{messages: make(chan *message.Message)}
	forwarder, err := wforwarder.NewForwarder(source, &destination{publisher: publisher}, logs.Watermill(log),
		wforwarder.Config{CloseTimeout: closeTimeout})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = forwarder.Run(ctx) }) // it fails only if Subscribe does, and ours cannot
	return &relay{
		envelopes: wforwarder.NewPublisher(source, wforwarder.PublisherConfig{}),
		stop: func() {
			cancel()
			_ = source.Close()
			running.Wait()
		},
	}, nil
}

// send returns the records with their results, or nil if there are none to trust.
func (r *relay) send(ctx context.Context, topic string, records []*broker.Record) ([]*broker.Record, error) {
	b := &batch{records: records}
	msg := message.NewMessageWithContext(context.WithValue(ctx, batchKey{}, b), records[0].ID, nil)
	if err := r.envelopes.Publish(topic, msg); err != nil {
		return nil, err
	}
	return b.records, b.err
}

// source is the subscriber that Watermill's forwarder reads the outbox from.
type source struct {
	messages chan *message.Message
	closing  sync.Once
}

func (s *source) Subscribe(context.Context, string) (<-chan *message.Message, error) {
	return s.messages, nil
}

// Publish returns when the forwarder has dealt with the messages.
func (s *source) Publish(_ string, messages ...*message.Message) error {
	for _, msg := range messages {
		ctx := msg.Context()
		s.messages <- msg
		select {
		case <-msg.Acked():
		case <-msg.Nacked():
			return errors.New("the publisher panicked")
		case <-ctx.Done():
			return fmt.Errorf("the send was cut short: %w", ctx.Err())
		}
	}
	return nil
}

func (s *source) Close() error {
	s.closing.Do(func() { close(s.messages) })
	return nil
}

// destination is the publisher that Watermill's forwarder writes to. A batch can
// succeed in part, so its outcome travels with it and not as an error.
type destination struct {
	publisher broker.Publisher
	sending   sync.Map // the topics with a call under way
}

func (d *destination) Publish(topic string, messages ...*message.Message) error {
	for _, msg := range messages {
		b := msg.Context().Value(batchKey{}).(*batch)
		b.err = d.publishAlone(msg.Context(), topic, b.records)
	}
	return nil
}

// publishAlone keeps the promise to a publisher that calls for one topic never
// overlap. The senders cannot: a term does not wait for a call that it cut short.
func (d *destination) publishAlone(ctx context.Context, topic string, records []*broker.Record) error {
	if _, busy := d.sending.LoadOrStore(topic, nil); busy {
		return errStillSending
	}
	defer d.sending.Delete(topic)
	return d.publisher.PublishBatch(ctx, topic, records)
}

func (*destination) Close() error { return nil }
