package admin

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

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
	ScheduledEvents int `json:"scheduled_events"`
	// UnsentEvents includes the failed ones.
	UnsentEvents   int `json:"unsent_events"`
	ParkedMessages int `json:"parked_messages"`
	DeadLetters    int `json:"dead_letters"`
	OpenSagas      int `json:"open_sagas"`
	// ArchivedDays are all the UTC dates that have been archived.
	ArchivedDays []string `json:"archived_days"`
	// Topics are those that history shows the aggregate's events were sent to.
	Topics []string `json:"topics"`
}

// Erase removes the payloads, headers and errors of one aggregate's events in history and
// of its resolved messages, the keys of those messages, and the state of the ended sagas
// that it has taken part in. It reads the whole inbox. It leaves scheduled and unsent events, parked
// messages and dead letters whole: without its payload, each would later pass for a
// tombstone. Open sagas and what arrives after the preview are left too, with a warning.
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
	if p.confirmed && len(p.shown.targets) != shownNumbers {
		return Erasure{}, errDamagedPreview
	}
	var e Erasure
	survey, err := a.survey(ctx, aggregate, &e)
	if err != nil {
		return Erasure{}, err
	}
	if p.Repeated {
		e.Result = p.Result
	} else {
		applied, err := a.matchErasure(ctx, p, aggregate, survey)
		if err != nil {
			return Erasure{}, err
		}
		p.Warnings = e.Warnings
		if e.Result, err = a.eraseInBatches(ctx, p, aggregate, applied); err != nil || e.DryRun {
			return e, err
		}
	}
	if survey, err = a.survey(ctx, aggregate, &e); err != nil {
		return e, err
	}
	applied, err := a.appliedOf(ctx, aggregate, time.UnixMicro(p.erasureTime()), time.Time{})
	if left := survey.Total() + len(applied); left > 0 {
		e.Warnings = append(e.Warnings, fmt.Sprintf("what arrived after the preview keeps its data (%d): erase again", left))
	}
	return e, err
}

// An erase's preview has no rows, but these numbers in their place.
const (
	shownTime = iota
	shownEvents
	shownMessages
	shownSagas
	shownNumbers
)

// erasureTime is that of the survey which the preview showed, as [store.Erasure.Until].
func (p *plan) erasureTime() int64 { return p.shown.targets[shownTime].Seq }

// matchErasure gives p its counts, and returns the ids of the aggregate's applied messages.
func (a *Admin) matchErasure(ctx context.Context, p *plan, aggregate Aggregate, survey store.ErasureSurvey) (applied []string, err error) {
	if !p.confirmed {
		p.shown.targets = make([]target, shownNumbers)
		p.shown.targets[shownTime].Seq = survey.At
	}
	if applied, err = a.appliedOf(ctx, aggregate, time.Time{}, time.UnixMicro(p.erasureTime()+1)); err != nil {
		return nil, err
	}
	shown := p.shown.targets
	if !p.confirmed {
		shown[shownEvents].Seq, shown[shownMessages].Seq, shown[shownSagas].Seq = int64(survey.Events), int64(survey.Messages+len(applied)), int64(survey.Sagas)
	}
	p.Events, p.Messages, p.Sagas = int(shown[shownEvents].Seq), int(shown[shownMessages].Seq), int(shown[shownSagas].Seq)
	if p.Matched = p.Events + p.Messages + p.Sagas; p.Matched > 0 || survey.Known {
		return applied, nil
	}
	// An erase can take the last trace of a key, and to repeat it is no mistake.
	if earlier, err := ask[struct{ Found bool }](ctx, a, store.Timeout, store.WasErased(p.asked)); err != nil || earlier[0].Found {
		return nil, err
	}
	return nil, cmp.Or(blameSpaces("aggregate's id", aggregate.ID), notFound("this database has nothing with %s: check the id; "+
		"if its history has expired, archives and the broker may still have it", aggregate))
}

// appliedOf reads the inbox for the messages that were applied at once, whose keys have no
// index. An id comes once for each handler.
func (a *Admin) appliedOf(ctx context.Context, aggregate Aggregate, since, before time.Time) (ids []string, _ error) {
	err := a.eachAppliedPage(ctx, []string{aggregate.ID}, since, before, func(page store.AppliedPage) {
		for _, hit := range page.Hits {
			if aggregate.Type == "" || hit.AggregateType == "" || hit.AggregateType == aggregate.Type {
				ids = append(ids, hit.ID)
			}
		}
	})
	return ids, explain(err)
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
		ScheduledEvents: s.Scheduled, OpenSagas: max(was.OpenSagas, s.OpenSagas), ArchivedDays: days, Topics: s.Topics,
	}
	e.Warnings = e.Unreached.warnings()
	return s, nil
}

func (g Aggregate) erasure() store.Erasure {
	return store.Erasure{AggregateType: g.Type, AggregateID: g.ID}
}

func (a *Admin) eraseInBatches(ctx context.Context, p *plan, aggregate Aggregate, applied []string) (Result, error) {
	erasure, taken := aggregate.erasure(), 0
	erasure.Until = p.erasureTime()
	return a.inParts(ctx, p, func(int) step {
		applied, taken = applied[taken:], 0 // a step that another call has made takes none of these
		return step{size: eraseBatch, apply: func(ctx context.Context, tx store.Tx) (effect, error) {
			taken = min(len(applied), eraseBatch)
			erased, err := a.store.History.Erase(ctx, tx, erasure, applied[:taken], eraseBatch)
			last := erased.Total() < eraseBatch && taken == len(applied)
			if err == nil && last {
				err = a.store.Controls.EraseErrors(ctx, tx, erasure)
			}
			return effect{changed: erased.Total(), last: last}, err
		}}
	})
}

func (u Unreached) warnings() (list []string) {
	for _, left := range []struct {
		n         int
		what, fix string
	}{
		{u.ScheduledEvents, "scheduled events", "once they are sent, or cancel them"},
		{u.UnsentEvents, "unsent events", "once they are sent or discarded"},
		{u.ParkedMessages, "parked messages", "once they are applied or discarded"},
		{u.DeadLetters, "dead letters", "after you replay or discard them"},
	} {
		if left.n > 0 {
			list = append(list, fmt.Sprintf("%s keep their payloads (%d): erase again %s", left.what, left.n, left.fix))
		}
	}
	if u.OpenSagas > 0 {
		list = append(list, fmt.Sprintf("open sagas keep their state (%d): erase again once they have ended", u.OpenSagas))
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
