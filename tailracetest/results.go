package tailracetest

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/outbox"
)

// Published returns the value of each event of one kind that the service has
// published and committed, in order. Those given to [Env.Deliver] do not count.
func Published[T any](e *Env, kind outbox.Definition[T]) []T {
	e.t.Helper()
	var values []T
	for _, msg := range e.Messages(kind.Topic()) {
		if msg.Metadata[header.Type] == kind.Type() {
			value, err := kind.Decode(msg.Payload)
			e.must(err)
			values = append(values, value)
		}
	}
	return values
}

// Messages is [Published] for the whole of a topic, with ids, headers and bytes as
// a consumer gets them.
func (e *Env) Messages(topic string) []*message.Message {
	e.t.Helper()
	ctx, cancel := e.begin()
	defer cancel()
	e.awaitQuiet(ctx)
	var messages []*message.Message
	for _, r := range e.broker.find(func(r *record) bool { return !r.given && r.origin.Topic == topic }) {
		messages = append(messages, r.message(e.t.Context()))
	}
	return messages
}

// DeadLetter is a message that a handler has given up on.
type DeadLetter struct {
	Handler   string
	MessageID string
	Topic     string
	Key       string
	Payload   []byte
	Attempts  int
	// Error is the text of the last attempt's error.
	Error string
}

// DeadLetters returns the dead letters of all handlers, oldest first. A dead letter
// that no call has returned fails the test at its end, so that a handler's error
// cannot pass unseen.
func (e *Env) DeadLetters() []DeadLetter {
	e.t.Helper()
	dead := e.readDeadLetters()
	e.deadSeen = len(dead)
	return dead
}

func (e *Env) readDeadLetters() []DeadLetter {
	e.t.Helper()
	rows, err := e.store.Inbox.EveryDeadLetter(context.Background())
	e.must(err)
	var dead []DeadLetter
	for _, row := range rows {
		dead = append(dead, DeadLetter{
			Handler: row.Handler, MessageID: row.ID, Topic: row.Topic, Key: string(row.Key), Payload: row.Payload,
			Attempts: row.Attempts, Error: row.Errors[len(row.Errors)-1].Error,
		})
	}
	return dead
}

func (e *Env) reportUnseenDeadLetters() {
	if dead := e.readDeadLetters(); len(dead) > e.deadSeen {
		last := dead[len(dead)-1]
		e.t.Errorf("tailracetest: handler %s made a dead letter of message %s: %s\nIf that is meant, assert on Env.DeadLetters.",
			last.Handler, last.MessageID, last.Error)
	}
}
