package main

import (
	"context"
	"errors"
	"strings"
	"time"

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
		Example: "  tailrace list --handler stock --since 2h\n  tailrace list --state parked\n  tailrace list --state scheduled",
		Args:    cobra.NoArgs,
	}
	filterFlags(cmd, &filter)
	pageFlags(cmd, &page)
	var parked admin.List // a newcomer's first failure is parked for hours before it is listed
	operation(c, cmd, func(ctx context.Context, a *admin.Admin, _ []string) (admin.List, error) {
		list, err := a.List(ctx, filter, page)
		if retried := filter; err == nil && filter.State == "" && !c.json {
			retried.State = admin.StateParked
			if parked, err = a.List(ctx, retried, admin.Page{Limit: 1}); errors.Is(err, admin.ErrNotFound) {
				err = nil
			}
		}
		return list, err
	}, func(out screen, list admin.List) {
		switch {
		case list.Total > 0:
			renderList(out, list, narrowing(filter))
		case filter.String() == "":
			out.line("There is no failed event and no dead letter in schema %s.", c.cfg.Schema)
		default:
			out.line("Nothing in schema %s matches %s.", c.cfg.Schema, filter)
		}
		if parked.Total > 0 {
			out.line("Not listed: %s parked for another attempt. Add: --state parked", counted(parked.Total, "message"))
		}
	})
	listStuck := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if strings.EqualFold(strings.TrimSpace(string(filter.State)), string(admin.StateScheduled)) {
			return c.listAsScheduled(cmd, filter, page)
		}
		return listStuck(cmd, args)
	}
	return cmd
}

// narrowing repeats the flags that choose a part of a group, so that a suggested
// command takes no more than was listed.
func narrowing(f admin.Filter) (flags string) {
	stamp := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.UTC().Format(time.RFC3339Nano)
	}
	for _, flag := range [][2]string{{"key", f.Key}, {"error", f.Error}, {"since", stamp(f.Since)}, {"until", stamp(f.Until)}} {
		if flag[1] != "" {
			flags += " --" + flag[0] + " " + text.ShellWord(flag[1])
		}
	}
	return flags
}

func renderList(out screen, list admin.List, narrowing string) {
	renderGroups(out, list.Groups, list.TotalGroups)
	out.gap()
	out.table("ID|STATE|HANDLER|KEY|LAST FAILED|ATTEMPTS|GROUP", rowsOf(list.Items, func(i admin.Item) []string {
		return []string{i.ID, string(i.State), i.Handler, text.Clip(i.Key, 40), when(i.At), number(i.Attempts), i.Group}
	}))
	out.gap()
	if list.Next != "" {
		out.line("This page has %s of %s. For the next, add: --after %s", number(len(list.Items)), number(list.Total), list.Next)
	}
	if list.Previous != "" {
		out.line("For the page before, use: --before %s", list.Previous)
	}
	switch group := list.Groups[0]; group.State {
	case admin.StateHeld:
		out.line("See what one waits for: tailrace show ID")
	case admin.StateParked:
		out.line("See one: tailrace show ID. Retry a group now: tailrace replay --state parked --group %s%s", group.ID, narrowing)
	default:
		out.line("See one: tailrace show ID. Once its cause is fixed: tailrace replay --group %s%s", group.ID, narrowing)
	}
}

func renderGroups(out screen, groups []admin.Group, total int) {
	out.table("GROUP|COUNT|STATE|TOPIC|HANDLER|ERROR", rowsOf(groups, func(g admin.Group) []string {
		return []string{g.ID, number(g.Count), string(g.State), g.Topic, g.Handler, g.Summary}
	}))
	if total > len(groups) {
		out.line("These are the %s largest of %s groups.", number(len(groups)), number(total))
	}
}

// brief is as much of an error as belongs on a line with other things.
func brief(message string) string {
	first, _, _ := strings.Cut(message, "\n")
	return text.Clip(first, 200)
}
