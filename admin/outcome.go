package admin

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// Outcome is what a change did, and what has come of it since.
type Outcome struct {
	// Result has the warnings that apply now.
	Result Result `json:"result"`
	// Finished is false while the change is being made, and if it was interrupted.
	Finished bool `json:"finished"`
	// Entry has one page of the ids. It has only the action if nothing was changed.
	Entry AuditEntry `json:"entry"`
	// Now counts what a replay changed by its present state.
	Now []StateCount `json:"now,omitempty"`
	// Next and Previous lead to the other pages of the ids, as in a [List].
	Next     string `json:"next,omitempty"`
	Previous string `json:"previous,omitempty"`
}

// StateCount is how many events or messages have a state.
type StateCount struct {
	State State `json:"state"`
	Count int   `json:"count"`
}

// Waiting counts what was replayed and has yet to succeed or fail for good.
func (o Outcome) Waiting() int { return o.count(StateUnsent, StateParked, StateHeld) }

// FailedAgain counts what was replayed and is a failed event or a dead letter again.
func (o Outcome) FailedAgain() int { return o.count(StateFailed, StateDead) }

// Succeeded reports whether all that was shown has been replayed, and then published or applied.
func (o Outcome) Succeeded() bool { return o.count(StatePublished, StateApplied) == o.Result.Matched }

func (o Outcome) count(states ...State) (n int) {
	for _, c := range o.Now {
		if slices.Contains(states, c.State) {
			n += c.Count
		}
	}
	return n
}

// Outcome tells of the change that has a [Result.ID] or an [AuditEntry.ID].
func (a *Admin) Outcome(ctx context.Context, id string, page Page) (o Outcome, err error) {
	if page, err = page.tidy(); err != nil {
		return o, err
	}
	skip, err := strconv.ParseUint(cmp.Or(page.cursor(), "0"), 10, 31)
	if err != nil {
		return o, page.unknown()
	}
	first := int(skip)
	if page.Before != "" {
		first = max(first-page.Limit, 0)
	}
	var entry entryRow
	err = a.report(ctx, bulkTimeout, func(ctx context.Context, r *store.Report) error {
		if entry, err = o.find(ctx, r, strings.TrimSpace(id)); err != nil {
			return err
		}
		var total int
		if o.Entry, total, err = entry.complete(ctx, r, first, page.Limit); err != nil {
			return err
		}
		if first+page.Limit < total {
			o.Next = strconv.Itoa(first + page.Limit)
		}
		if first > 0 {
			o.Previous = strconv.Itoa(first)
		}
		if entry.Action == "replay" && o.Result.ID != "" {
			o.Now, err = store.Rows[StateCount](ctx, r, store.StatesNow(o.Result.ID))
		}
		return err
	})
	if err == nil && (o.Waiting() > 0 || entry.Action == "resend") {
		o.Result.Warnings = a.obstacles(ctx, entry.grouping().all())
	}
	return o, err
}

// find fills in o's Result and Finished, and returns its entry.
func (o *Outcome) find(ctx context.Context, r *store.Report, id string) (entry entryRow, err error) {
	missing := notFound("the audit log has no change %q", text.Clip(id, 40))
	if number, err := strconv.ParseInt(id, 10, 64); err == nil {
		if entry, err = store.Row[entryRow](ctx, r, store.AuditEntryOf(number)); err != nil || entry.ID == 0 {
			return entry, cmp.Or(err, missing)
		}
		if id = entry.ChangeID; id == "" {
			o.Result, o.Finished = Result{Matched: entry.Changed, Changed: entry.Changed}, true
			return entry, nil
		}
	}
	change, err := uuid.Parse(id)
	if err != nil {
		return entry, invalid("%q is not the id of a change: give the number of its entry in the audit log", text.Clip(id, 40))
	}
	parts, err := store.Rows[recordedPart](ctx, r, store.PartsOf(change.String()))
	if err != nil || len(parts) == 0 {
		return entry, cmp.Or(err, missing)
	}
	o.Result, o.Finished = sumOf(change.String(), parts), parts[len(parts)-1].Part.Last
	if i := slices.IndexFunc(parts, func(p recordedPart) bool { return p.AuditID != 0 }); i >= 0 && entry.ID == 0 {
		entry, err = store.Row[entryRow](ctx, r, store.AuditEntryOf(parts[i].AuditID))
	}
	entry.Action = parts[0].Part.Action
	return entry, err
}
