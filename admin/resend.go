package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/internal/housekeeping"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// Resend puts copies of published events in the outbox: each once, in their
// order, with the ids and times that they had. So a handler whose inbox still
// knows an event skips its copy. A discarded event is resent only by its id.
//
// Unless the filter has ids, a handler also skips a copy from before its start or
// its oldest inbox row, and no copy takes a newer value's place on a compacted topic.
// The warnings count the events that were left out.
func (a *Admin) Resend(ctx context.Context, filter HistoryFilter, change Change) (Result, error) {
	filter, err := filter.tidy()
	if err != nil {
		return Result{}, err
	}
	if filter.String() == "" {
		return Result{}, invalid("nothing says what to resend: give an id, a topic, a key or a time")
	}
	planned, err := a.newPlan(ctx, "resend", filter.String(), change)
	if err != nil {
		return Result{}, err
	}
	if planned.Repeated {
		return planned.Result, nil
	}
	p := &resendPlan{plan: planned, byID: len(filter.IDs) > 0}
	if err := a.planResend(ctx, p, filter); err != nil {
		return Result{}, err
	}
	watch, overtaken := a.store.History.WatchKeys(p.made, p.keys), map[string]bool{}
	result, err := a.carryOut(ctx, p.plan, func(ctx context.Context, tx store.Tx, chunk []target) (effect, error) {
		var keys []store.TopicKey
		for _, t := range chunk {
			if key, guarded := p.keyOf[t.ID]; guarded {
				keys = append(keys, key)
			}
		}
		if len(keys) > 0 {
			if err := watch.Lock(ctx, tx, keys); err != nil {
				return effect{}, err
			}
		}
		ids, seqs := columns(slices.DeleteFunc(slices.Clone(chunk), func(t target) bool {
			if watch.Changed[p.keyOf[t.ID]] {
				overtaken[t.ID] = true
			}
			return overtaken[t.ID]
		}))
		copied, err := a.store.History.Resend(ctx, tx, ids, seqs, !p.byID)
		return effect{ids: copied, groups: p.byTopic(copied)}, err
	})
	if len(overtaken) > 0 {
		result.Warnings = append(result.Warnings, fmt.Sprintf("events left out because their key got a newer one meanwhile, "+
			"and their topic is or may be compacted: %d", len(overtaken)))
	}
	if err == nil && result.Changed > 0 {
		ids, _ := columns(p.targets)
		result.Warnings = append(result.Warnings, a.obstacles(ctx, p.byTopic(ids).all())...)
	}
	return result, err
}

// whenOutboxIsFree repeats a change that could not get its lock, with pauses in which publishers go on.
func whenOutboxIsFree(ctx context.Context, change func() error) error {
	const attempts = 60
	for attempt := 1; ; attempt++ {
		err := change()
		if !errors.Is(err, store.ErrOutboxBusy) {
			return err
		}
		if attempt == attempts {
			return fmt.Errorf("%w, and may hold a newer value for a compacted topic: run this again when it has ended", err)
		}
		if !wait.Sleep(ctx, wait.Backoff(100*time.Millisecond, time.Second, attempt)) {
			return ctx.Err()
		}
	}
}

func (f HistoryFilter) inHistory() store.Finished {
	return store.Finished{IDs: spellings(f.IDs), Topic: f.Topic, Key: f.Key, Since: f.Since, Until: f.Until}
}

type historyRow struct {
	target
	store.TopicKey
	Erased  bool
	Created time.Time
}

type resendPlan struct {
	*plan
	byID   bool
	rows   []historyRow
	made   time.Time // by the database's clock
	topics map[string]compaction
	// keys are those on which a copy could replace a newer value. keyOf leads to them from an id.
	keys  []store.TopicKey
	keyOf map[string]store.TopicKey
	// topicOf leads from each id to its topic.
	topicOf map[string]string
}

func (p *resendPlan) byTopic(ids []string) grouping {
	groups := grouping{}
	for _, id := range ids {
		groups.add(Group{ID: p.topicOf[id], State: StatePublished, Topic: p.topicOf[id], Count: 1})
	}
	return groups
}

