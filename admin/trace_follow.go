package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// tracer gathers what one database knows of some events, their causes and their effects.
type tracer struct {
	report    *store.Report
	events    map[string]*traced
	truncated bool
}

// annotations add to the events that a tracer has gathered, in this order.
var annotations = []func(*tracer, context.Context) error{
	(*tracer).addReasons,
	(*tracer).addDeliveries,
	(*tracer).addChanges,
}

// traced is an event and how far the search has got with it. It is foreign until
// a row turns up.
type traced struct {
	TraceEvent
	copies            []int64 // the numbers of its rows
	first             *Publication
	lookedUp, visited bool
}

type eventRow struct {
	TraceEvent
	Seq int64 `json:"seq"`
}

// follow adds to answer the events with ids, and all that they are linked to.
func follow(ctx context.Context, r *store.Report, ids []string, answer *PeerAnswer) error {
	t := &tracer{report: r, events: map[string]*traced{}}
	for _, id := range ids {
		t.event(id)
	}
	// History has indexes and the outbox has to be scanned, so that is done once
	// for the whole tree, and again only if the scan led to more of history.
	for pass := range 2 {
		grew, err := t.grow(ctx)
		if err != nil {
			return err
		}
		if pass > 0 && !grew {
			break
		}
		for _, related := range []func([]string, int) store.Query{store.UnsentRelated, store.ScheduledRelated} {
			if err := t.add(ctx, related(t.ids(), maxTraced+1), maxTraced); err != nil {
				return err
			}
		}
	}
	for _, annotate := range annotations {
		if err := annotate(t, ctx); err != nil {
			return err
		}
	}
	for _, e := range t.events {
		answer.Events = append(answer.Events, e.TraceEvent)
	}
	// If only some fit in a trace, let them be the causes.
	slices.SortFunc(answer.Events, func(a, b TraceEvent) int { return a.CreatedAt.Compare(b.CreatedAt) })
	answer.Truncated = t.truncated
	return nil
}

// grow follows causes and then effects through history, and reports whether it
// had a cause to look up or found an effect.
func (t *tracer) grow(ctx context.Context) (grew bool, err error) {
	for {
		var causes, leaves []string
		for id, e := range t.events {
			if !e.lookedUp {
				causes, e.lookedUp = append(causes, id), true
				grew = grew || e.State == StateForeign
			} else if !e.visited {
				leaves = append(leaves, id)
			}
		}
		before := len(t.events)
		switch {
		case len(causes)+len(leaves) == 0:
			return grew, nil
		case len(causes) > 0 && before < 2*maxTraced:
			err = t.add(ctx, store.FinishedByID(causes), 2*maxTraced)
		case before >= maxTraced:
			t.truncated = true
			return grew, nil
		default:
			for _, id := range leaves {
				t.events[id].visited = true
			}
			err = t.add(ctx, store.FinishedByCause(leaves, maxTraced+1), maxTraced)
			grew = grew || len(t.events) > before
		}
		if err != nil {
			return false, err
		}
	}
}

// add takes in up to limit rows. An event is described by its latest copy.
func (t *tracer) add(ctx context.Context, q store.Query, limit int) error {
	rows, err := store.Rows[eventRow](ctx, t.report, q)
	t.truncated = t.truncated || len(rows) > limit
	for _, row := range rows[:min(len(rows), limit)] {
		e := t.event(row.ID)
		if !slices.Contains(e.copies, row.Seq) {
			e.copies = append(e.copies, row.Seq)
		}
		if row.Seq == slices.Max(e.copies) {
			e.TraceEvent = row.TraceEvent
		}
		if row.State == StatePublished && (e.first == nil || row.PublishedAt.Before(e.first.At)) {
			e.first = &Publication{At: row.PublishedAt, Partition: row.Partition, Offset: row.Offset}
		}
		if e.Resent = len(e.copies) - 1; e.first != nil && !e.first.At.Equal(e.PublishedAt) {
			e.First = e.first
		}
		if e.CausationID != "" {
			t.event(e.CausationID)
		}
	}
	return err
}

func (t *tracer) event(id string) *traced {
	if t.events[id] == nil {
		t.events[id] = &traced{TraceEvent: TraceEvent{ID: id, State: StateForeign}}
	}
	return t.events[id]
}

func (t *tracer) ids() []string { return slices.Collect(maps.Keys(t.events)) }

// addReasons says why each unsent event waits.
func (t *tracer) addReasons(ctx context.Context) error {
	var unsent []*traced
	var topics, keys []string
	for _, e := range t.events {
		if e.State == StateUnsent {
			unsent, topics, keys = append(unsent, e), append(topics, e.Topic), append(keys, e.Key)
		}
	}
	if len(unsent) == 0 {
		return nil
	}
	forwarder, err := readLease(ctx, t.report)
	if err != nil {
		return err
	}
	failed, err := store.Rows[TraceEvent](ctx, t.report, store.FailedOfKeys(topics, keys))
	for _, e := range unsent {
		if i := slices.IndexFunc(failed, func(f TraceEvent) bool { return f.Topic == e.Topic && f.Key == e.Key }); i >= 0 {
			e.State, e.HeldBehind = StateHeld, failed[i].ID
		} else if reason, paused := forwarder.Paused[e.Topic]; paused {
			e.Waiting = "its topic is paused: " + reason
		} else if !forwarder.Active {
			e.Waiting = "no forwarder is running"
		}
	}
	return err
}

func (t *tracer) addDeliveries(ctx context.Context) error {
	rows, err := store.Rows[struct {
		Delivery
		ID, Topic, Type string
		AggregateType   string `json:"aggregate_type"`
		RawKey          []byte `json:"raw_key"`
	}](ctx, t.report, store.Deliveries(t.ids()))
	for _, row := range rows {
		e := t.events[row.ID]
		e.Deliveries = append(e.Deliveries, row.Delivery)
		e.learn(TraceEvent{Topic: row.Topic, Type: row.Type, AggregateType: row.AggregateType, Key: keyText(row.RawKey)})
	}
	return err
}

// learn fills in what a foreign event lacks from a handler's record of it.
func (e *TraceEvent) learn(from TraceEvent) {
	if e.State == StateForeign {
		e.Topic, e.Type = cmp.Or(e.Topic, from.Topic), cmp.Or(e.Type, from.Type)
		e.AggregateType, e.Key = cmp.Or(e.AggregateType, from.AggregateType), cmp.Or(e.Key, from.Key)
	}
}

func keyText(key []byte) string { return text.Clip(string(key), maxText) }

func (t *tracer) addChanges(ctx context.Context) error {
	changes, err := store.Rows[AuditEntry](ctx, t.report, store.AuditOf(t.ids(), maxTraced))
	for _, change := range changes {
		ids := change.IDs
		change.IDs = nil
		for _, id := range ids {
			e := t.events[id]
			if e.Changes = append(e.Changes, change); change.Action == actionCancel && e.State == StateForeign {
				e.State = StateCancelled
			}
		}
	}
	return err
}
