package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"
)

// chain joins what each database knows into trees of cause and effect.
type chain struct {
	sites     sites
	parts     map[*site]*chainPart
	ids       map[string]bool // of every event, and whether it is a match
	sagas     []Saga
	truncated bool
	outOfTime bool
}

// chainPart is what one database has said.
type chainPart struct {
	latest PeerAnswer
	// events has all that it was asked about or told of, as foreign if it has no more to say.
	events map[string]TraceEvent
}

func newChain(all sites, hits []peerHit) *chain {
	c := &chain{sites: all, parts: map[*site]*chainPart{}, ids: map[string]bool{}}
	for _, s := range all {
		c.parts[s] = &chainPart{events: map[string]TraceEvent{}}
	}
	// A chain's correlation id is as a rule its first event's id, which is then the match.
	byID := hasField(hits, fieldID)
	for _, hit := range hits {
		if c.truncated = c.truncated || hit.More; c.admit(hit.ID, maxTraced-1) && (hit.Field != fieldCorrelation || !byID) {
			c.ids[hit.ID] = true
		}
	}
	return c
}

// admit reports whether the chain has id, or has room for it.
func (c *chain) admit(id string, limit int) bool {
	if _, has := c.ids[id]; !has {
		if len(c.ids) >= limit {
			c.truncated = true
			return false
		}
		c.ids[id] = false
	}
	return true
}

// follow asks each database about the events that others have told of, until none is new.
func (c *chain) follow(ctx context.Context, until time.Time) error {
	for round := 0; ; round++ {
		open := map[*site][]string{}
		for _, s := range c.sites {
			for id := range c.ids {
				if _, known := c.parts[s].events[id]; !known && s.Error == "" && !s.listed {
					open[s] = append(open[s], id)
				}
			}
		}
		if len(open) == 0 {
			return nil
		}
		if round == maxRounds {
			c.truncated = true
			return nil
		}
		if c.outOfTime = round > 0 && time.Now().After(until); c.outOfTime {
			return nil
		}
		err := c.sites.ask(ctx, func(s *site) PeerQuestion { return PeerQuestion{Follow: open[s]} }, func(s *site, answer PeerAnswer) {
			part := c.parts[s]
			part.latest, c.truncated = answer, c.truncated || answer.Truncated
			c.sagas = withSagas(c.sagas, s, answer.Sagas)
			for _, id := range open[s] {
				part.events[id] = TraceEvent{ID: id, State: StateForeign}
			}
			for _, e := range answer.Events {
				if c.admit(e.ID, maxAcross) {
					part.events[e.ID] = e
				}
			}
		})
		if err != nil {
			return err
		}
	}
}

// event joins the publisher's record of an event and the handlers'.
func (c *chain) event(id string) *TraceEvent {
	e := TraceEvent{ID: id, State: StateForeign}
	for _, s := range c.sites {
		switch said, known := c.parts[s].events[id]; {
		case known && said.State != StateForeign && e.State == StateForeign:
			e, e.Place = said, s.place(said.Place)
		case known:
			e.learn(said)
		}
	}
	e.Match, e.Deliveries, e.Changes = c.ids[id], nil, nil
	sent := e.PublishedAt // zero while it is unsent
	if e.State == StateForeign {
		for _, s := range c.sites {
			sent = cmp.Or(sent, new(c.parts[s].events[id]).began())
		}
	}
	for _, s := range c.sites {
		// Only a database that has answered for this event can be said not to have it.
		if said, known := c.parts[s].events[id]; known {
			e.Changes = append(e.Changes, said.Changes...)
			for _, d := range c.parts[s].deliveries(e, sent, said.Deliveries) {
				d.Place = s.place(d.Place)
				e.Deliveries = append(e.Deliveries, d)
			}
		}
	}
	return &e
}

// deliveries adds the handlers that should get e and have no row for it, and what blocks each.
func (p *chainPart) deliveries(e TraceEvent, sent time.Time, rows []Delivery) []Delivery {
	absent := StateNotReceived
	if !sent.IsZero() && sent.Before(p.latest.InboxSince) {
		absent = StateUnknown
	}
	for _, r := range p.latest.Readers {
		if r.expects(e, sent) && !slices.ContainsFunc(rows, func(d Delivery) bool { return d.Handler == r.Handler }) {
			rows = append(rows, Delivery{Handler: r.Handler, Place: r.Place, State: absent})
		}
	}
	for i, d := range rows {
		if d.State == StateNotReceived || d.State == StateParked || d.State == StateHeld {
			rows[i].Blocks = p.latest.Blocks[d.Handler]
		}
	}
	slices.SortFunc(rows, func(a, b Delivery) int { return cmp.Compare(a.Handler, b.Handler) })
	return rows
}

// expects reports whether the handler should get e.
func (r peerReader) expects(e TraceEvent, sent time.Time) bool {
	takesType := r.Types == nil || e.Type == "" || slices.Contains(r.Types, e.Type)
	skipped := !sent.IsZero() && sent.Before(r.StartAt)
	return r.Topic == e.Topic && takesType && !skipped && (e.State != StateDiscarded || e.First != nil)
}

// began is an event's creation or, if that is not known, the first that a handler did with it.
func (e *TraceEvent) began() time.Time {
	first := e.CreatedAt
	for _, d := range e.Deliveries {
		if e.CreatedAt.IsZero() && !d.At.IsZero() && (first.IsZero() || d.At.Before(first)) {
			first = d.At
		}
	}
	return first
}

// roots links the events into trees. A publisher can name any cause, so a link
// that would close a circle is left out.
func (c *chain) roots() (roots []*TraceEvent) {
	events := map[string]*TraceEvent{}
	for id := range c.ids {
		events[id] = c.event(id)
	}
	parents := map[*TraceEvent]*TraceEvent{}
	for _, e := range slices.SortedFunc(maps.Values(events), func(a, b *TraceEvent) int {
		return cmp.Or(a.began().Compare(b.began()), cmp.Compare(a.ID, b.ID))
	}) {
		parent := events[e.CausationID]
		ancestor := parent
		for ancestor != nil && ancestor != e {
			ancestor = parents[ancestor]
		}
		if parent == nil || ancestor == e {
			roots = append(roots, e)
		} else {
			parents[e], parent.Effects = parent, append(parent.Effects, e)
		}
	}
	return slices.DeleteFunc(roots, func(e *TraceEvent) bool {
		return e.State == StateForeign && len(e.Deliveries)+len(e.Effects)+len(e.Changes) == 0
	})
}
