package admin

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// AdoptedTable is an adopted table's share of a [Status].
type AdoptedTable struct {
	Table  string    `json:"table"`
	Layout string    `json:"layout"`
	Since  time.Time `json:"since"`
	// State is "adopted", "taking over", "triggers missing" or "dropped".
	State string `json:"state"`
	// Backlog is about how many rows a takeover has yet to put in the outbox.
	Backlog int64 `json:"backlog,omitempty"`
	// Stopped is set if its new rows are not being sent: a trigger is missing, or the takeover is overdue.
	Stopped bool `json:"stopped,omitempty"`
}

const (
	takingOver      = "taking over"
	triggersMissing = "triggers missing"
	tableDropped    = "dropped"
)

// longestTakeover is how long new rows may wait for a takeover before that is an outage.
const longestTakeover = 10 * time.Minute

func (s *Status) readAdopted(ctx context.Context, r *store.Report) error {
	adoptions, err := store.Rows[store.Adoption](ctx, r, store.AllAdoptions())
	for _, a := range adoptions {
		t := AdoptedTable{Table: a.Table, Layout: a.Mapping.Layout, Since: a.Since, State: store.Adopted, Backlog: a.Backlog}
		switch {
		case a.Table == "":
			t.Table, t.State = a.AdoptedAs, tableDropped
		case !a.HasTriggers:
			t.State, t.Stopped = triggersMissing, true
		case a.State != store.Adopted:
			t.State, t.Stopped = takingOver, s.At.Sub(a.Since) > longestTakeover
		}
		s.Adopted = append(s.Adopted, t)
	}
	return err
}

var adoptionStopped = condition{
	kind: "adoption_stopped", level: LevelCritical, alert: "TailraceAdoptionStopped",
	find: inAdopted(func(t AdoptedTable) bool { return t.Stopped }),
	what: func(t tally) string {
		return "New rows of " + counted(t.count, "adopted table", "adopted tables") + " are not being sent"
	},
	safe: "Writers go on. Their rows wait, unless they delete them while a trigger is missing.",
	fix:  "Adopt the table again. That restores its triggers and finishes the takeover, or says what it waits for.",
}

var takeoverUnfinished = condition{
	kind: "taking_over", level: LevelWarning,
	find: inAdopted(func(t AdoptedTable) bool { return t.State == takingOver && !t.Stopped }),
	what: func(t tally) string { return counted(t.count, "table is", "tables are") + " being taken over" },
	safe: "Writers go on. New rows wait behind the unsent ones, in order.",
	fix:  "A forwarder finishes it. To see what it waits for, adopt the table again.",
}

func inAdopted(holds func(AdoptedTable) bool) func(*Status) []symptom {
	return func(s *Status) (all []symptom) {
		for _, t := range s.Adopted {
			found := symptom{count: 1, detail: "A trigger of " + t.Table + " is dropped or disabled: " + t.command()}
			if t.State == takingOver {
				found.since, found.detail = t.Since, fmt.Sprintf("Table %s has %s to go: %s", t.Table, counted(t.Backlog, "row", "rows"), t.command())
			}
			all = append(all, when(holds(t), found)...)
		}
		return all
	}
}

func (t AdoptedTable) command() string { return "tailrace adopt " + text.ShellWord(t.Table) }

func (d *doctor) checkAdopted(status Status) string {
	var fine []string
	for _, t := range status.Adopted {
		again := t.command()
		switch t.State {
		case tableDropped:
			d.warn("adopted table "+t.Table+" has been dropped", "remove what is left: "+again+" --undo")
		case triggersMissing:
			d.problem("a trigger of adopted table "+t.Table+" is dropped or disabled, so its new rows may not be sent", "restore it, and take those rows over: "+again)
		case takingOver:
			d.problem(fmt.Sprintf("the takeover of table %s is not finished, with about %d rows to go, and its new rows wait for that", t.Table, t.Backlog),
				"finish it, or see what it waits for: "+again)
		default:
			fine = append(fine, t.Table)
		}
		if status.Forwarder.Source == "debezium" {
			d.problem("the source debezium also sends the FAILED events of adopted table "+t.Table, "use the source polling or cdc")
		}
	}
	if len(fine) == 0 {
		return "no table is adopted"
	}
	return "new rows become events in " + strings.Join(fine, ", ")
}
