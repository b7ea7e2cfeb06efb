package admin

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/tailrace-go/tailrace/internal/store"
)

// chunkSize keeps a transaction short. One that releases events holds up the
// renewal of the forwarder's lease.
const chunkSize = 500

// plan is a change that has been worked out, but not made. Each goes through [Admin.newPlan],
// gets its targets, and ends in [Admin.carryOut].
type plan struct {
	Result
	change        Change
	action, asked string
	// shown is what is to be confirmed. If it came from [Change.Preview], confirmed is set.
	shown     preview
	confirmed bool
	// targets are those that match now, by handler and in order.
	targets []target
	omitIDs bool // from the audit log
}

func (p *plan) warn(format string, args ...any) {
	p.Warnings = append(p.Warnings, fmt.Sprintf(format, args...))
}

// newPlan checks a change. If the plan is Repeated, it has the result, and nothing is left to do.
func (a *Admin) newPlan(ctx context.Context, action, asked string, change Change) (*plan, error) {
	change, err := change.tidy()
	if err != nil {
		return nil, err
	}
	p := &plan{change: change, action: action, asked: asked, shown: preview{change: uuid.New(), request: requestDigest(action, asked)}}
	if change.ID != "" {
		p.shown.change = uuid.MustParse(change.ID)
	}
	if p.confirmed = change.Preview != ""; !p.confirmed {
		return p, nil
	}
	given, err := parsePreview(change.Preview)
	switch {
	case err != nil:
		return nil, err
	case change.DryRun:
		return nil, invalid("a dry run makes a preview, and takes none: leave out one of the two")
	case given.request != p.shown.request || change.ID != "" && given.change != p.shown.change:
		return nil, invalid("the preview is of another change: confirm it with the action and the filter that it was made with")
	}
	p.shown = given
	return p, a.recall(ctx, p)
}

// recall gives p the recorded result, if its change is over or was confirmed from another preview.
func (a *Admin) recall(ctx context.Context, p *plan) error {
	id := p.shown.change.String()
	parts, err := ask[recordedPart](ctx, a, store.Timeout, store.PartsOf(id))
	if len(parts) > 0 && (parts[len(parts)-1].Part.Last || parts[0].Part.Digest != p.shown.digest()) {
		p.Result = sumOf(id, parts)
		p.Repeated = true
	}
	return err
}

type recordedPart struct {
	AuditID int64 `json:"audit_id"`
	Part    store.Part
}

func sumOf(id string, parts []recordedPart) Result {
	first := parts[0].Part
	sum := Result{ID: id, Matched: first.Matched, Events: first.Events, Messages: first.Messages, Sagas: first.Sagas}
	for _, p := range parts {
		sum.Changed, sum.Busy = sum.Changed+p.Part.Changed, sum.Busy+p.Part.Busy
	}
	return sum
}

// admits returns a test for whether a target may be changed: all, unless a preview was confirmed.
func (p *plan) admits() func(target) bool {
	shown := make(map[target]bool, len(p.shown.targets))
	for _, t := range p.shown.targets {
		shown[t.place()] = true
	}
	return func(t target) bool { return !p.confirmed || shown[t.place()] }
}

// keepShownTargets makes the shown targets the ones to change. One that matches no more has no ID.
func (p *plan) keepShownTargets() {
	if !p.confirmed {
		p.shown.targets = p.targets
		return
	}
	ids := make(map[target]string, len(p.targets))
	for _, t := range p.targets {
		ids[t.place()] = t.ID
	}
	for i, t := range p.shown.targets {
		p.shown.targets[i].ID = ids[t.place()]
	}
}

// countTargets counts the shown targets as events and messages.
func (p *plan) countTargets() {
	p.Matched = len(p.shown.targets)
	for _, t := range p.shown.targets {
		if t.Handler == 0 {
			p.Events++
		}
	}
	p.Messages = p.Matched - p.Events
}

// effect is what one transaction of a change did.
type effect struct {
	changed, busy int
	ids           []string
	groups        grouping
	last          bool
}

// applier changes targets of one handler.
type applier func(context.Context, store.Tx, []target) (effect, error)

