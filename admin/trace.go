package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

// A trace stops growing at maxTraced events in one database, and at maxAcross in all. Of
// one key it starts from maxOfKey in each of history, the outbox and the inbox. A round
// follows the chain as far as the next service.
const (
	maxTraced = 500
	maxAcross = 1000
	maxOfKey  = 100
	maxRounds = 100
	// traceTime is when the last round may start.
	traceTime = 15 * time.Second
)

// Trace finds an event or a message by its id, its key, type:key or its correlation id. It
// follows it up to the first cause, and from there down through every effect, in this
// database and those of Config.Admin.Peers. Where no index serves, it searches from the
// latest rows back for a few seconds, and says so if that was not enough.
func (a *Admin) Trace(ctx context.Context, id string) (Trace, error) {
	return a.traceEverywhere(ctx, id, scanTime, traceTime)
}

// TraceAll is [Admin.Trace] with an hour to search, and another to follow. A peer's admin listener keeps to its own limit.
func (a *Admin) TraceAll(ctx context.Context, id string) (Trace, error) {
	return a.traceEverywhere(ctx, id, time.Hour, 2*time.Hour)
}

func (a *Admin) traceEverywhere(ctx context.Context, id string, scanTime, traceTime time.Duration) (Trace, error) {
	all, err := a.everywhere()
	defer all.close()
	if err != nil {
		return Trace{}, err
	}
	return (&search{sites: all, schema: a.cfg.Schema, scanTime: scanTime, traceTime: traceTime}).trace(ctx, id)
}

// traceHere is Trace in this database alone.
func (a *Admin) traceHere(ctx context.Context, id string) (Trace, error) {
	return (&search{sites: a.here(), schema: a.cfg.Schema, scanTime: scanTime, traceTime: traceTime}).trace(ctx, id)
}

// search finds where a trace starts.
type search struct {
	sites     sites
	schema    string
	scanTime  time.Duration
	traceTime time.Duration
	hits      []peerHit
	sagas     []Saga
	notes     []string
	partial   bool
}

func (s *search) trace(ctx context.Context, id string) (Trace, error) {
	if _, err := tidyIDs([]string{id}); err != nil {
		return Trace{}, err
	}
	began, readings := time.Now(), readingsOf(id)
	if err := s.ask(ctx, PeerQuestion{Find: termsOf(readings)}); err != nil {
		return Trace{}, err
	}
	if _, hits := s.best(readings); !namesOneEvent(hits) {
		if err := s.ask(ctx, PeerQuestion{Scan: termsOf(readings), scanTime: s.scanTime}); err != nil {
			return Trace{}, err
		}
	}
	found, hits := s.best(readings)
	c := newChain(s.sites, hits)
	if err := c.follow(ctx, began.Add(s.traceTime)); err != nil {
		return Trace{}, err
	}
	if c.outOfTime {
		s.partial = true
		s.notes = append(s.notes, `for lack of time, the chain was not followed to its end: "tailrace trace --all" follows all of it`)
	}
	trace := Trace{ID: strings.TrimSpace(id), Roots: c.roots(), Truncated: c.truncated, Peers: s.sites.peers(), Notes: s.notes}
	if trace.Sagas = tracedSagas(c.sagas, s.sagas, found); len(trace.Roots)+len(trace.Sagas) == 0 {
		return Trace{}, s.notFound(trace.ID, readings)
	}
	if !strings.EqualFold(strings.TrimSpace(found.String()), trace.ID) {
		trace.ReadAs = found.String()
	}
	if types := s.aggregateTypes(found.term); found.aggregateType != "" && slices.Contains(types, "") {
		trace.Notes = append(trace.Notes, fmt.Sprintf("others have the key %q and name no aggregate type: trace the key alone to see them", found.term))
	} else if types = slices.DeleteFunc(types, func(t string) bool { return t == "" }); found.aggregateType == "" && len(types) > 1 {
		for _, aggregateType := range types {
			trace.Aggregates = append(trace.Aggregates, Aggregate{ID: found.term, Type: aggregateType})
		}
	}
	trace.sumUp(s.partial)
	return trace, nil
}

func (s *search) ask(ctx context.Context, q PeerQuestion) error {
	return s.sites.ask(ctx, func(*site) PeerQuestion { return q }, func(from *site, answer PeerAnswer) {
		s.hits, s.partial = append(s.hits, answer.Hits...), s.partial || answer.Partial
		s.sagas = withSagas(s.sagas, from, answer.Sagas)
		for _, note := range answer.Notes {
			if len(s.sites) > 1 {
				note = "in " + from.service + ", " + note
			}
			s.notes = append(s.notes, note)
		}
	})
}

// best returns the first reading that has hits anywhere, with those hits.
func (s *search) best(readings []reading) (reading, []peerHit) {
	for _, r := range readings {
		if hits := slices.DeleteFunc(slices.Clone(s.hits), func(h peerHit) bool { return !r.fits(h) }); len(hits) > 0 {
			return r, hits
		}
	}
	return reading{}, nil
}

// namesOneEvent spares the usual trace a scan. An id that is no UUID, such as 42, may well be a key too.
func namesOneEvent(hits []peerHit) bool {
	return hasField(hits, fieldID) && !hasField(hits, fieldKey) && uuid.Validate(hits[0].Term) == nil
}

func hasField(hits []peerHit, field hitField) bool {
	return slices.ContainsFunc(hits, func(h peerHit) bool { return h.Field == field })
}

// aggregateTypes lists those that have key, with "" for the messages that name none.
func (s *search) aggregateTypes(key string) (types []string) {
	for _, h := range s.hits {
		if h.Field == fieldKey && h.Term == key {
			types = append(types, h.AggregateType)
		}
	}
	return distinct(types)
}

// notFound says where the search looked and where it could not, and guesses at no cause.
func (s *search) notFound(id string, readings []reading) error {
	where := []string{"schema " + s.schema + " of this database"}
	var unknown []string
	for _, p := range s.sites.peers() {
		if p.Error == "" {
			where = append(where, p.Name)
		} else {
			unknown = append(unknown, p.String())
		}
	}
	facts := slices.Concat([]string{
		fmt.Sprintf("found no event or message with the id, key or correlation id %q in %s, within retention", id, strings.Join(where, ", ")),
	}, unknown, s.notes)
	if i := slices.IndexFunc(readings, func(r reading) bool { return len(s.aggregateTypes(r.term)) > 0 }); i >= 0 {
		facts = append(facts, fmt.Sprintf("the key %q is known with another aggregate type, or none: trace the key alone", readings[i].term))
	} else if len(s.sites) == 1 {
		facts = append(facts, "no other service was asked: name them in TAILRACE_ADMIN_PEERS")
	}
	return notFound("%s", strings.Join(facts, "; "))
}
