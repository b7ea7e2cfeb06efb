package consume

import (
	"cmp"
	"container/heap"
	"errors"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/store"
)

// A route that has moved to another handler is still read by its first handler's
// consumer group, and recorded under that handler's id. So every version, old or new,
// has one position, one order and one inbox row for each of its messages.
//
// The handlers that share a group are peers. They have one runner, and each has its
// own chain and workers. A handler whose routes are in several groups is split into parts.

// Split replaces h, whose own id is self, by a handler for each inbox, which its routes are divided among.
func (h *Handler) Split(self int32, routesByInbox map[int32][]*Route) map[int32]*Handler {
	c, parts := h.consumer, map[int32]*Handler{}
	h.self = self
	for inbox, routes := range routesByInbox {
		if len(routesByInbox) == 1 {
			return map[int32]*Handler{inbox: h}
		}
		spec := h.spec
		spec.Routes = routes
		part, _ := c.Add(spec) // h has passed its checks
		part.self = self
		if i := slices.IndexFunc(part.gates, isInFlightGate); i >= 0 { // the cap is for the whole handler
			part.gates[i] = h.gates[slices.IndexFunc(h.gates, isInFlightGate)]
		}
		part.elsewhere = slices.DeleteFunc(slices.Clone(h.spec.Routes), func(r *Route) bool { return slices.Contains(routes, r) })
		parts[inbox] = part
	}
	c.handlers = slices.DeleteFunc(c.handlers, func(other *Handler) bool { return other == h })
	return parts
}

func isInFlightGate(g Gate) bool {
	_, is := g.(inFlightGate)
	return is
}

// Capacity returns the workers that a partition of peers needs, and their largest batch.
func Capacity(peers []*Handler) (concurrency, batchSize int) {
	for _, h := range peers {
		concurrency, batchSize = concurrency+h.spec.Concurrency, max(batchSize, h.spec.BatchSize)
	}
	return concurrency, batchSize
}

// join makes peers of handlers, with the inbox rows of id.
func join(handlers []*Handler, id int32, keys CallKeys) {
	var routes []*Route
	for _, h := range handlers {
		routes = append(routes, h.spec.Routes...)
	}
	for _, h := range handlers {
		h.named = slices.Concat(routes, h.elsewhere)
		h.peers, h.routes, h.due, h.callKeys = handlers, routes, handlers[0].due, keys
		h.id.Store(id)
	}
}

// parseShared is parse by the peer that has msg's route.
func (h *Handler) parseShared(msg *message.Message) (m *Message) {
	for _, peer := range h.peers {
		parsed := peer.parse(msg)
		if parsed.handler = peer; slices.Contains(peer.spec.Routes, parsed.route) {
			return parsed
		}
		if m == nil {
			m = parsed
		}
	}
	m.route = nil // it is not that of the peer that found it
	if _, err := h.routeFor(m.Topic, m.eventType); errors.Is(err, errNoRoute) && h.versions != nil {
		m.unrouted, m.looksBefore = true, h.versions.begun.Load()
	}
	return m
}

// parseTaken is parse for a live record. It returns nil for one that would go to a route
// for every type, although another part of that handler has a route for its own.
func (h *Handler) parseTaken(msg *message.Message) *Message {
	m := h.parseShared(msg)
	if m.route != nil && m.route.Type == "" && m.handler.hasRouteElsewhere(m) {
		return nil
	}
	return m
}

func (h *Handler) hasRouteElsewhere(m *Message) bool {
	return slices.ContainsFunc(h.elsewhere, func(r *Route) bool { return r.Topic == m.Topic && (r.Type == m.eventType || r.Type == "") })
}

// holdTime is how long a hold lasts, which any peer's attempt must fit in.
func (h *Handler) holdTime() (longest time.Duration) {
	for _, peer := range h.peers {
		longest = max(longest, peer.spec.Settings.Timeout)
	}
	return longest + grace
}

// batchSizeOf is the most messages of a job that starts with m.
func (s *Scheduler) batchSizeOf(m *Message) int {
	switch {
	case m.unrouted:
		return 100
	case m.handler != nil:
		return m.handler.spec.BatchSize
	}
	return s.batchSize
}

// peerLoad is one peer's use of a partition, whose workers are those of all its peers.
type peerLoad struct {
	running int
	ready   byArrival
}

// pickShared returns p's next job, or nil. Each peer picks only among its own ready
// messages, so one that is slow, paused or behind an open breaker takes no other's workers.
func (s *Scheduler) pickShared(p *Partition) (job *Job) {
	if len(s.peers) < 2 || p == s.parked {
		if len(p.ready) == 0 {
			return nil
		} else if len(s.peers) == 0 {
			return s.pick(p, nil)
		}
		return s.pick(p, s.peers[0].breaker)
	}
	for len(p.ready) > 0 {
		m := heap.Pop(&p.ready).(*Message)
		if p.loads[m.handler] == nil {
			p.loads[m.handler] = &peerLoad{}
		}
		heap.Push(&p.loads[m.handler].ready, m)
	}
	for h, load := range p.loads {
		if len(load.ready) == 0 || load.running >= h.spec.Concurrency {
			continue
		}
		p.ready = load.ready
		job = s.pick(p, h.breaker)
		if load.ready, p.ready = p.ready, nil; job != nil {
			load.running++
			return job
		}
	}
	return nil
}

// freeWorker is told of the end of a job that started with first.
func (p *Partition) freeWorker(first *Message) {
	if load := p.loads[first.handler]; load != nil {
		load.running--
	}
}

// limitParked returns how many of wanted keys the peers' gates let them take, and the
// routes whose rows must be left: taken, they would only come straight back.
func (h *Handler) limitParked(wanted int, hasTaken bool) (keys int, filter store.RouteFilter) {
	for _, peer := range h.peers {
		allowed := peer.breaker.limitParked(wanted, hasTaken)
		if peer.pause.left() > 0 {
			allowed = 0
		}
		keys = max(keys, allowed)
		for _, r := range peer.spec.Routes {
			if key := (store.RouteKey{Topic: r.Topic, Type: r.Type}); allowed == 0 {
				filter.Left = append(filter.Left, key)
			} else {
				filter.Taken = append(filter.Taken, key)
			}
		}
	}
	return keys, filter
}

// controlID is the id under which the handler is paused and limited.
func (h *Handler) controlID() int32 { return cmp.Or(h.self, h.id.Load()) }
