package admin

import (
	"context"
	"fmt"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
)

// SkippedType counts the messages of one type that a handler had no route for. Past a
// handler's first 100 types, Type is "(other)".
type SkippedType struct {
	Handler  string    `json:"handler"`
	Topic    string    `json:"topic"`
	Type     string    `json:"type"`
	Messages int64     `json:"messages"`
	LastAt   time.Time `json:"last_at"`
}

// AwaitedRoute is a route that messages are kept for, since the instance that read them
// lacks it and another version of the handler has it.
type AwaitedRoute struct {
	Handler string `json:"handler"`
	Topic   string `json:"topic"`
	Type    string `json:"type"`
	// Keys counts the messages that are first of their keys. The others are held.
	Keys  int64     `json:"keys"`
	Since time.Time `json:"since"`
}

// String says what waits, and how to end the wait.
func (a AwaitedRoute) String() string { return "In " + a.cause() + ": " + a.fix() }

func (a AwaitedRoute) cause() string {
	return fmt.Sprintf("handler %s, %d key(s) wait for a route for type %q of topic %s", a.Handler, a.Keys, a.Type, a.Topic)
}

func (a AwaitedRoute) fix() string {
	return fmt.Sprintf("deploy a version that has it, or if it is gone for good, give the handler app.Dropped(%q, %q)", a.Topic, a.Type)
}

// MovedRoute is a route that Handler has taken over. It is still read by the consumer
// group of the handler that it came From, so its lag counts there.
type MovedRoute struct {
	Handler string `json:"handler"`
	Topic   string `json:"topic"`
	Type    string `json:"type"`
	From    string `json:"from"`
}

// String says where the route is read.
func (m MovedRoute) String() string {
	return fmt.Sprintf("Handler %s takes type %q of topic %s through the consumer group of %s, where its lag counts.", m.Handler, m.Type, m.Topic, m.From)
}

func (s *Status) readRoutes(ctx context.Context, r *store.Report) (err error) {
	if s.Skipped, err = store.Rows[SkippedType](ctx, r, store.SkippedTypes()); err != nil {
		return err
	}
	if s.Waiting, err = store.Rows[AwaitedRoute](ctx, r, store.WaitingRoutes()); err != nil {
		return err
	}
	if s.AwaitedStarts, err = store.Rows[AwaitedStart](ctx, r, store.AwaitedStarts()); err != nil {
		return err
	}
	s.Moved, err = store.Rows[MovedRoute](ctx, r, store.MovedRoutes())
	return err
}
