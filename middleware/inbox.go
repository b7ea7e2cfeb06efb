// Package middleware makes a Watermill handler apply each message once, in
// order, and never block its partition.
//
// Package app wires all of this. On a plain router, make an [Inbox] for each
// handler and add its middleware, outermost first:
//
//	handler.AddMiddleware(inbox.PoisonQueue, inbox.Retry, inbox.Guard, inbox.Dedup)
//
// Then run [Inbox.Drain] beside the router, to retry what was parked. Each
// middleware also works without the others.
package middleware

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/spans"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/outbox"
)

// Handler describes a handler to its inbox. Only Name is required.
type Handler struct {
	// Name is the handler's identity in the inbox.
	Name string
	// MessageID, if set, finds a message's id, in its body for example. Where it
	// returns "", the usual headers are tried. See [Inbox.MessageID].
	MessageID func(*message.Message) string
	// Unordered lets a message pass an earlier one of its key that has failed.
	Unordered bool
	// PublishTopic is for returned messages that have no topic, from the router or
	// of their own. A handler that returns such messages needs it for Drain.
	PublishTopic string
	// DeadLetters, if set, also publishes a copy of each dead letter.
	DeadLetters *DeadLetters
	// Serializable runs Dedup's transactions at that isolation level, and not at the
	// database's default. A conflict is an error like any other, and is tried again.
	Serializable bool
	// DrainWorkers is how many keys Drain works on at once; 4 by default.
	DrainWorkers int
	// DrainBatchSize above one lets Drain hand over up to that many of a key's held
	// messages as one batch.
	DrainBatchSize int
	// Observe, if set, is told each outcome, from several goroutines.
	Observe func(Observation)
}

// Inbox is one handler's record of the messages that it has seen.
type Inbox struct {
	handler Handler
	cfg     config.Config
	log     *slog.Logger
	store   *store.Store
	outbox  *outbox.Outbox
	spans   spans.Tracer

	id     atomic.Int32 // 0 until it has been looked up
	proven sync.Map     // the streams that are past probation
	parked wait.Signal  // tells Drain
}

// NewInbox returns the inbox of handler, with the timeout and retries of
// cfg.Handler. It does not connect.
func NewInbox(db *sql.DB, cfg config.Config, handler Handler) (*Inbox, error) {
	cfg, err := cfg.Resolve()
	if err != nil {
		return nil, err
	}
	if err := text.CheckName(handler.Name); err != nil {
		return nil, fmt.Errorf("the handler name %q is not legal: %w", handler.Name, err)
	}
	if err := handler.DeadLetters.check(); err != nil {
		return nil, err
	}
	out, err := outbox.New(cfg)
	if err != nil {
		return nil, err
	}
	return &Inbox{
		handler: handler, cfg: cfg, log: cfg.Logger.With("handler", handler.Name),
		store: store.New(db, cfg.Schema), outbox: out, spans: spans.New(cfg), parked: wait.NewSignal(),
	}, nil
}

func (in *Inbox) handlerID(ctx context.Context) (int32, error) {
	if id := in.id.Load(); id != 0 {
		return id, nil
	}
	id, err := in.store.Handlers.ID(ctx, in.handler.Name)
	if err != nil {
		return 0, unavailable(err)
	}
	in.id.Store(id)
	return id, nil
}

// with returns a copy of msg for ctx. It shares the payload's bytes.
func with(ctx context.Context, msg *message.Message) *message.Message {
	msg = msg.Copy()
	msg.SetContext(ctx)
	return msg
}
