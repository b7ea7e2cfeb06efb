package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

type detailRow struct {
	Detail
	Owner         int32           `json:"owner"`
	RawKey        []byte          `json:"raw_key"`
	StoredHeaders json.RawMessage `json:"stored_headers"`
}

// Show returns in full the failed or scheduled event with an id, or the message with that id
// once for each handler that has it dead, parked or held.
func (a *Admin) Show(ctx context.Context, id string) (Details, error) {
	ids, err := tidyIDs([]string{id})
	if err != nil {
		return Details{}, err
	}
	var rows []detailRow
	var blocks map[string][]Block
	err = a.report(ctx, store.Timeout, func(ctx context.Context, r *store.Report) error {
		if rows, err = store.Rows[detailRow](ctx, r, anyStuck(spellings(ids)).Details()); err != nil {
			return err
		}
		scheduled, err := store.Rows[detailRow](ctx, r, store.Waiting{Names: spellings(ids)}.Details(defaultPage))
		if rows = append(rows, scheduled...); err != nil {
			return err
		}
		blocks, err = readBlocks(ctx, r)
		return err
	})
	if err != nil {
		return Details{}, err
	}
	if len(rows) == 0 {
		return Details{}, a.notStuck(ctx, ids[0], "is no failed event or unresolved message")
	}
	details := make([]Detail, len(rows))
	for i, row := range rows {
		row.Key, row.Blocks = keyText(row.RawKey), blocks[row.Handler]
		row.Group = row.groupFor(row.Owner)
		if err := (*store.Headers)(&row.Headers).Scan([]byte(row.StoredHeaders)); err != nil {
			return Details{}, err
		}
		details[i] = row.Detail
	}
	a.decodePayloads(ctx, details)
	return Details{details}, nil
}

// anyStuck chooses by ids alone.
func anyStuck(ids []string) store.Stuck {
	stuck := store.Stuck{IDs: ids}
	for _, state := range stuckStates {
		stuck.States = append(stuck.States, string(state))
	}
	return stuck
}

// notStuck is the error for an id that was not among the stuck. It says where
// the id is instead.
func (a *Admin) notStuck(ctx context.Context, id, verdict string) error {
	trace, err := a.traceHere(ctx, id)
	if errors.Is(err, ErrNotFound) && groupID.MatchString(id) {
		return withCommand(notFound("no event or message has the id %s, which looks like a group's", id), "choose a group with --group "+id)
	}
	if err != nil {
		return err
	}
	word := text.ShellWord(id)
	e := findEvent(trace.Roots, spellings([]string{id}))
	if e == nil {
		return withCommand(notFound("%q is the id of an aggregate, not of an event", id), "see its events with: tailrace trace "+word)
	}
	facts, follows, command := []string{"the event is " + string(e.State)}, "", "see: tailrace trace "+word
	if e.HeldBehind != "" {
		follows, command = ": it follows once you replay or discard "+e.HeldBehind, ""
	}
	for _, d := range e.Deliveries {
		facts = append(facts, fmt.Sprintf("%s: %s", d.Handler, strings.ReplaceAll(string(d.State), "_", " ")))
		if d.State == StateParked {
			follows, command = "", "to act on a message that is still being retried, add --state parked"
		} else if d.HeldBehind != "" {
			follows, command = ": it follows once "+d.HeldBehind+" is applied or discarded", ""
		}
	}
	return withCommand(notFound("%q %s (%s)%s", id, verdict, strings.Join(facts, "; "), follows), command)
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
