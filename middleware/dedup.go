package middleware

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jmoiron/sqlx"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/cause"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/outbox"
)

// leeway is added to a handler's timeout before others take it for dead.
const leeway = 5 * time.Second

var (
	errNoID = Permanent(errors.New("the message has no id to deduplicate by: give the handler an id function"))
	// errOvertaken means that a parked message was dealt with by someone else.
	errOvertaken = errors.New("the message is no longer parked")
	errRollBack  = errors.New("rolled back on purpose")
)

type txKey struct{}

// Tx returns the transaction that [Inbox.Dedup] opened for the message of ctx, or
// nil. Do the handler's writes in it, and leave its commit to Dedup.
func Tx(ctx context.Context) *sqlx.Tx {
	tx, _ := ctx.Value(txKey{}).(store.Tx)
	return tx.Tx
}

// Conn returns the connection that [Tx] runs on, or nil. Its Raw method leads to
// the driver's own connection.
func Conn(ctx context.Context) *sql.Conn {
	if tx, ok := ctx.Value(txKey{}).(store.Tx); ok {
		return tx.Conn.Conn
	}
	return nil
}

// Dedup runs h in a transaction that also records the message in the inbox, and
// stores the messages that h returns in the outbox. It skips a message that has
// been seen, and parks one that must wait behind a failed one of its key. Of a
// batch, h gets the rest.
//
// Invariant: the inbox row, h's writes and h's events commit together, and the
// row's primary key lets that happen once.
func (in *Inbox) Dedup(h message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		return nil, in.claim(msg, time.Now(), func(tx store.Tx, fresh []received) error {
			given := present(context.WithValue(msg.Context(), txKey{}, tx), msg, fresh)
			ctx := given.Context() // Watermill's Timeout would leave its own, cancelled
			produced, err := h(given)
			if err != nil {
				return err
			}
			return in.publish(ctx, tx, msg, produced)
		})
	}
}

// DedupAfter is Dedup for a handler that calls an outside service: no transaction
// is open while h runs. The message, and those that h returns, are recorded
// afterwards. A crash between the two repeats the call, so h should pass
// [Inbox.MessageID] as its idempotency key.
func (in *Inbox) DedupAfter(h message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		var given *message.Message
		began := time.Now()
		err := in.claim(msg, began, func(_ store.Tx, fresh []received) error {
			given = present(msg.Context(), msg, fresh)
			return errRollBack
		})
		if !errors.Is(err, errRollBack) {
			return nil, err
		}
		ctx := given.Context()
		produced, err := h(given)
		if err != nil {
			return nil, err
		}
		// The call is made, so its record gets time of its own.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leeway)
		defer cancel()
		return nil, in.claim(with(ctx, msg), began, func(tx store.Tx, _ []received) error { return in.publish(ctx, tx, msg, produced) })
	}
}

// present returns what the handler gets in place of msg. It is a whole copy, so
// that what the handler does to it reaches no later attempt and no dead letter.
func present(ctx context.Context, msg *message.Message, fresh []received) *message.Message {
	clone := func(ctx context.Context, m *message.Message) *message.Message {
		m = with(ctx, m)
		m.Payload = bytes.Clone(m.Payload)
		return m
	}
	if _, isBatch := broker.BatchOf(msg); !isBatch {
		return clone(cause.Of(ctx, fresh[0].id, msg.Metadata), msg)
	}
	members, tx := make([]*message.Message, len(fresh)), ctx.Value(txKey{})
	for i, m := range fresh {
		members[i] = clone(context.WithValue(m.Context(), txKey{}, tx), m.Message)
	}
	return broker.NewBatch(ctx, members)
}

