package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// Adopt has Tailrace send the rows of another library's outbox table, while its writers
// and its old relay go on running. It returns once the unsent rows are in the outbox, in
// order. If it is interrupted after it has made the triggers, a forwarder finishes the work.
//
// The role must own the table and Tailrace's schema.
func (a *Admin) Adopt(ctx context.Context, table string, how AdoptOptions) (result Adoption, err error) {
	defer func() { err = explainAdoption(err) }()
	if how.Change, err = how.tidy(); err != nil {
		return result, err
	}
	given, err := how.Mapping.stored()
	if err != nil {
		return result, err
	}
	t, adopted, err := a.findAdoptable(ctx, table)
	switch {
	case err != nil:
		return result, err
	case t == nil:
		return result, notFound("table %s was adopted, and has been dropped: remove what is left with --undo", adopted.AdoptedAs)
	case adopted != nil && !reflect.DeepEqual(given.Over(adopted.Mapping), adopted.Mapping):
		return result, invalid("table %s is adopted with other flags: leave them out to go on, or run it with --undo first", t.Name)
	}
	preview, err := a.store.Adoptions.Preview(ctx, *t, given, adopted)
	if err != nil {
		return result, err
	}
	preview.Audit = store.AuditEntry{Actor: how.Actor, Target: describe("table", t.Name, "layout", preview.Layout), Reason: how.Reason}
	if result, err = adoptionOf(preview, adopted); err != nil || how.DryRun {
		return result, err
	}
	if adopted == nil || !adopted.HasTriggers {
		if how.Review != nil && !how.Review(result) {
			return result, ErrDeclined
		}
		if err := how.until(ctx, func() (string, error) { return a.store.Adoptions.Install(ctx, preview.Plan) }); err != nil {
			return result, err
		}
	}
	result.DryRun = false
	return result, a.takeOver(ctx, preview.Name, how, store.Adopted)
}

// takeOver works until the adoption has reached one of the states.
func (a *Admin) takeOver(ctx context.Context, name string, how AdoptOptions, states ...string) error {
	var batches, backlog int64
	err := how.until(ctx, func() (string, error) {
		for {
			step, err := a.store.Adoptions.Continue(ctx, name)
			switch {
			case err != nil || slices.Contains(states, step.State):
				return "", err
			case step.State == "":
				return "", errors.New("another process has undone the adoption")
			case step.Waiting != "":
				return step.Waiting, nil
			}
			// Each row is moved twice.
			backlog, batches = max(backlog, step.Backlog), batches+1
			done := min(batches*store.AdoptionBatch, backlog)
			if step.State == store.Releasing {
				done = 2*backlog - step.Backlog
			}
			if how.Progress != nil {
				how.Progress(int(done/2), int(backlog))
			}
		}
	})
	if err != nil {
		return fmt.Errorf("the takeover is not finished, and nothing is lost: a forwarder goes on with it, as does this command: %w", err)
	}
	return nil
}

// until repeats an attempt while it has something to wait for. The pause lets the
// writers that queued behind a request for a lock catch up.
func (how AdoptOptions) until(ctx context.Context, attempt func() (waiting string, err error)) error {
	for failures := 1; ; failures++ {
		waiting, err := attempt()
		if err != nil || waiting == "" {
			return err
		}
		if how.Waiting != nil {
			how.Waiting(waiting)
		}
		if !wait.Sleep(ctx, wait.Backoff(200*time.Millisecond, 2*time.Second, failures)) {
			return fmt.Errorf("wait for %s: %w", waiting, ctx.Err())
		}
	}
}

// findAdoptable returns a table and its adoption, if it has one. The table is nil if it was dropped after that.
func (a *Admin) findAdoptable(ctx context.Context, name string) (*store.ForeignTable, *store.Adoption, error) {
	if err := tidyText("table", &name); err != nil {
		return nil, nil, err
	}
	adoptions, err := ask[store.Adoption](ctx, a, store.Timeout, store.AllAdoptions())
	if err != nil {
		return nil, nil, err
	}
	tables, err := a.store.Adoptions.FindTables(ctx, name)
	switch {
	case err != nil:
		return nil, nil, err
	case len(tables) == 0:
		if i := slices.IndexFunc(adoptions, func(ad store.Adoption) bool { return ad.Table == "" && ad.AdoptedAs == name }); i >= 0 {
			return nil, &adoptions[i], nil
		}
		return nil, nil, notFound("the database has no table %q outside Tailrace's schema: check the name, and TAILRACE_DATABASE_URL", name)
	case len(tables) > 1:
		return nil, nil, invalid("%q can mean %s or %s: give one of those", name, tables[0].Name, tables[1].Name)
	case !tables[0].Owned:
		return nil, nil, fmt.Errorf("this role does not own table %s: connect as one that owns it and schema %s", tables[0].Name, a.cfg.Schema)
	case tables[0].Partition:
		return nil, nil, invalid("table %s is a partition: adopt the table that it belongs to", tables[0].Name)
	}
	t := &tables[0]
	if i := slices.IndexFunc(adoptions, func(ad store.Adoption) bool { return ad.Table == t.Name }); i >= 0 {
		return t, &adoptions[i], nil
	}
	if i := slices.IndexFunc(adoptions, func(ad store.Adoption) bool { return ad.Table != "" && ad.AdoptedAs == t.Name }); i >= 0 {
		return nil, nil, invalid("table %s was adopted as %s, whose events' ids the two would share: undo that adoption first", adoptions[i].Table, t.Name)
	}
	return t, nil, nil
}

