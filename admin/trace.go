package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/housekeeping"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// A trace stops growing at maxTraced events. Of one aggregate it starts from the
// latest maxOfKey in history, and the first maxOfKey that are unsent.
const (
	maxTraced = 500
	maxOfKey  = 100
)

// Trace follows the id of an event, a message or an aggregate: up to the first
// cause, and from there down through every effect.
func (a *Admin) Trace(ctx context.Context, id string) (Trace, error) {
	ids, err := tidyIDs([]string{id})
	if err != nil {
		return Trace{}, err
	}
	t := &tracer{terms: spellings(ids), events: map[string]*traced{}, retention: a.cfg.Retention}
	if err := a.report(ctx, store.Timeout, t.run); err != nil {
		return Trace{}, err
	}
	trace := Trace{ID: strings.TrimSpace(id), Roots: t.roots(), Truncated: t.truncated}
	if len(trace.Roots) == 0 {
		return Trace{}, notFound("no event, message or aggregate has the id %q in schema %s: check the database, and that the id is whole; "+
			"its transaction may also have rolled back, or its history expired", trace.ID, a.cfg.Schema)
	}
	return trace, nil
}

// tracer gathers the events of one trace.
type tracer struct {
	report        *store.Report
	terms         []string
	retention     config.Retention
	inboxSince    time.Time // the inbox may have forgotten what came before
	subscriptions []subscription
	events        map[string]*traced
	truncated     bool
}

// traced is an event and how far the search has got with it. It is foreign until
// a row turns up.
type traced struct {
	TraceEvent
	copies            []int64 // the numbers of its rows
	lookedUp, visited bool
}

type eventRow struct {
	TraceEvent
	Seq int64 `json:"seq"`
}

func (t *tracer) run(ctx context.Context, r *store.Report) (err error) {
	t.report = r
	policy, err := housekeeping.ReadPolicy(ctx, r, t.retention)
	if err != nil {
		return err
	}
	t.inboxSince = time.Now().Add(-policy.Inbox())
	if t.subscriptions, err = store.Rows[subscription](ctx, r, store.Subscriptions()); err != nil {
		return err
	}
	if err := t.seed(ctx); err != nil {
		return err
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
		if err := t.add(ctx, store.UnsentRelated(t.ids(), t.terms, maxOfKey+1), maxOfKey); err != nil {
			return err
		}
	}
	return t.annotate(ctx)
}

func (t *tracer) seed(ctx context.Context) error {
	for _, term := range t.terms {
		t.event(term)
		waiting, err := store.Rows[struct{ ID string }](ctx, t.report, store.UnresolvedOfKey(term, maxOfKey+1))
		if err != nil {
			return err
		}
		t.truncated = t.truncated || len(waiting) > maxOfKey
		for _, message := range waiting[:min(len(waiting), maxOfKey)] {
			t.event(message.ID)
		}
	}
	return t.add(ctx, store.FinishedByKey(t.terms, maxOfKey+1), maxOfKey)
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
		if e.Resent = len(e.copies) - 1; e.CausationID != "" {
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

// annotate adds why each event waits, and what handlers and operators did with it.
func (t *tracer) annotate(ctx context.Context) error {
	if err := t.addReasons(ctx); err != nil {
		return err
	}
	if err := t.addDeliveries(ctx); err != nil {
		return err
	}
	if err := t.addBlocks(ctx); err != nil {
		return err
	}
	changes, err := store.Rows[AuditEntry](ctx, t.report, store.AuditOf(t.ids(), maxTraced))
	for _, change := range changes {
		ids := change.IDs
		change.IDs = nil
		for _, id := range ids {
			t.events[id].Changes = append(t.events[id].Changes, change)
		}
	}
	return err
}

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
		RawKey          []byte `json:"raw_key"`
	}](ctx, t.report, store.Deliveries(t.ids()))
	for _, row := range rows {
		e := t.events[row.ID]
		e.Deliveries = append(e.Deliveries, row.Delivery)
		if e.State == StateForeign {
			e.Topic, e.Type, e.Key = cmp.Or(e.Topic, row.Topic), cmp.Or(e.Type, row.Type), cmp.Or(e.Key, keyText(row.RawKey))
		}
	}
	for _, e := range t.events {
		absent := StateNotReceived
		if e.State == StatePublished && e.PublishedAt.Before(t.inboxSince) {
			absent = StateUnknown
		}
		for _, s := range t.subscriptions {
			if s.expects(e.TraceEvent) && !slices.ContainsFunc(e.Deliveries, func(d Delivery) bool { return d.Handler == s.Handler }) {
				e.Deliveries = append(e.Deliveries, Delivery{Handler: s.Handler, State: absent})
			}
		}
		slices.SortFunc(e.Deliveries, func(a, b Delivery) int { return cmp.Compare(a.Handler, b.Handler) })
	}
	return err
}

func keyText(key []byte) string { return text.Clip(string(key), maxText) }

// expects reports whether the handler should get e.
func (s subscription) expects(e TraceEvent) bool {
	takesType := s.EventTypes == nil || e.Type == "" || slices.Contains(s.EventTypes, e.Type)
	skipped := e.State == StatePublished && e.PublishedAt.Before(s.StartAt)
	return s.Topic == e.Topic && takesType && !skipped && e.State != StateDiscarded
}

// roots links the events into trees. A publisher can name any cause, so a link
// that would close a circle is left out.
func (t *tracer) roots() (roots []*TraceEvent) {
	events := slices.SortedFunc(maps.Values(t.events), func(a, b *traced) int {
		return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
	})
	parents := map[*traced]*traced{}
	for _, e := range events {
		e.Match = slices.Contains(t.terms, e.ID) || slices.Contains(t.terms, e.Key)
		parent := t.events[e.CausationID]
		ancestor := parent
		for ancestor != nil && ancestor != e {
			ancestor = parents[ancestor]
		}
		if parent == nil || ancestor == e {
			roots = append(roots, &e.TraceEvent)
		} else {
			parents[e], parent.Effects = parent, append(parent.Effects, &e.TraceEvent)
		}
	}
	return slices.DeleteFunc(roots, func(e *TraceEvent) bool {
		return e.State == StateForeign && len(e.Deliveries)+len(e.Effects)+len(e.Changes) == 0
	})
}
