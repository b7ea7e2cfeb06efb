package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

const maxGroups = 100

var groupID = regexp.MustCompile(`^[0-9a-f]{10}$`)

// itemRow is an Item with its place in a list. An event has handler 0.
type itemRow struct {
	Detail
	HandlerID     int32           `json:"handler_id"`
	Seq           int64           `json:"seq"`
	RawKey        []byte          `json:"raw_key"`
	StoredHeaders json.RawMessage `json:"stored_headers"`
}

// List returns the failed events and dead letters that fit the filter: the events
// first, then each handler's messages, the oldest first.
func (a *Admin) List(ctx context.Context, filter Filter, page Page) (List, error) {
	filter, err := filter.tidy()
	if err != nil {
		return List{}, err
	}
	if page, err = page.tidy(); err != nil {
		return List{}, err
	}
	var after itemRow
	if _, err := fmt.Sscanf(page.After+"\n", "%d-%d\n", &after.HandlerID, &after.Seq); err != nil && page.After != "" {
		return List{}, page.unknown()
	}
	list := List{Items: []Item{}}
	err = a.report(ctx, store.Timeout, func(ctx context.Context, r *store.Report) error {
		stuck, _, err := filter.resolve(ctx, r)
		if err != nil {
			return err
		}
		if list.Groups, list.Total, err = readGroups(ctx, r, stuck); err != nil {
			return err
		}
		if list.Total == 0 {
			return filter.blameSpaces()
		}
		rows, err := store.Rows[itemRow](ctx, r, stuck.Items(after.HandlerID, after.Seq, page.Limit+1))
		if len(rows) > page.Limit {
			rows = rows[:page.Limit]
			list.Next = fmt.Sprintf("%d-%d", rows[page.Limit-1].HandlerID, rows[page.Limit-1].Seq)
		}
		for _, row := range rows {
			row.Key = keyText(row.RawKey)
			list.Items = append(list.Items, row.Item)
		}
		return err
	})
	return list, err
}

func readGroups(ctx context.Context, r *store.Report, stuck store.Stuck) (groups []Group, total int, err error) {
	rows, err := store.Rows[struct {
		Group
		Total int
	}](ctx, r, stuck.Groups(maxGroups))
	groups = make([]Group, len(rows))
	for i, row := range rows {
		groups[i], total = row.Group, row.Total
	}
	return groups, total, err
}

type handlerName struct {
	Name            string
	ID              int32 `json:"handler_id"`
	Latest, Retired bool
}

// resolve turns f into the store's terms, and also returns the known handlers.
func (f Filter) resolve(ctx context.Context, r *store.Report) (store.Stuck, []handlerName, error) {
	stuck := store.Stuck{
		States: []string{string(StateFailed), string(StateDead)},
		IDs:    spellings(f.IDs), Topic: f.Topic, Key: f.Key, Error: f.Error, Group: f.Group, Since: f.Since, Until: f.Until,
	}
	if f.State != "" {
		stuck.States = []string{string(f.State)}
	}
	handlers, err := store.Rows[handlerName](ctx, r, store.HandlerNames())
	if err != nil || f.Handler == "" {
		return stuck, handlers, err
	}
	var known []string
	for _, h := range handlers {
		if h.Name == f.Handler {
			stuck.Handler = h.ID
			return stuck, handlers, nil
		}
		if h.Latest {
			known = append(known, h.Name)
		}
	}
	if len(known) == 0 {
		return stuck, nil, notFound("there is no handler %q: none has run on this database", f.Handler)
	}
	return stuck, nil, notFound("there is no handler %q: use one of %s", f.Handler, strings.Join(known, ", "))
}

// Show returns in full the failed event with an id, or the message with that id
// once for each handler that has it dead, parked or held.
func (a *Admin) Show(ctx context.Context, id string) (Details, error) {
	ids, err := tidyIDs([]string{id})
	if err != nil {
		return Details{}, err
	}
	stuck := store.Stuck{IDs: spellings(ids)}
	for _, state := range stuckStates {
		stuck.States = append(stuck.States, string(state))
	}
	rows, err := ask[itemRow](ctx, a, store.Timeout, stuck.Details())
	if err != nil {
		return Details{}, err
	}
	if len(rows) == 0 {
		return Details{}, a.notStuck(ctx, ids[0], "is no failed event or unresolved message")
	}
	details := make([]Detail, len(rows))
	for i, row := range rows {
		row.Key = keyText(row.RawKey)
		if err := (*store.Headers)(&row.Headers).Scan([]byte(row.StoredHeaders)); err != nil {
			return Details{}, err
		}
		details[i] = row.Detail
	}
	return Details{details}, nil
}

// notStuck is the error for an id that was not among the stuck. It says where
// the id is instead.
func (a *Admin) notStuck(ctx context.Context, id, verdict string) error {
	trace, err := a.Trace(ctx, id)
	if errors.Is(err, ErrNotFound) && groupID.MatchString(id) {
		return notFound("no event or message has the id %s, which looks like a group's: choose a group with --group %[1]s", id)
	}
	if err != nil {
		return err
	}
	word := text.ShellWord(id)
	e := findEvent(trace.Roots, spellings([]string{id}))
	if e == nil {
		return notFound("%q is the id of an aggregate, not of an event: see its events with: tailrace trace %s", id, word)
	}
	facts, next := []string{"the event is " + string(e.State)}, "see: tailrace trace "+word
	if e.HeldBehind != "" {
		next = "it follows once you replay or discard " + e.HeldBehind
	}
	for _, d := range e.Deliveries {
		facts = append(facts, fmt.Sprintf("%s: %s", d.Handler, strings.ReplaceAll(string(d.State), "_", " ")))
		if d.State == StateParked {
			next = "to act on a message that is still being retried, add --state parked"
		} else if d.HeldBehind != "" {
			next = "it follows once " + d.HeldBehind + " is applied or discarded"
		}
	}
	return notFound("%q %s (%s): %s", id, verdict, strings.Join(facts, "; "), next)
}

func findEvent(events []*TraceEvent, ids []string) *TraceEvent {
	for _, e := range events {
		if slices.Contains(ids, e.ID) {
			return e
		}
		if found := findEvent(e.Effects, ids); found != nil {
			return found
		}
	}
	return nil
}
