package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
)

const adoptHelp = `Have Tailrace send the rows of an outbox table that you already have. Its writers need no change,
and its old relay can go on running: it will find nothing to send.

It knows the usual tables of Spring, Prisma, Debezium and Watermill by their columns. For any other,
give SQL over the table's columns. It shows a row as the record that it will become, and then asks.
Connect as the owner of the table and of Tailrace's schema.`

func (c *cli) adoptCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "adopt TABLE",
		Short: "Take over an existing outbox table, while its writers go on",
		Long:  adoptHelp,
		Example: "  tailrace adopt outbox --topic orders\n  tailrace adopt outbox --undo\n" +
			"  tailrace adopt mail --topic mail --key recipient --payload body --unsent 'NOT sent' --mark 'sent = true'",
		Args: cobra.ExactArgs(1),
	}
	var how admin.AdoptOptions
	flags := cmd.Flags()
	for _, f := range mappingFlags(&how.Mapping) {
		flags.Var(term{f.value}, f.name, f.usage)
	}
	slots := flags.StringSlice("slot", nil, `Debezium's replication slot, or "none" (default: each of the database's)`)
	undo := flags.Bool("undo", false, "give the table back to its old relay, with the events that are still unsent")
	printSQL := flags.Bool("print", false, "print the SQL for your own migration tool, and change nothing")
	change := auditFlags(cmd)
	flags.BoolVar(&change.DryRun, "dry-run", false, "show what would be changed, and change nothing")
	yes := flags.BoolP("yes", "y", false, "do not ask for confirmation")

	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, args []string) (admin.Adoption, error) {
		notes := screen{cmd.ErrOrStderr()}
		how.Change = *change
		how.DryRun = how.DryRun || *printSQL
		how.Progress, how.Waiting = progressOn(cmd.ErrOrStderr()), waitingOn(notes)
		how.Review = func(preview admin.Adoption) bool {
			if !c.json || !*yes {
				renderAdoption(notes, preview)
			}
			return *yes || confirm(cmd, adoptionQuestion(preview))
		}
		if flags.Changed("slot") {
			how.Mapping.Slots = slices.DeleteFunc(*slots, func(slot string) bool { return slot == "none" })
		}
		switch {
		case *undo && *printSQL:
			return admin.Adoption{}, usage{errors.New("an undo takes several steps, so it has no SQL to print: leave --print out")}
		case *undo:
			return a.Unadopt(ctx, args[0], how)
		}
		return a.Adopt(ctx, args[0], how)
	}, func(out screen, r admin.Adoption) {
		switch {
		case *printSQL:
			renderAdoption(screen{cmd.ErrOrStderr()}, r)
			fmt.Fprint(out.w, r.SQL)
		case r.Undo && !r.WasAdopted:
			out.line("Table %s is not adopted, so nothing was changed.", r.Table)
		case r.DryRun:
			renderAdoption(out, r)
			out.line("Without --dry-run: %s", adoptionQuestion(r))
		case r.Undo:
			out.line("Table %s is its old relay's again, which has %s to send.", r.Table, counted(r.Unsent, "row"))
		default:
			out.line("Table %s is adopted, with %s taken over. A forwarder sends its events. See: tailrace status", r.Table, counted(r.Unsent, "unsent row"))
		}
	})
}

type mappingFlag struct {
	name  string
	value *string
	usage string
}

func mappingFlags(m *admin.Mapping) []mappingFlag {
	return []mappingFlag{
		{"topic", &m.Topic, "the topic of all rows"},
		{"topic-sql", &m.TopicSQL, "SQL for a row's topic"},
		{"key", &m.Key, "SQL for its key, or NULL"},
		{"aggregate-type", &m.AggregateType, "SQL for its aggregate's type"},
		{"type", &m.Type, "SQL for its event type"},
		{"id", &m.ID, "SQL for its id"},
		{"payload", &m.Payload, "SQL for its payload: json, text or bytea"},
		{"headers", &m.Headers, "SQL for a JSON object of headers, in place of id and eventType"},
		{"time", &m.Time, "SQL for when it was written"},
		{"time-zone", &m.TimeZone, "the zone of a time that has none, such as Europe/Berlin"},
		{"order", &m.Order, "the ORDER BY list for the unsent rows"},
		{"unsent", &m.Unsent, "SQL that is true of a row that the old relay has yet to send"},
		{"mark", &m.Mark, `the SET list that marks a row as sent, or "delete"`},
		{"unmark", &m.Unmark, "the SET list that makes it unsent again, for --undo (default: the columns' defaults)"},
		{"offsets", &m.Offsets, "Watermill's offsets table, with its schema"},
		{"group", &m.Group, `the consumer group of Watermill's forwarder, or '""'`},
	}
}

func adoptionQuestion(r admin.Adoption) string {
	if r.Undo {
		return fmt.Sprintf("This will remove Tailrace's triggers from %s. Its old relay must run, to send its rows.", r.Table)
	}
	return fmt.Sprintf("This will add triggers to %s, and take over %s.", r.Table, counted(r.Unsent, "unsent row"))
}

func renderAdoption(out screen, r admin.Adoption) {
	rows := [][]string{{"Table", r.Table}, {"Layout", r.Layout}, {"Unsent", number(r.Unsent)}}
	for _, f := range mappingFlags(&r.Mapping) {
		if *f.value != "" {
			rows = append(rows, []string{"  --" + f.name, *f.value})
		}
	}
	out.table("", rows)
	if s := r.Sample; s != nil {
		out.gap()
		out.line("One row, as the record that it will become:")
		rows = [][]string{{"  topic", s.Topic}, {"  key", s.Key}}
		for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
			rows = append(rows, []string{"  header " + name, s.Headers[name]})
		}
		out.table("", append(rows, []string{"  value", s.Payload}))
		if s.Error != "" {
			cause, _, _ := strings.Cut(s.Error, ";")
			r.Warnings = append(r.Warnings, "this row would be FAILED: "+cause)
		}
	}
	out.gap()
	renderWarnings(out, admin.Result{Warnings: r.Warnings})
}

// waitingOn says what the work waits for, at most every five seconds.
func waitingOn(out screen) func(reason string) {
	var last time.Time
	return func(reason string) {
		if time.Since(last) >= 5*time.Second {
			last = time.Now()
			out.line("Waiting for %s.", reason)
		}
	}
}