func explainAdoption(err error) error {
	if _, ok := errors.AsType[store.Mistake](err); ok {
		return invalid("%v", err)
	}
	if store.SQLState(err) == "42501" {
		return fmt.Errorf("%w: connect as a role that owns both the table and Tailrace's schema, and that no row security applies to", err)
	}
	return err
}

func (m Mapping) stored() (s store.Mapping, err error) {
	s = store.Mapping{
		Topic: m.TopicSQL, Key: m.Key, AggregateType: m.AggregateType, Type: m.Type, ID: m.ID, Payload: m.Payload, Headers: m.Headers,
		Time: m.Time, TimeZone: m.TimeZone, Order: m.Order, Unsent: m.Unsent, Mark: m.Mark, Unmark: m.Unmark,
		Offsets: m.Offsets, Group: m.Group, Slots: m.Slots,
	}.Trimmed()
	if topic := strings.TrimSpace(m.Topic); topic != "" {
		if s.Topic != "" {
			return s, invalid("there is both a topic and an expression for it: give one of --topic and --topic-sql")
		}
		if err := text.CheckTopic(topic); err != nil {
			return s, invalid("the topic %q is not legal: %v; for an expression, use --topic-sql", text.Clip(topic, 260), err)
		}
		s.Topic = store.TopicNamed(topic)
	}
	return s, nil
}

// stall is how long an undo waits for a forwarder that sends nothing.
const stall = 30 * time.Second

// Unadopt gives a table back to its old relay, in one transaction. Events that Tailrace
// has not sent become unsent rows again. It waits for the forwarder to send those whose
// rows are gone. Of the mapping it takes only Unmark.
func (a *Admin) Unadopt(ctx context.Context, table string, how AdoptOptions) (result Adoption, err error) {
	defer func() { err = explainAdoption(err) }()
	if how.Change, err = how.tidy(); err != nil {
		return result, err
	}
	t, adopted, err := a.findAdoptable(ctx, table)
	if err != nil {
		return result, err
	}
	if adopted == nil {
		return Adoption{DryRun: how.DryRun, Table: t.Name, Undo: true}, nil
	}
	result = Adoption{DryRun: true, Table: cmp.Or(adopted.Table, adopted.AdoptedAs), Layout: adopted.Mapping.Layout, Undo: true, WasAdopted: true}
	var undo *store.Undo
	if t != nil {
		if adopted.Mapping.Offsets != "" && !adopted.HasTriggers { // they have no event, and the relay is put past them
			return result, invalid("the trigger of table %s was dropped or disabled, and an undo would lose the rows that missed it: adopt it again first", t.Name)
		}
		if undo, err = a.store.Adoptions.Undo(*t, adopted, how.Mapping.Unmark); err != nil {
			return result, err
		}
		held, err := undo.Held(ctx)
		if result.Unsent = held.Events; err != nil {
			return result, err
		}
	}
	if how.DryRun {
		return result, nil
	}
	if how.Review != nil && !how.Review(result) {
		return result, ErrDeclined
	}
	result.DryRun = false
	entry := store.AuditEntry{Actor: how.Actor, Action: "unadopt", Target: describe("table", result.Table), Reason: how.Reason, Changed: 1}
	if t == nil {
		return result, a.store.Adoptions.Forget(ctx, adopted, entry)
	}
	if adopted.Mapping.Offsets != "" { // its backlog has no mark, so only the queue can tell which rows those are
		if err := a.takeOver(ctx, adopted.Name, how, store.Releasing, store.Adopted); err != nil {
			return result, err
		}
	}
	return result, how.until(ctx, func() (waiting string, err error) {
		if err := a.sendRowless(ctx, undo, how); err != nil {
			return "", err
		}
		result.Unsent, waiting, err = undo.Run(ctx, entry)
		return waiting, err
	})
}

// sendRowless waits for the events that cannot go back to a row.
func (a *Admin) sendRowless(ctx context.Context, undo *store.Undo, how AdoptOptions) error {
	held, err := undo.Held(ctx)
	if err == nil && held.Queued > 0 {
		if err = a.takeOver(ctx, undo.Name, how, store.Adopted); err == nil {
			held, err = undo.Held(ctx)
		}
	}
	if err != nil || held.Rowless == 0 {
		return err
	}
	fewest, since := held.Events+1, time.Now()
	return how.until(ctx, func() (string, error) {
		left, err := undo.UnsentUpTo(ctx, held.LastRowless)
		if left < fewest {
			fewest, since = left, time.Now()
		}
		switch {
		case err != nil || left == 0:
			return "", err
		case time.Since(since) > stall:
			return "", fmt.Errorf("the table is still adopted: %d events have no row to go back to, and are not being sent: "+
				`run a forwarder, or see why with "tailrace status"`, held.Rowless)
		}
		return "the forwarder to send the events that have no row to go back to", nil
	})
}
