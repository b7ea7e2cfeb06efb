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
	ID string `json:"id"`
	// Type, if set, spares the events and messages that name another.
	Type string `json:"type,omitempty"`
}

// String describes g as the audit log does.
func (g Aggregate) String() string { return describe("key", g.ID, "aggregate_type", g.Type) }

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
func (a *Admin) Erase(ctx context.Context, aggregate Aggregate, change Change) (Erasure, error) {
	change, err := change.tidy()
	if err != nil {
		return Erasure{}, err
	}
	// The survey comes first, so that what moves on meanwhile is reported or erased.
	aggregate, survey, err := a.surveyErasure(ctx, aggregate)
	if err != nil {
		return Erasure{}, err
	}
	e := Erasure{
		Result: Result{DryRun: true, Matched: survey.Events + survey.Messages, Events: survey.Events, Messages: survey.Messages},
		Unreached: Unreached{
			UnsentEvents: survey.Unsent, ParkedMessages: survey.Parked, DeadLetters: survey.Dead, Topics: survey.Topics,
		},
	}
	if err := a.noteUnreached(ctx, &e); err != nil || change.DryRun {
		return e, err
	}
	if e.Matched > 0 && change.Confirm != nil && !change.Confirm(e.Result) {
		return e, ErrDeclined
	}
	e.DryRun = false
	if err := a.eraseInBatches(ctx, aggregate, change, &e.Result); err != nil {
		return e, a.explain(ctx, err)
	}
	err = a.noteUnreached(ctx, &e) // an archive may have been begun meanwhile
	return e, err
}

// surveyErasure trims the id only if no aggregate has it as it was given.
func (a *Admin) surveyErasure(ctx context.Context, given Aggregate) (Aggregate, store.ErasureSurvey, error) {
	if strings.TrimSpace(given.ID) == "" {
		return given, store.ErasureSurvey{}, invalid("the aggregate has no id: give the id of the one to erase")
	}
	if err := cmp.Or(checkText("aggregate's id", given.ID), tidyText("aggregate's type", &given.Type)); err != nil {
		return given, store.ErasureSurvey{}, err
	}
	survey, err := a.store.SurveyErasure(ctx, given.erasure())
	if err != nil || survey.Known {
		return given, survey, a.explain(ctx, err)
	}
	if trimmed := strings.TrimSpace(given.ID); trimmed != given.ID {
		return a.surveyErasure(ctx, Aggregate{ID: trimmed, Type: given.Type})
	}
	return given, survey, notFound("this database has nothing with %s: check the id; "+
		"if its history has expired, archives and the broker may still have it", given)
}

func (g Aggregate) erasure() store.Erasure {
	return store.Erasure{AggregateType: g.Type, AggregateID: g.ID}
}

func (a *Admin) eraseInBatches(ctx context.Context, aggregate Aggregate, change Change, result *Result) error {
	for {
		entry, err := a.store.Audited(ctx, func(ctx context.Context, tx store.Tx) (store.AuditEntry, error) {
			erased, err := a.store.Erase(ctx, tx, aggregate.erasure(), eraseBatch)
			return store.AuditEntry{
				Actor: change.Actor, Action: "erase", Target: aggregate.String(), Reason: change.Reason,
				Changed: erased.Events + erased.Messages,
			}, err
		})
		if err != nil {
			return err
		}
		result.Changed += entry.Changed
		if change.Progress != nil {
			change.Progress(result.Changed, max(result.Changed, result.Matched))
		}
		// An aggregate that is still publishing must not keep this going for ever.
		if entry.Changed == 0 || (entry.Changed < eraseBatch && result.Changed >= result.Matched) {
			return nil
		}
	}
}

func (a *Admin) noteUnreached(ctx context.Context, e *Erasure) error {
	days, err := a.store.ArchivedDays(ctx)
	if err != nil {
		return a.explain(ctx, err)
	}
	e.Unreached.ArchivedDays = days
	e.Warnings = e.Unreached.warnings()
	return nil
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
