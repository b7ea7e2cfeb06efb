package app

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/store"
)

// predecessor is the consumer that a handler replaces.
type predecessor struct {
	group, inbox string
	kafka        *kafkaclient.Client
}

// AdoptGroup has a new handler start where an older consumer's Kafka group has got to.
// Unless it also has [AdoptInbox], it first waits until that group has no members.
func AdoptGroup(group string) HandlerOption {
	return func(h *handler) {
		if h.predecessor.group = strings.TrimSpace(group); h.predecessor.group == "" {
			h.mistakes = append(h.mistakes, errors.New("app.AdoptGroup names no group: give the old consumer's group id"))
		}
	}
}

// AdoptInbox has the handler share an older consumer's table of ids. insert is the statement
// that records the id $1 there, and inserts no row for an id that is there already:
//
//	INSERT INTO inbox (message_id) VALUES ($1) ON CONFLICT DO NOTHING
//
// The handler runs it in each message's transaction, and skips the messages that it finds.
// So the two consumers can run side by side, and the old one can take the work back.
func AdoptInbox(insert string) HandlerOption {
	return func(h *handler) { h.predecessor.inbox = insert }
}

func (h *handler) buildPredecessor() (err error) {
	p := &h.predecessor
	switch {
	case p.inbox != "" && !strings.Contains(p.inbox, "$1"):
		return errors.New("app.AdoptInbox needs a statement, such as INSERT INTO inbox (message_id) VALUES ($1) ON CONFLICT DO NOTHING")
	case p.inbox != "" && slices.ContainsFunc(h.spec.Routes, func(r *consume.Route) bool { return r.Outside }):
		return errors.New("OnCall has no transaction to share with app.AdoptInbox: use app.AdoptGroup alone")
	case p.group != "" && h.fromNow:
		return errors.New("app.AdoptGroup and app.FromNow both say where to start: remove one")
	case p.group != "" && len(h.app.cfg.Kafka.Brokers) > 0:
		p.kafka, err = kafkaclient.New(h.app.cfg.Kafka)
	}
	if p.inbox != "" {
		h.spec.Middleware = slices.Insert(h.spec.Middleware, 0, consume.SharedInbox(p.inbox))
	}
	return err
}

// endOfTime is later than any record, so the offsets alone say where a handler starts.
var endOfTime = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// startFromPredecessor sets where s starts, if its handler has AdoptGroup.
func (a *App) startFromPredecessor(s *broker.Subscription, r *store.Registration) error {
	i := slices.IndexFunc(a.handlers, func(h *handler) bool { return h.spec.Name == r.Name && h.predecessor.group != "" })
	if i < 0 {
		return nil
	}
	p, topic := a.handlers[i].predecessor, s.Topic
	if p.kafka == nil {
		return errors.New("app.AdoptGroup needs Kafka: set TAILRACE_KAFKA_BROKERS, or remove it")
	}
	s.Start = &broker.Start{At: endOfTime, Fix: func(ctx context.Context, _ map[int32]int64) (map[int32]int64, error) {
		offsets, err := a.store.Handlers.FixedStart(ctx, r.Handler, topic)
		if err != nil || offsets != nil {
			return offsets, err
		}
		if offsets, err = p.offsets(ctx, topic, slices.Collect(maps.Keys(r.Types))); err != nil {
			return nil, fmt.Errorf("take over consumer group %s: %w", p.group, err)
		}
		return a.store.Handlers.FixStart(ctx, r.Handler, topic, offsets)
	}}
	return nil
}

// offsets returns where the group would go on in each partition of topic. The subscriber tries again after an error.
func (p predecessor) offsets(ctx context.Context, topic string, all []string) (offsets map[int32]int64, err error) {
	running, err := p.kafka.HasMembers(ctx, p.group)
	if err != nil {
		return nil, err
	}
	if running && p.inbox == "" {
		return nil, errors.New("it still has members: the handler starts once the old consumer has stopped")
	}
	offsets, committed, empty, err := p.offsetsIn(ctx, topic)
	for _, other := range all {
		if err == nil && !committed && other != topic {
			_, committed, _, err = p.offsetsIn(ctx, other)
		}
	}
	// With a mistyped name, the handler would apply the whole topic again.
	if err == nil && !committed && !empty && !running {
		return nil, errors.New("it has no offsets in the handler's topics: check its name, or remove app.AdoptGroup to start from the oldest record")
	}
	return offsets, err
}

func (p predecessor) offsetsIn(ctx context.Context, topic string) (offsets map[int32]int64, committed, empty bool, err error) {
	log, err := p.kafka.Log(ctx, topic, time.Time{})
	if err != nil {
		return nil, false, false, err
	}
	commits, err := p.kafka.Committed(ctx, p.group, topic, slices.Collect(maps.Keys(log.Spans)))
	offsets, empty = map[int32]int64{}, true
	for partition, commit := range commits {
		span := log.Spans[partition]
		if offsets[partition], empty = span.First, empty && span.First == span.End; commit.Offset >= 0 {
			offsets[partition], committed = commit.Offset, true
		}
	}
	return offsets, committed, empty, err
}
