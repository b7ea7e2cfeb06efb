package admin

import (
	"context"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
)

// bulkTimeout bounds the listing of what a change or a verification will touch.
const bulkTimeout = 5 * time.Minute

// Replay has failed events sent again, and gives dead letters a new round of
// attempts by the handler that failed. What is held behind them follows in order.
// With the state parked, it brings the next attempt forward. The warnings say what
// keeps them from being tried.
func (a *Admin) Replay(ctx context.Context, filter Filter, change Change) (Result, error) {
	if filter.State.tidy() == StateHeld {
		return Result{}, invalid("a held message cannot pass the one before it: replay or discard that one, and it follows")
	}
	return a.changeStuck(ctx, filter, change, stuckAction{"replay", a.store.Outbox.Replay, a.store.Inbox.Replay})
}

// Discard gives up on failed events and dead letters, or on the parked or held
// messages if the filter has that state. What is held behind them follows in
// order. They can be traced until their retention ends. A message that its handler
// is trying at that moment is left alone, and counted as [Result.Busy].
func (a *Admin) Discard(ctx context.Context, filter Filter, change Change) (Result, error) {
	if err := change.checkFinal("discard"); err != nil {
		return Result{}, err
	}
	return a.changeStuck(ctx, filter, change, stuckAction{"discard", a.discardEvents, a.store.Inbox.Discard})
}

func (a *Admin) discardEvents(ctx context.Context, tx store.Tx, seqs []int64) ([]string, error) {
	ids, err := a.store.Outbox.Discard(ctx, tx, seqs, !a.cfg.Retention.OmitPayloads)
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	// Asked afterwards, with the lease's row locked, so that no "debezium enable" comes between.
	streaming, err := a.store.Debezium.Streaming(ctx, tx)
	if streaming {
		return nil, invalid("Debezium would still send these events, which are in its slot: " +
			`delete the connector and run "tailrace debezium disable" first`)
	}
	return ids, err
}

// stuckAction is a replay or a discard. Its functions return the ids that they changed.
type stuckAction struct {
	name     string
	events   func(context.Context, store.Tx, []int64) ([]string, error)
	messages func(context.Context, store.Tx, int32, []string) ([]string, error)
}

func (a *Admin) changeStuck(ctx context.Context, filter Filter, change Change, action stuckAction) (Result, error) {
	filter, err := filter.tidy()
	if err != nil {
		return Result{}, err
	}
	if filter.String() == "" {
		return Result{}, invalid("nothing says what to %s: give an id, a filter, or all", action.name)
	}
	p, err := a.newPlan(ctx, action.name, filter.String(), change)
	if err != nil {
		return Result{}, err
	}
	if p.Repeated {
		return p.Result, nil
	}
	handlers, groups, err := a.matchStuck(ctx, p, filter)
	if err != nil {
		return Result{}, err
	}
	if p.Groups, p.TotalGroups = groups.largest(), len(groups); action.name == "replay" {
		p.Warnings = a.obstacles(ctx, groups.all())
	}
	return a.carryOut(ctx, p, func(ctx context.Context, tx store.Tx, chunk []target) (effect, error) {
		items, err := a.stillAsShown(ctx, tx, handlers, chunk)
		if err != nil || len(items) == 0 {
			return effect{}, err
		}
		return action.apply(ctx, tx, items)
	})
}

// matchStuck finds the targets of p.
func (a *Admin) matchStuck(ctx context.Context, p *plan, filter Filter) (handlerNames, grouping, error) {
	var chosen selection
	groups, admits, matched := grouping{}, p.admits(), 0
	err := a.report(ctx, bulkTimeout, func(ctx context.Context, r *store.Report) (err error) {
		if chosen, err = filter.resolve(ctx, r); err != nil {
			return err
		}
		return chosen.each(ctx, r, func(item stuckItem) {
			if !admits(item.target) {
				return
			}
			if matched++; matched <= maxBulk {
				p.targets = append(p.targets, item.target)
				groups.addItem(item.Item)
			}
		})
	})
	if err != nil || p.confirmed {
		return chosen.handlers, groups, err
	}
	if err := blameSpaces("key", filter.Key); err != nil && matched == 0 {
		return nil, nil, err
	}
	if id := firstUnmatched(filter.IDs, p.targets); id != "" {
		if filter.IDs, filter.All = nil, false; filter.String() != "" {
			return nil, nil, a.notStuck(ctx, id, "does not match "+filter.String())
		}
		return nil, nil, a.notStuck(ctx, id, "is no failed event or dead letter")
	}
	return chosen.handlers, groups, checkBulk(matched)
}

// stillAsShown reads targets again, in the transaction that changes them.
func (a *Admin) stillAsShown(ctx context.Context, tx store.Tx, handlers handlerNames, shown []target) (items []stuckItem, err error) {
	ids, _ := columns(shown)
	err = a.store.EachStuck(ctx, tx, anyStuck(ids), func(row store.StuckRow) {
		if item := handlers.item(row); slices.Contains(shown, item.target) {
			items = append(items, item)
		}
	})
	return items, err
}

// apply takes items that are all events, or all one handler's.
func (s stuckAction) apply(ctx context.Context, tx store.Tx, items []stuckItem) (e effect, err error) {
	var ids []string
	var seqs []int64
	for _, item := range items {
		ids, seqs = append(ids, item.ID), append(seqs, item.target.Seq)
	}
	var changed []string
	if handler := items[0].target.Handler; handler != 0 {
		changed, err = s.messages(ctx, tx, handler, ids)
		e.busy = len(items) - len(changed)
	} else {
		changed, err = s.events(ctx, tx, seqs)
	}
	e.groups = grouping{}
	for _, item := range items {
		if slices.Contains(changed, item.ID) {
			e.ids = append(e.ids, item.ID)
			e.groups.addItem(item.Item)
		}
	}
	return e, err
}

// firstUnmatched returns one of ids that no target has, or "".
func firstUnmatched(ids []string, targets []target) string {
	for _, id := range ids {
		forms := spellings([]string{id})
		if !slices.ContainsFunc(targets, func(t target) bool { return slices.Contains(forms, t.ID) }) {
			return id
		}
	}
	return ""
}

func checkBulk(matched int) error {
	if matched > maxBulk {
		return invalid("%d match, and one change takes at most %d: split it by time, the oldest first", matched, maxBulk)
	}
	return nil
}