// carryOut changes events and messages, in chunks. They depend on the preview alone, so two
// calls that confirm one preview agree on them, and each chunk is made by one of the two.
func (a *Admin) carryOut(ctx context.Context, p *plan, apply applier) (Result, error) {
	p.keepShownTargets()
	p.countTargets()
	var chunks [][]target
	for rest := p.shown.targets; len(rest) > 0; {
		chunk := rest[:min(chunkSize, len(rest))]
		if other := slices.IndexFunc(chunk, func(t target) bool { return t.Handler != chunk[0].Handler }); other >= 0 {
			chunk = chunk[:other]
		}
		chunks, rest = append(chunks, chunk), rest[len(chunk):]
	}
	return a.inParts(ctx, p, func(n int) step {
		return step{chunks[n][0].Handler, len(chunks[n]), func(ctx context.Context, tx store.Tx) (e effect, err error) {
			if present := slices.DeleteFunc(slices.Clone(chunks[n]), func(t target) bool { return t.ID == "" }); len(present) > 0 {
				e, err = apply(ctx, tx, present)
			}
			e.changed, e.last = len(e.ids), n == len(chunks)-1
			return e, err
		}}
	})
}

// step is one transaction of a change, which deals with size of the things that matched.
type step struct {
	handler int32
	size    int
	apply   func(context.Context, store.Tx) (effect, error)
}

// inParts previews a change, and then makes each step once, until one is the last.
func (a *Admin) inParts(ctx context.Context, p *plan, stepAt func(n int) step) (Result, error) {
	result := p.Result
	if p.Matched == 0 {
		result.DryRun = p.change.DryRun
		return result, nil
	}
	if p.change.DryRun || p.change.Confirm != nil && !p.confirmed {
		shown := result
		if shown.DryRun, shown.Preview = true, p.shown.String(); p.change.DryRun {
			return shown, nil
		}
		if !p.change.Confirm(shown) {
			return shown, ErrDeclined
		}
	}
	result.ID, result.Repeated = p.shown.change.String(), true
	planned := store.Part{
		Change: result.ID, Action: p.action, Digest: p.shown.digest(), Matched: p.Matched, Events: p.Events, Messages: p.Messages, Sagas: p.Sagas,
	}
	for done := 0; ; planned.Number++ {
		s := stepAt(planned.Number)
		planned.Handler = s.handler
		part, made, err := a.once(ctx, p, planned, s)
		if err != nil {
			result.Repeated = false
			return result, fmt.Errorf("%s stopped after %d of %d: %w", p.action, done, p.Matched, explain(err))
		}
		if part.Digest != planned.Digest {
			err := a.recall(ctx, p)
			return p.Result, err
		}
		result.Changed, result.Busy, result.Repeated = result.Changed+part.Changed, result.Busy+part.Busy, result.Repeated && !made
		if done = min(done+s.size, p.Matched); p.change.Progress != nil {
			p.change.Progress(done, p.Matched)
		}
		if part.Last {
			return result, nil
		}
	}
}

// once makes history's partitions if a step needs them: nothing else has,
// if the forwarder has been down for a week.
func (a *Admin) once(ctx context.Context, p *plan, planned store.Part, s step) (part store.Part, made bool, err error) {
	const noPartition = "23514"
	try := func() (err error) {
		part, made, err = a.store.Audit.Once(ctx, planned, func(ctx context.Context, tx store.Tx, part *store.Part) (store.AuditEntry, error) {
			e, err := s.apply(ctx, tx)
			if err != nil {
				return store.AuditEntry{}, err
			}
			return p.record(e, part)
		})
		return err
	}
	if err = whenOutboxIsFree(ctx, try); store.SQLState(err) == noPartition {
		if _, err = a.store.History.Extend(ctx); err == nil {
			err = try()
		}
	}
	return part, made, err
}

func (p *plan) record(e effect, part *store.Part) (entry store.AuditEntry, err error) {
	entry = store.AuditEntry{Actor: p.change.Actor, Action: p.action, Target: p.asked, Reason: p.change.Reason, Changed: e.changed}
	if !p.omitIDs {
		entry.IDs = e.ids
	}
	groups := e.groups.all()
	for i := range groups {
		groups[i].Error = "" // no erase reaches the audit log, so it gets the pattern alone
	}
	part.Busy, part.Last = e.busy, e.last
	part.Groups, err = json.Marshal(groups)
	return entry, err
}
