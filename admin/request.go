package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/tailrace-go/tailrace/internal/text"
)

// The limits of a request.
const (
	defaultPage = 50
	maxPage     = 1000
	maxIDs      = 1000
	maxText     = 1024
	// maxBulk bounds the memory of a change, which first lists what it will touch.
	maxBulk = 1_000_000
)

// State is where an event or a message is.
type State string

// The states of an event.
const (
	StateScheduled State = "scheduled"
	// StateCancelled is a scheduled event that an operator has cancelled.
	StateCancelled State = "cancelled"
	StateUnsent    State = "unsent"
	StateFailed    State = "failed"
	StatePublished State = "published"
	// StateForeign is an event known only from the inbox: another database
	// published it, or its history has expired.
	StateForeign State = "foreign"
)

// The states of a message, for one handler.
const (
	StateNotReceived State = "not_received"
	// StateUnknown has no row in the inbox, and is older than the inbox's retention:
	// it may have been applied.
	StateUnknown State = "unknown"
	StateApplied State = "applied"
	// StateParked waits for its next attempt.
	StateParked State = "parked"
	StateDead   State = "dead"
)

// The states of both.
const (
	// StateHeld waits behind an earlier one of its key.
	StateHeld      State = "held"
	StateDiscarded State = "discarded"
)

var stuckStates = []State{StateFailed, StateDead, StateParked, StateHeld}

func (s State) tidy() State { return State(strings.ToLower(strings.TrimSpace(string(s)))) }

// Filter chooses among stuck events and messages. All the fields that are set
// must match.
type Filter struct {
	IDs []string `json:"ids,omitempty"`
	// State is failed, dead, parked or held. Unset, it is failed and dead.
	State   State  `json:"state,omitempty"`
	Topic   string `json:"topic,omitempty"`
	Handler string `json:"handler,omitempty"`
	// Key is an aggregate's id or a message's key, to the letter, spaces included.
	Key string `json:"key,omitempty"`
	// Error is words that the latest error has, in any order and letter case. A word may be a
	// part of a longer one, but a number must be whole. Double quotes keep a phrase together.
	Error string `json:"error,omitempty"`
	// Group is the ID of a [Group].
	Group string `json:"group,omitempty"`
	// Since and Until bound the time of the latest failure.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// All must be set for a change that has no other field.
	All bool `json:"all,omitempty"`
}

// String describes f as the audit log does. It is "" if f chooses nothing.
func (f Filter) String() string {
	terms := describe("id", strings.Join(f.IDs, ","), "state", string(f.State), "topic", f.Topic, "handler", f.Handler, "key", f.Key,
		"error", f.Error, "group", f.Group, "since", stamp(f.Since), "until", stamp(f.Until))
	if terms == "" && f.All {
		return "all"
	}
	return terms
}

func (f Filter) tidy() (_ Filter, err error) {
	if f.State.tidy() == StateScheduled {
		return f, withCommand(invalid("scheduled events have a list of their own, where they are sent or cancelled"), "see: tailrace scheduled")
	}
	if f.State != "" && !slices.Contains(stuckStates, f.State.tidy()) {
		return f, invalid("there is no state %q to filter by: use failed, dead, parked or held", text.Clip(string(f.State), 40))
	}
	f.State, f.Group = f.State.tidy(), strings.ToLower(f.Group)
	f.IDs, err = tidyIDs(f.IDs)
	return f, cmp.Or(err, tidyText("topic", &f.Topic), tidyText("handler", &f.Handler), checkText("key", f.Key),
		checkSearch("error", f.Error), tidyText("group", &f.Group), checkPeriod(f.Since, f.Until))
}

// HistoryFilter chooses among the events in history. All the fields that are set
// must match.
type HistoryFilter struct {
	IDs   []string `json:"ids,omitempty"`
	Topic string   `json:"topic,omitempty"`
	// Key is an aggregate's id, to the letter, spaces included.
	Key string `json:"key,omitempty"`
	// Since and Until bound the time at which an event was published.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	// SkipErased has [Admin.Resend] leave out the events whose payload is gone.
	SkipErased bool `json:"skip_erased,omitempty"`
	// IncludeOld has [Admin.Resend] also send the events that are older than the inbox's retention.
	IncludeOld bool `json:"include_old,omitempty"`
}

