package admin

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// ScheduledEvent is an event that waits for its time.
type ScheduledEvent struct {
	// Name is the one that it was scheduled under, or one that starts with "unnamed/".
	Name      string    `json:"name"`
	ID        string    `json:"id"`
	Topic     string    `json:"topic"`
	Key       string    `json:"key,omitempty"`
	Type      string    `json:"type,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	DueAt     time.Time `json:"due_at"`
}

type scheduledRow struct {
	ScheduledEvent
	Seq int64 `json:"seq"`
}

// ScheduledList is a page of scheduled events, the next one due first.
type ScheduledList struct {
	Events []ScheduledEvent `json:"events"`
	// Next is the [Page.After] of the following page, if there is one.
	Next string `json:"next,omitempty"`
}

// ScheduledStatus sums up the scheduled events.
type ScheduledStatus struct {
	Events int64 `json:"events"`
	// Estimated is set above 50,000, where Events comes from the database's statistics.
	Estimated bool      `json:"estimated,omitempty"`
	NextDueAt time.Time `json:"next_due_at,omitzero"`
	// Overdue is how long ago that was, or zero.
	Overdue Seconds `json:"overdue_seconds"`
}

// ScheduledFilter chooses among scheduled events. All the fields that are set must match.
type ScheduledFilter struct {
	// Names are names or ids. They and Key are taken to the letter.
	Names []string `json:"names,omitempty"`
	Topic string   `json:"topic,omitempty"`
	Key   string   `json:"key,omitempty"`
}

// String describes f as the audit log does. It is "" if f chooses everything.
func (f ScheduledFilter) String() string {
	return describe("name", strings.Join(f.Names, ","), "topic", f.Topic, "key", f.Key)
}

// maxName is the limit of package outbox.
const maxName = 2048

func (f ScheduledFilter) tidy() (ScheduledFilter, error) {
	if f.Names != nil && (len(f.Names) == 0 || len(f.Names) > maxIDs) {
		return f, invalid("the list of names has %d: give 1 to %d, or leave it out", len(f.Names), maxIDs)
	}
	for _, name := range f.Names {
		if name == "" || len(name) > maxName || !text.Storable(name) {
			return f, invalid("%q is no name or id of a scheduled event: give 1 to %d bytes of text", text.Clip(name, 40), maxName)
		}
	}
	err := cmp.Or(tidyText("topic", &f.Topic), checkText("key", f.Key))
	return f, err
}

// findScheduled returns up to limit events, and says so if spaces are why there is none.
func (a *Admin) findScheduled(ctx context.Context, f ScheduledFilter, after store.DuePosition, limit int) ([]scheduledRow, error) {
	rows, err := ask[scheduledRow](ctx, a, bulkTimeout, store.Waiting(f).InOrder(after, limit))
	if err != nil || len(rows) > 0 {
		return rows, err
	}
	for _, name := range f.Names {
		err = cmp.Or(err, blameSpaces("name", name))
	}
	return nil, cmp.Or(err, blameSpaces("key", f.Key))
}

// Scheduled lists the events that wait for their time.
func (a *Admin) Scheduled(ctx context.Context, filter ScheduledFilter, page Page) (ScheduledList, error) {
	filter, errFilter := filter.tidy()
	page, errPage := page.tidy()
	if err := cmp.Or(errFilter, errPage); err != nil {
		return ScheduledList{}, err
	}
	var after store.DuePosition
	_, err := fmt.Sscanf(page.After+"\n", "%d-%d\n", &after.Due, &after.Seq)
	if page.Before != "" || page.After != "" && (err != nil || after.Due < 0 || time.UnixMicro(after.Due).Year() > 9999) {
		return ScheduledList{}, page.unknown()
	}
	rows, err := a.findScheduled(ctx, filter, after, page.Limit+1)
	list := ScheduledList{Events: []ScheduledEvent{}}
	if len(rows) > page.Limit {
		rows = rows[:page.Limit]
		list.Next = fmt.Sprintf("%d-%d", rows[page.Limit-1].DueAt.UnixMicro(), rows[page.Limit-1].Seq)
	}
	for _, row := range rows {
		list.Events = append(list.Events, row.ScheduledEvent)
	}
	return list, err
}

// SendScheduled makes scheduled events due now. They keep their order.
func (a *Admin) SendScheduled(ctx context.Context, filter ScheduledFilter, change Change) (Result, error) {
	return a.changeScheduled(ctx, "send", filter, change, a.store.Scheduled.SendNow)
}

// CancelScheduled deletes scheduled events. A saga's deadline that is cancelled never runs.
func (a *Admin) CancelScheduled(ctx context.Context, filter ScheduledFilter, change Change) (Result, error) {
	if err := change.checkFinal("cancelling"); err != nil {
		return Result{}, err
	}
	return a.changeScheduled(ctx, actionCancel, filter, change, a.store.Scheduled.Cancel)
}

const (
	actionCancel = "cancel"
	// maxScheduledChange bounds the memory of a change, which first lists its events.
	maxScheduledChange = 200_000
)

func (a *Admin) changeScheduled(ctx context.Context, action string, filter ScheduledFilter, change Change,
	apply func(context.Context, store.Tx, []string, []int64) ([]string, error),
) (Result, error) {
	filter, err := filter.tidy()
	if err != nil {
		return Result{}, err
	}
	if filter.String() == "" {
		return Result{}, invalid("nothing is chosen to %s: give names, a topic or a key", action)
	}
	p, err := a.newPlan(ctx, action, filter.String(), change)
	if err != nil {
		return Result{}, err
	}
	if p.Repeated {
		return p.Result, nil
	}
	rows, err := a.findScheduled(ctx, filter, store.DuePosition{}, maxScheduledChange+1)
	if err != nil {
		return Result{}, err
	}
	if len(rows) > maxScheduledChange {
		rows = rows[:maxScheduledChange]
		p.warn("only the first %d that match are changed: repeat it for the rest", maxScheduledChange)
	}
	found := map[string]bool{}
	for _, row := range rows {
		p.targets = append(p.targets, target{Seq: row.Seq, ID: row.ID})
		found[row.Name], found[row.ID] = true, true
	}
	for _, name := range filter.Names {
		if !found[name] && !p.confirmed {
			return Result{}, cmp.Or(blameSpaces("name", name),
				notFound("no event that matches waits under %q: it has been sent or cancelled, or has another name", name))
		}
	}
	if action != actionCancel && len(rows) > 0 {
		if lease, err := ask[lease](ctx, a, store.Timeout, store.LeaseState()); err == nil && !lease[0].Active {
			p.warn("no forwarder is running, so nothing leaves until one does")
		}
	}
	return a.carryOut(ctx, p, func(ctx context.Context, tx store.Tx, targets []target) (e effect, err error) {
		ids, seqs := columns(targets)
		e.ids, err = apply(ctx, tx, ids, seqs)
		return e, err
	})
}

func (s *Status) readScheduled(ctx context.Context, r *store.Report) (err error) {
	s.Scheduled, err = store.Row[ScheduledStatus](ctx, r, store.ScheduledTally())
	return err
}

var scheduledLate = condition{
	kind: "scheduled_late", level: LevelWarning, alert: "TailraceScheduledLate",
	find: func(s *Status) []symptom {
		return when(s.Forwarder.Active && !s.BrokerDown && s.Scheduled.Overdue.Duration() > time.Minute, symptom{since: s.Scheduled.NextDueAt})
	},
	what:    says("A scheduled event is overdue"),
	safe:    "Nothing is lost. It waits, with the later scheduled events of its key.",
	fix:     "If very many fell due together, they are draining. If not, end the open transaction that has cancelled or replaced it, and read the forwarder's log.",
	command: "tailrace scheduled list", page: "scheduled",
}
