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
	"cmp"
	"database/sql"
	"fmt"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/store"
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
	// of their own.
	PublishTopic string
	// DeadLetters, if set, also publishes a copy of each dead letter.
	DeadLetters *DeadLetters
	// Serializable runs Dedup's transactions at that isolation level, and not at the
	// database's default. A conflict is an error like any other, and is tried again.
	Serializable bool
	// DrainWorkers is how many keys Drain works on at once; 4 by default.
	DrainWorkers int
}

// DeadLetters says where the copies of a handler's dead letters go. A copy enters
// the outbox in the transaction that makes the dead letter, so it cannot be lost.
// It has the message's payload, key and headers, an id of its own, and the
// headers of Watermill's poison queue.
type DeadLetters struct {
	// Topic takes the copies. Unset, it is the message's own topic with "-dlt"
	// added, as in Spring.
	Topic string
	// Spring adds the kafka_dlt-* headers that Spring for Apache Kafka writes.
	Spring bool
}

// Inbox is one handler's record of the messages that it has seen.
type Inbox struct {
	handler *consume.Handler
	chains  *chains
}

// Format prints only a name: the fields hold secrets.
func (*Inbox) Format(f fmt.State, _ rune) { fmt.Fprint(f, "middleware.Inbox") }

// NewInbox returns the inbox of handler, with the timeout and retries of
// cfg.Handler. It does not connect.
func NewInbox(db *sql.DB, cfg config.Config, handler Handler) (*Inbox, error) {
	cfg, err := cfg.Resolve()
	if err != nil {
		return nil, err
	}
	out, err := outbox.New(cfg)
	if err != nil {
		return nil, err
	}
	h, err := consume.New(db, cfg, store.New(db, cfg.Schema), out, nil).Add(consume.Spec{
		Name: handler.Name, Settings: cfg.Handler, MessageID: handler.MessageID, Unordered: handler.Unordered,
		PublishTopic: handler.PublishTopic, DeadLetters: (*consume.DeadLetters)(handler.DeadLetters),
		Serializable: handler.Serializable, ParkedWorkers: cmp.Or(max(handler.DrainWorkers, 0), 4),
	})
	if err != nil {
		return nil, err
	}
	return &Inbox{handler: h, chains: newChains()}, nil
}

// PoisonQueue keeps a message that h fails on in the inbox, whole and with its
// errors, and acks it so that its partition moves on. The message is parked for
// [Inbox.Drain], or is a dead letter if it has no attempts left. A message that
// keeps killing its process is parked before it can do so again.
func (in *Inbox) PoisonQueue(h message.HandlerFunc) message.HandlerFunc {
	return in.chains.remember(in.handler.PoisonQueue(h))
}

// Retry gives a failing message its quick attempts, with back-off and jitter. It stops
// early at a permanent error, a timeout, and an error that asks for a long delay.
func (in *Inbox) Retry(h message.HandlerFunc) message.HandlerFunc { return in.handler.Retry(h) }

// Guard makes one attempt: bounded by the handler's timeout, in a span of its own,
// and with a panic turned into an error. Unlike Watermill's Timeout it leaves the
// message's context alone, so the next attempt does not start out expired.
func (in *Inbox) Guard(h message.HandlerFunc) message.HandlerFunc { return in.handler.Guard(h) }

// Dedup runs h in a transaction that also records the message in the inbox, and
// stores the messages that h returns in the outbox. It skips a message that has
// been seen, and parks one that must wait behind a failed one of its key.
//
// Add it last, so that h is the handler itself: each run then has its own transaction,
// which commits only if the handler succeeds, whatever other middleware does.
func (in *Inbox) Dedup(h message.HandlerFunc) message.HandlerFunc { return in.handler.Dedup(h) }

// DedupAfter is Dedup for a handler that calls an outside service: no transaction
// is open while h runs. The message, and those that h returns, are recorded
// afterwards. A crash between the two repeats the call, so h should pass
// [Inbox.MessageID] as its idempotency key, after a prefix of the handler's own.
func (in *Inbox) DedupAfter(h message.HandlerFunc) message.HandlerFunc {
	return in.handler.DedupAfter(h)
}

// MessageID returns the id by which the inbox knows msg. It is the first there is
// of: the result of [Handler.MessageID]; Watermill's UUID; the CloudEvents source
// and id; Debezium's id header; the topic, partition and offset. An id that is
// not text, or is over 255 bytes, is replaced by its SHA-256. Inside Dedup or
// DedupAfter, a message whose id a different one has had gets a suffix.
//
// It is "" for a message with none of these, which no broker with offsets has.
func (in *Inbox) MessageID(msg *message.Message) string { return in.handler.MessageID(msg) }
