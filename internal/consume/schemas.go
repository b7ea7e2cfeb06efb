package consume

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/schemas"
	"github.com/tailrace-go/tailrace/internal/text"
)

// A record in a schema registry's format needs its writer's schema: to be decoded, and to
// be routed if it has no type header. A live one waits for that in its partition's intake,
// where it has no worker, no connection and no attempt, and other partitions go on.

// readSchema completes c, for a topic whose routes use a registry.
func (h *Handler) readSchema(c *content, msg *message.Message, topic string) {
	isCandidate := func(r *Route) bool {
		return r.Registry != nil && r.Topic == topic && (c.event.Type == "" || c.event.Type == r.Type)
	}
	i := slices.IndexFunc(h.named, isCandidate)
	if i < 0 || c.doubt != nil {
		return
	}
	record := schemas.RecordOf(msg.Metadata, c.event.Data)
	name, err := h.named[i].Registry.NameOf(record)
	if schemas.IsUnavailable(err) {
		c.awaits = h.named[i].Registry
	}
	if c.event.Type != "" { // the route's codec reports any error
		return
	}
	_, noRoute := h.routeFor(topic, "")
	takesRest := slices.ContainsFunc(h.named, func(r *Route) bool { return r.Topic == topic && r.Type == "" })
	switch {
	case c.awaits != nil:
		c.doubt = err
	case err != nil && (record.IsFramed() || errors.Is(noRoute, errAmbiguous)):
		c.doubt = Permanent(fmt.Errorf("the record has no type header, and its payload gives none: %w", err))
	case name != "":
		c.event.Type, c.doubt = h.typeOfSchema(topic, name, takesRest)
	}
}

// typeOfSchema returns the type of the one route that is for a schema's name.
func (h *Handler) typeOfSchema(topic, name string, takesRest bool) (string, error) {
	var types []string
	for _, r := range h.named {
		if r.Topic == topic && r.Type == name {
			return name, nil
		}
		if r.Topic == topic && r.Codec != nil && r.Codec.Takes(name) {
			types = append(types, r.Type)
		}
	}
	switch {
	case len(types) == 1:
		return types[0], nil
	case len(types) > 1:
		return "", errAmbiguous
	case takesRest:
		return "", nil
	}
	// It may be a route's type under another name, so skipping it could lose it.
	return "", Permanent(fmt.Errorf("the record's schema names the type %q, which no route has: "+
		"add a route, give a route's codec that name as an alias, or take the topic's other types with app.OnMessage", text.Clip(name, 200)))
}

func (m *Message) record() schemas.Record {
	return schemas.RecordOf(m.original.Metadata, m.content.event.Data)
}

// awaitSchema routes a message of the intake once the registry has answered.
func (w *runner) awaitSchema(ctx context.Context, m *Message) error {
	for m.content.awaits != nil {
		err := m.content.awaits.Fetch(ctx, m.record())
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if m.handler.pause.outage.report(ctx, m.handler, err); err != nil {
			return err
		}
		again := w.handler.parseTaken(m.original)
		if again == nil {
			m.isElsewhere, m.content.awaits = true, nil
			return nil
		}
		m.content, m.eventType, m.route, m.handler = again.content, again.eventType, again.route, again.handler
		m.unrouted, m.looksBefore = again.unrouted, again.looksBefore
	}
	return nil
}

// parseParked is parseShared for a row, which is held, and so can wait only a moment. If
// that is not enough, its attempt pauses the handler, and the row is taken again.
func (h *Handler) parseParked(msg *message.Message) *Message {
	m := h.parseShared(msg)
	if m.content.awaits == nil {
		return m
	}
	err := m.content.awaits.Glance(m.record())
	if err == nil {
		return h.parseShared(msg)
	}
	if schemas.IsUnavailable(m.content.doubt) { // that says only that no answer was cached
		m.content.doubt = err
	}
	return m
}

// outage tells operators that messages wait for the registry. They see it as an open breaker.
type outage struct {
	mu         sync.Mutex
	reportedAt time.Time // zero if there is none
}

func (o *outage) report(ctx context.Context, h *Handler, cause error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	var lasts time.Duration
	var why string
	switch {
	case cause != nil && time.Since(o.reportedAt) > reportEvery:
		o.reportedAt, lasts, why = time.Now(), 3*reportEvery, cause.Error()
		h.log.Warn("messages wait for their schema", "error", cause)
	case cause == nil && !o.reportedAt.IsZero():
		o.reportedAt = time.Time{}
		h.log.Info("the schema registry answers again")
	default:
		return
	}
	if h.breaker.isOpen() { // it has its own cause to report
		return
	}
	if err := h.store.Controls.ReportBreaker(ctx, h.controlID(), lasts, why); err != nil {
		h.log.Debug("cannot report the schema registry's state", "error", err)
	}
}
