package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

func (c *cli) listCommand() *cobra.Command {
	var filter admin.Filter
	var page admin.Page
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List failed events and dead letters, grouped by error",
		Example: "  tailrace list --handler stock --since 2h\n  tailrace list --state parked",
		Args:    cobra.NoArgs,
	}
	filterFlags(cmd, &filter)
	pageFlags(cmd, &page)
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, _ []string) (admin.List, error) {
		return a.List(ctx, filter, page)
	}, func(out screen, list admin.List) { renderList(out, filter, list) })
}

func renderList(out screen, filter admin.Filter, list admin.List) {
	if list.Total == 0 {
		if filter.String() == "" {
			out.line("There is no failed event and no dead letter.")
		} else {
			out.line("Nothing matches %s.", filter)
		}
		return
	}
	renderGroups(out, list.Groups)
	out.gap()
	out.table("ID|STATE|HANDLER|KEY|LAST FAILED|ATTEMPTS|GROUP", rowsOf(list.Items, func(i admin.Item) []string {
		return []string{i.ID, string(i.State), i.Handler, text.Clip(i.Key, 40), when(i.At), number(i.Attempts), i.Group}
	}))
	out.gap()
	if list.Next != "" {
		out.line("This page has %s of %s. For the next, add: --after %s", number(len(list.Items)), number(list.Total), list.Next)
	}
	switch group := list.Groups[0]; group.State {
	case admin.StateHeld:
		out.line("See what one waits for: tailrace trace ID")
	case admin.StateParked:
		out.line("See one: tailrace show ID. Retry a group now: tailrace replay --state parked --group %s", group.ID)
	default:
		out.line("See one: tailrace show ID. Once its cause is mended: tailrace replay --group %s", group.ID)
	}
}

func renderGroups(out screen, groups []admin.Group) {
	out.table("GROUP|COUNT|STATE|TOPIC|HANDLER|ERROR", rowsOf(groups, func(g admin.Group) []string {
		return []string{g.ID, number(g.Count), string(g.State), g.Topic, g.Handler, brief(g.Error)}
	}))
}

// brief is as much of an error as belongs on a line with other things.
func brief(message string) string {
	first, _, _ := strings.Cut(message, "\n")
	return text.Clip(first, 200)
}

func (c *cli) showCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show a failed event or a dead letter, with its payload and errors",
		Long: "Show a failed event, or a dead, parked or held message, with its headers, payload and errors.\n" +
			"With --json the payload is whole, in base64.",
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
		{"Key", d.Key}, {"Attempts", number(d.Attempts)}}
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
	case len(d.Payload) > shown:
		block("Payload, the start of "+size+" (--json has all)", string(d.Payload[:shown]))
	default:
		block("Payload, "+size, string(d.Payload))
	}
	if len(d.Errors) == 0 && d.Error != "" {
		d.Errors = []admin.Failure{{At: d.At, Error: d.Error}}
	}
	for _, failure := range d.Errors {
		block("Error at "+when(failure.At), failure.Error)
	}

	which := text.ShellWord(d.ID)
	if oneOfSeveral && d.Handler != "" {
		which += " --handler " + text.ShellWord(d.Handler)
	}
	out.gap()
	switch d.State {
	case admin.StateHeld:
		out.line("See what it waits for: tailrace trace %s", text.ShellWord(d.ID))
	case admin.StateParked:
		out.line("It is retried by itself. To retry now: tailrace replay %s --state parked", which)
	default:
		out.line("Once the cause is mended:  tailrace replay %s", which)
		out.line("To give up on it:          tailrace discard %s --reason WHY", which)
	}
}
