package admin

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/tailrace-go/tailrace/internal/store"
)

// eraseBatch bounds the rows that one transaction of an erase locks.
const eraseBatch = 5000

// Aggregate names what to erase.
type Aggregate struct {
	// ID is taken to the letter, spaces included.
	ID string `json:"id"`
	// Type, if set, spares the events and messages that name another.
	Type string `json:"type,omitempty"`
}

// String describes g as the audit log does.
func (g Aggregate) String() string { return describe("key", g.ID, "aggregate_type", g.Type) }

// Term is g as [Admin.Trace] takes it.
func (g Aggregate) Term() string { return reading{g.ID, g.Type}.String() }

// Erasure is what an erase removed, and what it could not reach. Its Warnings
// say the latter in words, with what to do about it.
type Erasure struct {
	Result
	Unreached Unreached `json:"unreached"`
}

// Unreached is where an aggregate's data may remain after an erase.
type Unreached struct {
	// UnsentEvents includes the failed ones.
	UnsentEvents   int `json:"unsent_events"`
	ParkedMessages int `json:"parked_messages"`
	DeadLetters    int `json:"dead_letters"`
	// ArchivedDays are all the UTC dates that have been archived.
	ArchivedDays []string `json:"archived_days"`
	// Topics are those that history shows the aggregate's events were sent to.
	Topics []string `json:"topics"`
}

// Erase removes the payloads and headers of one aggregate's events in history,
// and of its discarded messages. It leaves unsent events, parked messages and
// dead letters whole: without its payload, each would later pass for a tombstone.
// What arrives after the preview is left too, with a warning.
func (a *Admin) Erase(ctx context.Context, aggregate Aggregate, change Change) (Erasure, error) {
	if err := change.checkFinal("erase"); err != nil {
		return Erasure{}, err
	}
	if aggregate.ID == "" {
		return Erasure{}, invalid("the aggregate has no id: give the id of the one to erase")
	}
	if err := cmp.Or(checkText("aggregate's id", aggregate.ID), tidyText("aggregate's type", &aggregate.Type)); err != nil {
		return Erasure{}, err
	}
	if err := a.checkSchema(ctx); err != nil {
		return Erasure{}, err
	}
	p, err := a.newPlan(ctx, "erase", aggregate.String(), change)
	if err != nil {
		return Erasure{}, err
	}
	var e Erasure
	survey, err := a.survey(ctx, aggregate, &e)
	if err != nil {
		return Erasure{}, err
	}
	if !survey.Known && !p.confirmed {
		return Erasure{}, cmp.Or(blameSpaces("aggregate's id", aggregate.ID), notFound("this database has nothing with %s: check the id; "+
			"if its history has expired, archives and the broker may still have it", aggregate))
	}
	if !p.confirmed {
		// The preview has no rows, but the time of the survey and its two counts.
		p.shown.targets = []target{{Seq: survey.At}, {Seq: int64(survey.Events)}, {Seq: int64(survey.Messages)}}
	}
	if p.Warnings = e.Warnings; p.Repeated {
		e.Result = p.Result
	} else if e.Result, err = a.eraseInBatches(ctx, p, aggregate.erasure()); err != nil || e.DryRun {
		return e, err
	}
	if survey, err = a.survey(ctx, aggregate, &e); survey.Events+survey.Messages > 0 {
		e.Warnings = append(e.Warnings, fmt.Sprintf("what arrived after the preview keeps its payload (%d): erase again", survey.Events+survey.Messages))
	}
	return e, err
}

// survey adds to e what is out of reach now. It runs before an erase, for what slips
// into history behind it, and after, for what was resent or archived meanwhile.
func (a *Admin) survey(ctx context.Context, aggregate Aggregate, e *Erasure) (store.ErasureSurvey, error) {
	s, err := a.store.History.SurveyErasure(ctx, aggregate.erasure())
	if err != nil {
		return s, explain(err)
	}
	days, err := a.store.History.ArchivedDays(ctx)
	if err != nil {
		return s, explain(err)
	}
	was := e.Unreached
	e.Unreached = Unreached{
		UnsentEvents: max(was.UnsentEvents, s.Unsent), ParkedMessages: max(was.ParkedMessages, s.Parked), DeadLetters: max(was.DeadLetters, s.Dead),
		ArchivedDays: days, Topics: s.Topics,
	}
	e.Warnings = e.Unreached.warnings()
	return s, nil
}

func (g Aggregate) erasure() store.Erasure {
	return store.Erasure{AggregateType: g.Type, AggregateID: g.ID}
}

func (a *Admin) eraseInBatches(ctx context.Context, p *plan, erasure store.Erasure) (Result, error) {
	shown := p.shown.targets
	if len(shown) != 3 {
		return Result{}, errDamagedPreview
	}
	erasure.Until, p.Events, p.Messages = shown[0].Seq, int(shown[1].Seq), int(shown[2].Seq)
	p.Matched = p.Events + p.Messages
	return a.inParts(ctx, p, func(int) step {
		return step{size: eraseBatch, apply: func(ctx context.Context, tx store.Tx) (effect, error) {
			erased, err := a.store.History.Erase(ctx, tx, erasure, eraseBatch)
			n := erased.Events + erased.Messages
			return effect{changed: n, last: n < eraseBatch}, err
		}}
	})
}

func (u Unreached) warnings() (list []string) {
	for _, left := range []struct {
		n         int
		what, fix string
	}{
		{u.UnsentEvents, "unsent events", "once they are sent or discarded"},
		{u.ParkedMessages, "parked messages", "once they are applied or discarded"},
		{u.DeadLetters, "dead letters", "after you replay or discard them"},
	} {
		if left.n > 0 {
			list = append(list, fmt.Sprintf("%s keep their payloads (%d): erase again %s", left.what, left.n, left.fix))
		}
	}
	if n := len(u.ArchivedDays); n > 0 {
		list = append(list, fmt.Sprintf("the archives from %s to %s are not searched: remove the aggregate from them yourself",
			u.ArchivedDays[0], u.ArchivedDays[n-1]))
	}
	topics := ""
	if len(u.Topics) > 0 {
		topics = " (" + strings.Join(u.Topics, ", ") + ")"
	}
	return append(list, "the broker keeps its records"+topics+" until its own retention ends; backups and other services keep their copies")
}
