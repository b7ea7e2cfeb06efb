// Package amqp is Tailrace's [broker.Broker] for RabbitMQ. Pass [New] to
// app.WithRabbitMQ, and set TAILRACE_RABBITMQ_URL.
//
// A topic is a durable fanout exchange, and each handler has a quorum queue on it
// with a single active consumer. Messages are persistent, mandatory and confirmed.
// Each key stays in order. A handler gets only what is sent after its queue is
// first bound: RabbitMQ keeps nothing for one that joins later.
//
// The format and the declarations are watermill-amqp's, so its publishers and
// subscribers can share a topic. The connections are made here, because its own
// wait for each confirm, ignore returned messages and close with no deadline.
package amqp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	amqp091 "github.com/rabbitmq/amqp091-go"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
)

// maxIdle is how many connections are kept between batches.
const maxIdle = 16

var errClosed = errors.New("the broker has been closed")

// Broker is a RabbitMQ node or cluster.
type Broker struct {
	cfg    config.RabbitMQ
	log    *slog.Logger
	closed context.Context
	shut   context.CancelCauseFunc

	mu     sync.Mutex
	idle   []*sender
	topics map[string]*bindings
}

// Format prints only a name: the fields hold secrets.
func (*Broker) Format(f fmt.State, _ rune) { fmt.Fprint(f, "amqp.Broker") }

var _ broker.Broker = (*Broker)(nil)

// New returns the broker that cfg.RabbitMQ names. It does not connect.
func New(cfg config.Config) (*Broker, error) {
	cfg, err := cfg.Resolve()
	if err != nil {
		return nil, err
	}
	if cfg.RabbitMQ.URL == "" {
		return nil, errors.New("TAILRACE_RABBITMQ_URL (Config.RabbitMQ.URL) is not set: give it a URL such as amqp://user:password@host:5672/")
	}
	if _, err := amqp091.ParseURI(cfg.RabbitMQ.URL); err != nil {
		// Resolve has refused the URLs whose error would quote the password.
		return nil, fmt.Errorf("TAILRACE_RABBITMQ_URL (Config.RabbitMQ.URL) is not valid: %w", err)
	}
	b := &Broker{cfg: cfg.RabbitMQ, log: cfg.Logger, topics: map[string]*bindings{}}
	for _, queue := range cfg.RabbitMQ.Queues {
		group, topic, _ := strings.Cut(queue, ":")
		if _, err := b.expect(group, topic); err != nil {
			return nil, err
		}
	}
	b.closed, b.shut = context.WithCancelCause(context.Background())
	return b, nil
}

// Close ends every connection and subscription. It takes about a second at most,
// even when the broker is silent or blocked.
func (b *Broker) Close() error {
	b.mu.Lock()
	b.shut(errClosed)
	idle := b.idle
	b.idle = nil
	b.mu.Unlock()

	var closing sync.WaitGroup
	for _, s := range idle {
		closing.Go(s.close)
	}
	closing.Wait()
	return nil
}

// withSender gives fn a connection to itself, so that to give up on one topic
// cuts off no other.
func (b *Broker) withSender(ctx context.Context, fn func(*sender) error) error {
	if b.closed.Err() != nil {
		return errClosed
	}
	ctx, cancel := joined(ctx, b.closed)
	defer cancel()
	s := b.takeIdle()
	if s == nil {
		l, err := b.dial(ctx, "tailrace forwarder")
		if err != nil {
			return err
		}
		s = &sender{link: l, bound: map[string][]string{}}
	}
	defer b.release(s)
	return s.within(ctx, func() error { return fn(s) })
}

func (b *Broker) takeIdle() *sender {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.idle) > 0 {
		s := b.idle[len(b.idle)-1]
		if b.idle = b.idle[:len(b.idle)-1]; s.alive() {
			return s
		}
		s.cut(nil)
	}
	return nil
}

func (b *Broker) release(s *sender) {
	b.mu.Lock()
	keep := s.alive() && b.closed.Err() == nil && len(b.idle) < maxIdle
	if keep {
		b.idle = append(b.idle, s)
	}
	b.mu.Unlock()
	if !keep {
		s.close()
	}
}

// joined returns a context that also ends when other does.
func joined(ctx, other context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	unwatch := context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	return ctx, func() { unwatch(); cancel(nil) }
}