func (a *Admin) planResend(ctx context.Context, p *resendPlan, filter HistoryFilter) error {
	err := a.report(ctx, bulkTimeout, func(ctx context.Context, r *store.Report) error {
		if err := p.list(ctx, r, filter); err != nil {
			return err
		}
		policy, err := housekeeping.ReadPolicy(ctx, r, a.cfg.Retention)
		if err != nil {
			return err
		}
		return p.leaveOutOld(ctx, r, policy.Inbox(), filter.IncludeOld)
	})
	if err != nil {
		return err
	}
	if id := firstUnmatched(filter.IDs, p.chosen()); id != "" && !p.confirmed {
		return a.notStuck(ctx, id, "is not among the events that were chosen from history")
	}
	if err := p.leaveOutErased(filter.SkipErased || p.confirmed); err != nil {
		return err
	}
	// Between the two reports, so that no snapshot waits for Kafka.
	if p.topics = a.compactionOf(ctx, p.rows); p.byID {
		p.warnOfCompaction()
	}
	if err := a.report(ctx, bulkTimeout, p.keepLatestLast); err != nil {
		return err
	}
	p.targets, p.keyOf, p.topicOf = p.chosen(), map[string]store.TopicKey{}, map[string]string{}
	for _, row := range p.rows {
		if p.topicOf[row.ID] = row.Topic; p.canReplace(row) {
			p.keyOf[row.ID] = row.TopicKey
		}
	}
	// History itself shows the copies. The audit log, which never expires, would
	// grow as large if it named each.
	p.omitIDs = len(p.targets) > maxIDs
	return nil
}

func (p *resendPlan) chosen() []target {
	targets := make([]target, len(p.rows))
	for i, row := range p.rows {
		targets[i] = row.target
	}
	return targets
}

// list finds one row for each event that matches.
func (p *resendPlan) list(ctx context.Context, r *store.Report, filter HistoryFilter) error {
	finished := filter.inHistory()
	finished.Discarded = p.byID
	matched, err := store.Row[struct{ Count int }](ctx, r, finished.Count())
	if err != nil {
		return err
	}
	if matched.Count == 0 {
		return blameSpaces("key", filter.Key)
	}
	if err := checkBulk(matched.Count); err != nil {
		return err
	}
	p.rows, err = store.Rows[historyRow](ctx, r, finished.InOrder())
	// What was not shown goes first, so that nothing counts on it to come last on a compacted topic.
	seen, admits := make(map[string]bool, len(p.rows)), p.admits()
	p.leaveOut(func(row historyRow) bool {
		repeat := seen[row.ID]
		seen[row.ID] = true
		return repeat || !admits(row.target)
	})
	return err
}

func (p *resendPlan) leaveOut(unwanted func(historyRow) bool) int {
	before := len(p.rows)
	p.rows = slices.DeleteFunc(p.rows, unwanted)
	return before - len(p.rows)
}

// leaveOutOld protects the consumers that go by ids alone, and do not read a copy's mark.
func (p *resendPlan) leaveOutOld(ctx context.Context, r *store.Report, inbox time.Duration, include bool) error {
	claims, err := store.Row[struct{ Now, Horizon time.Time }](ctx, r, store.ClaimHorizon())
	if err != nil {
		return err
	}
	p.made = claims.Now
	isOld := func(row historyRow) bool {
		return row.Created.Before(claims.Horizon) || claims.Now.Sub(row.Created) >= inbox
	}
	switch {
	case !slices.ContainsFunc(p.rows, isOld):
	case p.byID:
		p.warn("some of these events are older than the inbox's memory: handlers will not recognise their copies, and will apply them again")
	case include:
		p.warn("some of these events are older than the inbox's memory: consumers that call tailrace.claim will apply them again")
	default:
		p.warn("events left out because they are older than the inbox's memory (--include-old sends them too): %d", p.leaveOut(isOld))
	}
	return nil
}

func (p *resendPlan) leaveOutErased(allowed bool) error {
	isErased := func(row historyRow) bool { return row.Erased }
	first := slices.IndexFunc(p.rows, isErased)
	if first < 0 {
		return nil
	}
	example := p.rows[first].ID
	erased := p.leaveOut(isErased)
	if !allowed {
		return withCommand(invalid("history has no payload for %d of these events, such as %q, and their copies would be tombstones", erased, example),
			"choose others, or leave them out with --skip-erased")
	}
	p.warn("events left out because their payload was erased: %d", erased)
	return nil
}
