package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
)

const (
	// chunkSize keeps a transaction short. One that releases events holds up the
	// renewal of the forwarder's lease.
	chunkSize = 500
	// bulkTimeout bounds the listing of what a change or a verification will touch.
	bulkTimeout = 5 * time.Minute
)

// Replay has failed events sent again, and gives dead letters a new round of
// attempts by the handler that failed. What is held behind them follows in order.
// With the state parked, it brings the next attempt forward.
func (a *Admin) Replay(ctx context.Context, filter Filter, change Change) (Result, error) {
	return a.mend(ctx, filter, change, remedy{"replay", a.store.Outbox.Replay, a.store.Inbox.Replay})
}

// Discard gives up on failed events and dead letters, or on the parked or held
// messages if the filter has that state. What is held behind them follows in
// order. They can be traced until their retention ends. A message that its handler
// is trying at that moment is left alone.
func (a *Admin) Discard(ctx context.Context, filter Filter, change Change) (Result, error) {
	if err := change.checkFinal("discard"); err != nil {
		return Result{}, err
	}
	events := func(ctx context.Context, tx store.Tx, seqs []int64) ([]string, error) {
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
	// A dead letter that somebody has replayed since the listing is no longer what
	// was chosen. A held message may well have become parked, and still is.
	messages := a.store.Inbox.DiscardDeadLetters
	if state := filter.State.tidy(); state == StateParked || state == StateHeld {
		messages = a.store.Inbox.Discard
	}
	return a.mend(ctx, filter, change, remedy{"discard", events, messages})
}

type remedy struct {
	action   string
	events   func(context.Context, store.Tx, []int64) ([]string, error)
	messages func(context.Context, store.Tx, int32, []string) ([]string, error)
}

// target is one thing to change. An event has handler 0.
type target struct {
	Handler int32  `json:"handler_id"`
	Seq     int64  `json:"seq"`
	ID      string `json:"id"`
}

func columns(targets []target) (ids []string, seqs []int64) {
	for _, t := range targets {
		ids, seqs = append(ids, t.ID), append(seqs, t.Seq)
	}
	return ids, seqs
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

func (a *Admin) mend(ctx context.Context, filter Filter, change Change, r remedy) (Result, error) {
	filter, err := filter.tidy()
	if err != nil {
		return Result{}, err
	}
	if change, err = change.tidy(); err != nil {
		return Result{}, err
	}
	if filter.String() == "" {
		return Result{}, invalid("nothing says what to %s: give an id, a filter, or all", r.action)
	}
	if r.action == "replay" && filter.State == StateHeld {
		return Result{}, invalid("a held message cannot pass the one before it: replay or discard that one, and it follows")
	}
	p := plan{action: r.action, asked: filter.String(), recordIDs: true}
	err = a.report(ctx, bulkTimeout, func(ctx context.Context, report *store.Report) error { return p.match(ctx, report, filter) })
	if err != nil {
		return Result{}, err
	}
	if id := firstUnmatched(filter.IDs, p.targets); id != "" {
		if filter.IDs, filter.All = nil, false; filter.String() != "" {
			return Result{}, a.notStuck(ctx, id, "does not match "+filter.String())
		}
		return Result{}, a.notStuck(ctx, id, "is no failed event or dead letter")
	}
	return a.carryOut(ctx, p, change, func(ctx context.Context, tx store.Tx, chunk []target) ([]string, error) {
		ids, seqs := columns(chunk)
		if handler := chunk[0].Handler; handler != 0 {
			return r.messages(ctx, tx, handler, ids)
		}
		return r.events(ctx, tx, seqs)
	})
}

// plan is a change that has been worked out, but not made.
type plan struct {
	Result
	action, asked string
	targets       []target // by handler, in order
	recordIDs     bool
}

func (p *plan) match(ctx context.Context, r *store.Report, filter Filter) error {
	stuck, handlers, err := filter.resolve(ctx, r)
	if err != nil {
		return err
	}
	if p.Groups, p.Matched, err = readGroups(ctx, r, stuck); err != nil {
		return err
	}
	if p.Matched == 0 {
		return filter.blameSpaces()
	}
	if err := checkBulk(p.Matched); err != nil {
		return err
	}
	if p.targets, err = store.Rows[target](ctx, r, stuck.Targets()); err != nil {
		return err
	}
	byHandler := map[int32]int{}
	for _, t := range p.targets {
		byHandler[t.Handler]++
	}
	p.Events, p.Messages = byHandler[0], p.Matched-byHandler[0]
	for _, h := range handlers {
		if h.Latest && h.Retired && byHandler[h.ID] > 0 && p.action == "replay" {
			p.Warnings = append(p.Warnings, fmt.Sprintf("handler %s no longer runs, so its messages stay parked until it does", h.Name))
		}
	}
	return nil
}

func checkBulk(matched int) error {
	if matched > maxBulk {
		return invalid("%d match, and one change takes at most %d: split it by time, the oldest first", matched, maxBulk)
	}
	return nil
}

// applier changes targets of one handler, and returns the ids that it changed.
type applier func(context.Context, store.Tx, []target) ([]string, error)

// carryOut makes the change in chunks, each with its own entry in the audit log.
func (a *Admin) carryOut(ctx context.Context, p plan, change Change, apply applier) (Result, error) {
	preview, result := p.Result, p.Result
	preview.DryRun = true
	if change.DryRun {
		return preview, nil
	}
	if p.Matched > 0 && change.Confirm != nil && !change.Confirm(preview) {
		return preview, ErrDeclined
	}
	for done := 0; done < len(p.targets); {
		chunk := p.targets[done:min(done+chunkSize, len(p.targets))]
		if other := slices.IndexFunc(chunk, func(t target) bool { return t.Handler != chunk[0].Handler }); other >= 0 {
			chunk = chunk[:other]
		}
		entry, err := a.audited(ctx, func(ctx context.Context, tx store.Tx) (store.AuditEntry, error) {
			ids, err := apply(ctx, tx, chunk)
			entry := store.AuditEntry{Actor: change.Actor, Action: p.action, Target: p.asked, Reason: change.Reason, Changed: len(ids)}
			if p.recordIDs {
				entry.IDs = ids
			}
			return entry, err
		})
		if err != nil {
			return result, fmt.Errorf("%s stopped after %d of %d: %w", p.action, done, len(p.targets), explain(err))
		}
		result.Changed += entry.Changed
		if done += len(chunk); change.Progress != nil {
			change.Progress(done, len(p.targets))
		}
	}
	return result, nil
}

// audited makes history's partitions if a change needs them: nothing else has,
// if the forwarder has been down for a week.
func (a *Admin) audited(ctx context.Context, change func(context.Context, store.Tx) (store.AuditEntry, error)) (store.AuditEntry, error) {
	const noPartition = "23514"
	entry, err := whenOutboxIsFree(ctx, func() (store.AuditEntry, error) { return a.store.Audit.Change(ctx, change) })
	if store.SQLState(err) != noPartition {
		return entry, err
	}
	if _, err := a.store.History.Extend(ctx); err != nil {
		return entry, err
	}
	return a.store.Audit.Change(ctx, change)
}