// String describes f as the audit log does. It is "" if f chooses everything.
func (f HistoryFilter) String() string {
	return describe("id", strings.Join(f.IDs, ","), "topic", f.Topic, "key", f.Key, "since", stamp(f.Since), "until", stamp(f.Until))
}

func (f HistoryFilter) tidy() (_ HistoryFilter, err error) {
	f.IDs, err = tidyIDs(f.IDs)
	return f, cmp.Or(err, tidyText("topic", &f.Topic), checkText("key", f.Key), checkPeriod(f.Since, f.Until))
}

// Page asks for a part of a list.
type Page struct {
	// After is the Next of the page before, and Before the Previous of the page after.
	// With neither, it is the first page.
	After  string `json:"after,omitempty"`
	Before string `json:"before,omitempty"`
	// Limit is 50 if unset, and at most 1,000.
	Limit int `json:"limit,omitempty"`
}

func (p Page) tidy() (Page, error) {
	if p.Limit < 0 || p.Limit > maxPage {
		return p, invalid("a page cannot have %d entries: give a limit from 1 to %d", p.Limit, maxPage)
	}
	if p.After != "" && p.Before != "" {
		return p, invalid("a page cannot have both after and before: give one")
	}
	return Page{After: strings.TrimSpace(p.After), Before: strings.TrimSpace(p.Before), Limit: cmp.Or(p.Limit, defaultPage)}, nil
}

func (p Page) cursor() string { return cmp.Or(p.After, p.Before) }

func (p Page) unknown() error {
	return invalid("there is no page at %q: pass what another page gave as next or previous", text.Clip(p.cursor(), 40))
}

// tidyText trims a value. One of spaces alone is refused, since to drop it would
// widen the filter.
func tidyText(name string, value *string) error {
	given := *value
	if *value = strings.TrimSpace(given); *value == "" && given != "" {
		return invalid("the %s is blank: give one, or leave it out", name)
	}
	return checkText(name, *value)
}

// blameSpaces is the error for a value that has matched nothing, if it has spaces at
// its ends. It is never trimmed: without them it would name other people's data.
func blameSpaces(name, value string) error {
	if strings.TrimSpace(value) == value {
		return nil
	}
	return notFound("nothing matches the %s %q, which has spaces at its ends: leave them out, unless they are a part of it", name, value)
}

func checkText(name, value string) error {
	if len(value) > maxText {
		return invalid("the %s has %d bytes: give at most %d", name, len(value), maxText)
	}
	if !text.Storable(value) {
		return invalid("the %s %q is not text: give UTF-8 without NUL", name, value)
	}
	return nil
}

// tidyIDs leaves the spaces on, for spellings.
func tidyIDs(given []string) (ids []string, err error) {
	if given != nil && len(given) == 0 { // a script's list came out empty: to drop it would widen the filter
		return nil, invalid("the list of ids is empty: give one or more, or leave it out")
	}
	if len(given) > maxIDs {
		return nil, invalid("%d ids are too many: give at most %d, or use a filter", len(given), maxIDs)
	}
	for _, id := range given {
		if strings.TrimSpace(id) == "" {
			return nil, invalid("the id is empty: give the id of an event or a message")
		}
		if err := checkText("id", id); err != nil {
			return nil, err
		}
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

// spellings adds each id without the spaces that a paste brings, and the usual form
// of a UUID, which tools print in capitals or braces. A foreign id may be stored with either.
func spellings(ids []string) []string {
	all := slices.Clone(ids)
	for _, id := range ids {
		usual := strings.TrimSpace(id)
		if usual != id {
			all = append(all, usual)
		}
		if parsed, err := uuid.Parse(usual); err == nil && parsed.String() != usual && strings.Contains(usual, "-") {
			all = append(all, parsed.String())
		}
	}
	return all
}

func checkPeriod(since, until time.Time) error {
	for _, t := range []time.Time{since, until} {
		if year := t.UTC().Year(); year < 1 || year > 9999 {
			return invalid("the year %d is out of range: give one from 1 to 9999", year)
		}
	}
	if !until.IsZero() && !since.Before(until) {
		return invalid("since (%s) is not before until (%s): swap them", stamp(since), stamp(until))
	}
	return nil
}

func stamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// describe takes names and values in turn, and leaves out the empty values.
func describe(pairs ...string) string {
	var terms []string
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			terms = append(terms, fmt.Sprintf("%s=%q", pair[0], pair[1]))
		}
	}
	return strings.Join(terms, " ")
}
