package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

func (c *cli) scheduledCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "scheduled",
		Short: "List, send or cancel the events that wait for their time",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(c.listScheduledCommand(),
		c.changeScheduled(&cobra.Command{
			Use:     "send [NAME...]",
			Short:   "Send scheduled events now, in their order",
			Example: "  tailrace scheduled send remind/42",
		}, "Made due:", (*admin.Admin).SendScheduled),
		c.changeScheduled(&cobra.Command{
			Use:     "cancel [NAME...] --reason WHY",
			Short:   "Cancel scheduled events, for good",
			Example: "  tailrace scheduled cancel remind/42 --reason 'asked by the customer'\n  tailrace scheduled cancel --key 42 --dry-run",
		}, "Cancelled", (*admin.Admin).CancelScheduled))
	return cmd
}

// scheduledFlags returns what gives the filter of the flags and the arguments.
func scheduledFlags(cmd *cobra.Command) func(names []string) admin.ScheduledFilter {
	var filter admin.ScheduledFilter
	cmd.Long = cmd.Short + ". Choose them by name or id, by topic or by key."
	cmd.Flags().Var(term{&filter.Topic}, "topic", "only this topic")
	cmd.Flags().Var(term{&filter.Key}, "key", "only this aggregate id")
	return func(names []string) admin.ScheduledFilter {
		return admin.ScheduledFilter{Names: append([]string(nil), names...), Topic: filter.Topic, Key: filter.Key}
	}
}

func (c *cli) listScheduledCommand() *cobra.Command {
	var page admin.Page
	cmd := &cobra.Command{Use: "list [NAME...]", Short: "List scheduled events, the next one due first"}
	filter := scheduledFlags(cmd)
	forwardPageFlags(cmd, &page)
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, names []string) (admin.ScheduledList, error) {
		return a.Scheduled(ctx, filter(names), page)
	}, renderScheduled)
}

func renderScheduled(out screen, list admin.ScheduledList) {
	if len(list.Events) == 0 {
		out.line("No scheduled event matches.")
		return
	}
	out.table("DUE|NAME|TOPIC|KEY|TYPE", rowsOf(list.Events, func(e admin.ScheduledEvent) []string {
		return []string{when(e.DueAt), e.Name, e.Topic, text.Clip(e.Key, 40), e.Type}
	}))
	if list.Next != "" {
		out.gap()
		out.line("For later ones, add: --after %s", list.Next)
	}
}

// listAsScheduled serves "list --state scheduled".
func (c *cli) listAsScheduled(cmd *cobra.Command, f admin.Filter, page admin.Page) error {
	if f.Handler != "" || f.Error != "" || f.Group != "" || !f.Since.IsZero() || !f.Until.IsZero() {
		return usage{fmt.Errorf("a %s event has no handler and no error: choose by --topic or --key", admin.StateScheduled)}
	}
	return runOperation(c, cmd, nil, func(ctx context.Context, a *admin.Admin, _ []string) (admin.ScheduledList, error) {
		return a.Scheduled(ctx, admin.ScheduledFilter{Topic: f.Topic, Key: f.Key}, page)
	}, renderScheduled)
}

func (c *cli) changeScheduled(cmd *cobra.Command, past string,
	method func(*admin.Admin, context.Context, admin.ScheduledFilter, admin.Change) (admin.Result, error),
) *cobra.Command {
	filter := scheduledFlags(cmd)
	return c.change(cmd, past, func(ctx context.Context, a *admin.Admin, names []string, change admin.Change) (admin.Result, error) {
		return method(a, ctx, filter(names), change)
	})
}

func describeScheduled(s admin.ScheduledStatus) string {
	count := counted(s.Events, "event")
	switch {
	case s.Events == 0:
		return "none"
	case s.Estimated:
		count = "about " + count
	}
	return count + "; the next is due at " + when(s.NextDueAt)
}
