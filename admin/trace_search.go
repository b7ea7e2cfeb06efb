package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
)

// A search that no index serves goes from the latest rows back, for scanTime.
const (
	scanTime  = 4 * time.Second
	inboxPage = 250_000
)

// hitField is where a term was found.
type hitField string

const (
	fieldID          hitField = "id"
	fieldKey         hitField = "key"
	fieldCorrelation hitField = "correlation"
)

// peerHit is an event or a message that has a term.
type peerHit struct {
	ID            string   `json:"id"`
	Term          string   `json:"term"`
	Field         hitField `json:"field"`
	AggregateType string   `json:"aggregate_type,omitempty"`
	// More is set if later hits like it were left out.
	More bool `json:"more,omitempty"`
}

// searches are the places in which a term is looked up. Each lists up to limit hits of a kind.
var searches = []func(terms []string, limit int) store.Query{
	func(terms []string, _ int) store.Query { return store.KnownIDs(terms) },
	store.FinishedHits,
	store.ParkedHits,
	store.UnsentHits,
	store.ScheduledHits,
}

func findHits(ctx context.Context, r *store.Report, terms []string) (all []peerHit, _ error) {
	for _, search := range searches {
		rows, err := store.Rows[peerHit](ctx, r, search(terms, maxOfKey+1))
		if err != nil {
			return nil, err
		}
		var hits hitList
		hits.add(rows...)
		all = append(all, hits.kept...)
	}
	return all, nil
}

// hitList keeps the first maxOfKey ids for each term, field and aggregate type.
type hitList struct {
	kept   []peerHit
	places map[peerHit][]int // in kept, by a hit with no id
}

func (l *hitList) add(hits ...peerHit) {
	if l.places == nil {
		l.places = map[peerHit][]int{}
	}
	for _, hit := range hits {
		kind := hit
		kind.ID = ""
		switch places := l.places[kind]; {
		case len(places) == maxOfKey:
			l.kept[places[0]].More = true
		case !slices.ContainsFunc(places, func(i int) bool { return l.kept[i].ID == hit.ID }):
			l.places[kind], l.kept = append(places, len(l.kept)), append(l.kept, hit)
		}
	}
}

// scan searches the keys of applied messages and the correlation ids of history, side by
// side, and notes what it did not cover.
func (a *Admin) scan(ctx context.Context, terms []string, limit time.Duration, answer *PeerAnswer) error {
	timed, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var applied, correlated hitList
	var reached, unlabelled, reachedDay time.Time
	var errInbox, errHistory error
	var scans sync.WaitGroup
	scans.Go(func() {
		errInbox = a.eachAppliedPage(timed, terms, time.Time{}, time.Time{}, func(page store.AppliedPage) {
			reached, unlabelled = page.Oldest, cmp.Or(unlabelled, page.Unlabelled)
			for _, hit := range page.Hits {
				applied.add(peerHit{ID: hit.ID, Term: terms[hit.Key], Field: fieldKey, AggregateType: hit.AggregateType})
			}
		})
	})
	reachedDay, errHistory = a.scanHistory(timed, terms, limit, &correlated)
	scans.Wait()

	answer.Hits = slices.Concat(answer.Hits, applied.kept, correlated.kept)
	if !unlabelled.IsZero() {
		answer.Notes = append(answer.Notes, unlabelledNote(unlabelled)+", so only their ids find them")
	}
	outOfTime := func(err error, what string, reached time.Time) error {
		if err == nil || ctx.Err() != nil || timed.Err() == nil && !store.TimedOut(err) {
			return explain(err)
		}
		extent := "were not searched"
		if !reached.IsZero() {
			extent = "were searched only back to " + stamp(reached)
		}
		answer.Partial = true
		answer.Notes = append(answer.Notes, fmt.Sprintf(`for lack of time, %s %s: "tailrace trace --all" on that database searches them all`, what, extent))
		return nil
	}
	return errors.Join(outOfTime(errInbox, "the keys of applied messages", reached), outOfTime(errHistory, "the correlation ids of sent events", reachedDay))
}

func unlabelledNote(latest time.Time) string {
	return "messages that an earlier release or the SQL function claim applied, the latest at " + stamp(latest) + ", have no key on record"
}

// eachAppliedPage goes through the inbox from before back to at least since; zero is no bound.
// Each page has a snapshot of its own, so that a long search does not hold back vacuum.
func (a *Admin) eachAppliedPage(ctx context.Context, keys []string, since, before time.Time, visit func(store.AppliedPage)) error {
	for {
		pages, err := store.Ask[store.AppliedPage](ctx, a.store, store.Timeout, store.AppliedBefore(keys, before, inboxPage))
		if err != nil {
			return err
		}
		if visit(pages[0]); pages[0].Rows < inboxPage || pages[0].Oldest.Before(since) {
			return nil
		}
		before = pages[0].Oldest
	}
}

// scanHistory returns the start of the oldest day that it has searched.
func (a *Admin) scanHistory(ctx context.Context, terms []string, limit time.Duration, hits *hitList) (reached time.Time, _ error) {
	days, err := store.Ask[struct{ Start time.Time }](ctx, a.store, store.Timeout, store.DaysOfHistory())
	for _, day := range days {
		rows, err := store.Ask[peerHit](ctx, a.store, limit, store.CorrelatedHits(terms, maxOfKey+1, day.Start.UTC()))
		if err != nil {
			return reached, err
		}
		hits.add(rows...)
		reached = day.Start
	}
	return reached, err
}
