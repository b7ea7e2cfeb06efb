package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

func (c *cli) showCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show a failed event or a dead letter, with its payload and errors",
		Long: "Show a failed or scheduled event, or a dead, parked or held message, with its headers, payload and errors.\n" +
			"With --json the payload is whole, in base64, and no repeated error is left out.",
		Args: oneID,
	}
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, args []string) (admin.Details, error) {
		return a.Show(ctx, args[0])
	}, func(out screen, details admin.Details) {
		for i, d := range details.Items {
			if i > 0 {
				out.gap()
			}
			renderDetail(out, d, len(details.Items) > 1)
		}
	})
}

func renderDetail(out screen, d admin.Detail, oneOfSeveral bool) {
	rows := [][]string{{"ID", d.ID}, {"State", string(d.State)}, {"Handler", d.Handler}, {"Topic", d.Topic}, {"Type", d.Type},
		{"Key", d.Key}, {"Attempts", number(d.Attempts)}, {"Next attempt", d.NextAttempt()}, {"Waits behind", d.HeldBehind}}
	if d.State == admin.StateScheduled {
		rows = append(rows[:6], []string{"Name", d.Name}, []string{"Due", d.NextAttempt()})
	}
	if d.HoldsBack > 0 {
		rows = append(rows, []string{"Holds back", number(d.HoldsBack) + " of its key"})
	}
	if d.Partition != nil && d.Offset != nil {
		rows = append(rows, []string{"Place", fmt.Sprintf("partition %d, offset %d", *d.Partition, *d.Offset)})
	}
	for _, name := range slices.Sorted(maps.Keys(d.Headers)) {
		rows = append(rows, []string{"Header", name + ": " + d.Headers[name]})
	}
	out.table("", slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" }))

	block := func(title, body string) {
		out.gap()
		out.line("%s", title)
		for line := range strings.Lines(body) {
			out.line("  %s", strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "    "))
		}
	}
	const shown = 4096
	switch size := counted(len(d.Payload), "byte"); {
	case d.Payload == nil:
		block("No payload", "")
	case d.Decoded != nil:
		block("Payload, "+size+", decoded as "+d.Schema, text.Clip(string(d.DecodedText()), shown))
	case len(d.Payload) > shown:
		block("Payload, the start of "+size+" (--json has all)", string(d.Payload[:shown]))
	default:
		block("Payload, "+size, string(d.Payload))
	}
	if d.DecodeError != "" {
		block("Not decoded", d.DecodeError)
	}
	if len(d.Errors) == 0 && d.Error != "" {
		d.Errors = []admin.Failure{{At: d.At, Error: d.Error}}
	}
	for _, run := range runsOf(d.Errors) {
		block("Error at "+when(run.At)+run.times(), run.Error)
	}

	which := text.ShellWord(d.ID)
	if oneOfSeveral && d.Handler != "" {
		which += " --handler " + text.ShellWord(d.Handler)
	}
	out.gap()
	switch d.State {
	case admin.StateScheduled:
		out.line("To send it now:  tailrace scheduled send %s", text.ShellWord(d.ID))
		out.line("To cancel it:    tailrace scheduled cancel %s --reason WHY", text.ShellWord(d.ID))
	case admin.StateHeld:
		out.line("See what it waits for: tailrace show %s", text.ShellWord(cmp.Or(d.HeldBehind, d.ID)))
	case admin.StateParked:
		out.line("It is retried by itself. To retry now: tailrace replay %s --state parked", which)
	default:
		out.line("Once the cause is fixed:   tailrace replay %s", which)
		out.line("To give up on it:          tailrace discard %s --reason WHY", which)
	}
}

// errorRun is the latest of some errors in a row that begin alike. Two stacks of one
// panic differ in their addresses.
type errorRun struct {
	admin.Failure
	count int
}

func runsOf(failures []admin.Failure) (runs []errorRun) {
	for i, failure := range failures {
		if i == 0 || brief(failure.Error) != brief(failures[i-1].Error) {
			runs = append(runs, errorRun{})
		}
		last := &runs[len(runs)-1]
		last.Failure, last.count = failure, last.count+1
	}
	return runs
}

func (r errorRun) times() string {
	if r.count == 1 {
		return ""
	}
	return fmt.Sprintf(", the latest of %d alike", r.count)
}
