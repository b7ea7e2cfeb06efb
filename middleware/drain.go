package middleware

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// routerStart is how long Drain waits for a router that starts beside it.
const routerStart = 5 * time.Second

var errNoChain = errors.New("no running router has this inbox's PoisonQueue for the message's topic, and Drain was given no function")

// Drain retries the handler's parked messages as they fall due, and those held
// behind them, in order, until ctx ends. Any number of instances can run it.
//
// A message goes through the router's own chain, from [Inbox.PoisonQueue] inwards,
// and what the handler returns goes to the router's publish topic. In a process with
// no such router it goes through this inbox's middleware to h, with dedup, which is
// [Inbox.Dedup] or [Inbox.DedupAfter], last. With a nil h, as for a handler that a cqrs
// processor has added, messages wait for the router.
//
// Drain returns an error only for what waiting cannot fix: a missing migration or privilege.
func (in *Inbox) Drain(ctx context.Context, dedup message.HandlerMiddleware, h message.HandlerFunc) error {
	in.chains.added.Wait(ctx, routerStart)
	in.chains.added.Send() // for a later Drain
	plain := in.handler.PoisonQueue(in.Retry(in.Guard(dedup(h))))
	return in.handler.Drain(ctx, func(msg *message.Message) ([]*message.Message, error) {
		if chain := in.chains.of(consume.OriginOf(msg).Topic); chain != nil {
			return chain(msg)
		}
		if h == nil {
			return nil, errNoChain
		}
		return plain(msg)
	})
}

// chains is what routers have built around PoisonQueue. A router builds its chain as
// it starts, but tells which topic that is for only with the first message.
type chains struct {
	added   wait.Signal
	byTopic sync.Map

	mu    sync.Mutex
	count int
	only  message.HandlerFunc // while count is 1
}

func newChains() *chains { return &chains{added: wait.NewSignal()} }

func (c *chains) remember(chain message.HandlerFunc) message.HandlerFunc {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.count, c.only = c.count+1, nil; c.count == 1 {
		c.only = chain
	}
	c.added.Send()
	return func(msg *message.Message) ([]*message.Message, error) {
		c.byTopic.Store(consume.OriginOf(msg).Topic, chain)
		return chain(msg)
	}
}

func (c *chains) of(topic string) message.HandlerFunc {
	if chain, known := c.byTopic.Load(topic); known {
		return chain.(message.HandlerFunc)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.only
}