// claim calls apply in a transaction in which the fresh messages of msg are
// recorded as applied, and commits if it returns nil. With none fresh, it does
// not call apply.
func (in *Inbox) claim(msg *message.Message, began time.Time, apply func(store.Tx, []received) error) error {
	ctx := msg.Context()
	handler, err := in.handlerID(ctx)
	if err != nil {
		return err
	}
	members, _ := broker.BatchOf(msg)
	waiting := distinct(in.receive(handler, members))
	if slices.ContainsFunc(waiting, func(m received) bool { return m.id == "" }) {
		return errNoID
	}
	in.observe(OutcomeDuplicate, len(members)-len(waiting), 0)
	for len(waiting) > 0 {
		var held []*store.Parked
		applying := false
		err := in.store.InTx(ctx, in.isolation(), func(tx store.Tx) (err error) {
			if waiting, held, err = in.sort(ctx, tx, handler, waiting); err != nil {
				return err
			}
			if len(held) > 0 || len(waiting) == 0 {
				return errRollBack
			}
			applying = true
			return apply(tx, waiting)
		})
		if err == nil {
			in.observe(OutcomeApplied, len(waiting), time.Since(began))
		}
		if applying || errors.Is(err, errOvertaken) {
			return err
		}
		if !errors.Is(err, errRollBack) {
			return unavailable(err)
		}
		// In order and a few at a time, so that each step fits its deadline.
		for some := range slices.Chunk(held, 50) {
			if _, err := in.store.Inbox.Park(ctx, handler, store.Next{}, some...); err != nil {
				return unavailable(err)
			}
			in.observe(OutcomeHeld, len(some), 0)
			in.parked.Send()
		}
	}
	return nil
}

func (in *Inbox) isolation() *sql.TxOptions {
	if in.handler.Serializable {
		return &sql.TxOptions{Isolation: sql.LevelSerializable}
	}
	return nil
}

// sort claims messages in tx, and returns the fresh ones and the held ones.
func (in *Inbox) sort(ctx context.Context, tx store.Tx, handler int32, messages []received) (fresh []received, held []*store.Parked, err error) {
	patience := in.cfg.Handler.Timeout + leeway
	if resumedRow(messages[0].Message) != nil {
		stillParked, err := in.store.Inbox.ClaimParked(ctx, tx, handler, idsOf(messages), patience)
		if err == nil && !stillParked {
			err = errOvertaken
		}
		return messages, nil, err
	}
	lanes := make([]store.Lane, len(messages))
	for i, m := range messages {
		lanes[i] = m.lane
	}
	verdicts, err := in.store.Inbox.Claim(ctx, tx, handler, idsOf(messages), lanes, patience)
	if err != nil {
		return nil, nil, err
	}
	for i, verdict := range verdicts {
		switch verdict {
		case store.Fresh:
			fresh = append(fresh, messages[i])
		case store.Held:
			held = append(held, messages[i].row())
		case store.Duplicate:
		}
	}
	in.observe(OutcomeDuplicate, len(messages)-len(fresh)-len(held), 0)
	return fresh, held, nil
}

// distinct keeps the first of each id: a repeat can share a batch with its original.
func distinct(messages []received) []received {
	if len(messages) == 1 {
		return messages
	}
	seen := make(map[string]bool, len(messages))
	return slices.DeleteFunc(messages, func(m received) bool {
		repeat := seen[m.id]
		seen[m.id] = true
		return repeat
	})
}

// publish stores the messages that a handler returned. Left to the router, they
// would be published after the commit, and lost in a crash between the two.
func (in *Inbox) publish(ctx context.Context, tx store.Tx, msg *message.Message, produced []*message.Message) error {
	if len(produced) == 0 {
		return nil
	}
	events := make([]outbox.Event, len(produced))
	for i, out := range produced {
		e := outbox.FromMessage("", out)
		e.Topic = cmp.Or(e.Topic, message.PublishTopicFromCtx(ctx), in.handler.PublishTopic)
		for name, value := range e.Headers {
			// Handlers often copy their input's metadata. These describe the input.
			inherited := header.Reserved(name) || name == header.CausationID || name == header.Traceparent
			if inherited && value == msg.Metadata[name] {
				delete(e.Headers, name)
			}
		}
		events[i] = e
	}
	return in.outbox.Publish(ctx, tx, events...)
}
