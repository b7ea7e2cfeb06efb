package app

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/store"
)

// unboundTopic stands for a saga's topic of deadlines until Run has found its name.
const unboundTopic = "tailrace.unbound-deadlines"

// sagaRoutes is what the wiring knows of a handler's saga, whatever the type of its state.
type sagaRoutes struct {
	count     int
	deadlines []*consume.Route
	topic     string // of the deadlines, if it has any
}

// buildSaga checks a saga against its handler's other options.
func (h *handler) buildSaga() error {
	switch {
	case h.saga == nil:
		return nil
	case len(h.spec.Routes) > h.saga.count:
		return errors.New("it has routes beside app.Saga: make them steps, or give them a handler of their own")
	case h.spec.BatchSize > 1:
		return errors.New("a saga cannot have app.BatchSize, since batches that lock the same ids would deadlock: use app.Concurrency")
	case len(h.movedFrom) > 0:
		return errors.New("a saga cannot have app.MovedFrom, since all its steps need one inbox: to go on from one handler, use app.RenamedFrom")
	}
	h.spec.MessageID, h.spec.MessageType = h.saga.exceptDeadlines(h.spec.MessageID), h.saga.exceptDeadlines(h.spec.MessageType)
	return nil
}

// exceptDeadlines keeps Tailrace's own records from a function that was written for another producer's.
func (s *sagaRoutes) exceptDeadlines(find func(*message.Message) string) func(*message.Message) string {
	if find == nil {
		return nil
	}
	return func(msg *message.Message) string {
		if broker.OriginOf(msg).Topic == s.topic {
			return ""
		}
		return find(msg)
	}
}

// bindDeadlines declares a topic for each saga's deadlines. It is named after the consumer
// group, which is the handler's own and stays when the handler or its service is renamed.
func (a *App) bindDeadlines(ctx context.Context) error {
	for _, h := range a.handlers {
		if h.saga == nil || len(h.saga.deadlines) == 0 {
			continue
		}
		group, err := a.store.Sagas.Group(ctx, a.cfg.Service, append([]string{h.spec.Name}, h.formerNames...))
		if err != nil {
			return fmt.Errorf("name the topic of the deadlines of handler %q: %w", h.spec.Name, err)
		}
		a.mu.Lock()
		h.saga.topic = group + ".deadlines"
		for _, r := range h.saga.deadlines {
			r.Topic = h.saga.topic
		}
		a.topics = append(a.topics, broker.Topic{Name: h.saga.topic}) // a user's own declaration comes first, and counts
		a.mu.Unlock()
	}
	return nil
}

// isDeadlineTopic keeps FromNow, which goes by the records' times, from skipping a deadline.
func (a *App) isDeadlineTopic(topic string) bool {
	return slices.ContainsFunc(a.handlers, func(h *handler) bool { return h.saga != nil && h.saga.topic == topic })
}

// checkSagas refuses a saga that has kept a route which once moved to its handler.
func (d *deploy) checkSagas() error {
	for i, h := range d.handlers {
		r := d.Handlers[i]
		moved := slices.IndexFunc(r.Routes, func(route store.Route) bool { return route.Inbox != 0 && route.Inbox != r.Handler })
		if h.saga != nil && moved >= 0 {
			return fmt.Errorf("the route of %q for type %q of topic %s began in %q, and a saga needs one inbox for all its steps: give the saga a new handler",
				r.Name, r.Routes[moved].Type, r.Routes[moved].Topic, d.latestName(r.Routes[moved].Inbox).Name)
		}
	}
	return nil
}
