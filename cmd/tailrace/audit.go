package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

func (c *cli) auditCommand() *cobra.Command {
	var page admin.Page
	cmd := &cobra.Command{
		Use:   "audit [WORD...]",
		Short: "List who changed what, when and why",
		Long: "List who changed what, when and why, the latest first. With words, list the entries that have them all:\n" +
			"as an id that was changed, or in the handler, topic, error, actor or reason.",
		Example: "  tailrace audit discard stock\n  tailrace audit entry 12",
		Args:    cobra.ArbitraryArgs,
	}
	pageFlags(cmd, &page)
	cmd.AddCommand(c.auditEntryCommand())
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, words []string) (admin.AuditLog, error) {
		return a.SearchAudit(ctx, strings.Join(words, " "), page)
	}, func(out screen, log admin.AuditLog) {
		if len(log.Entries) == 0 {
			if cmd.Flags().NArg() > 0 {
				out.line("No entry has all of these words.")
			} else {
				out.line("The audit log has no entries.")
			}
			return
		}
		out.table("ENTRY|AT|ACTOR|DATABASE USER|ACTION|CHANGED|TARGET|REASON", rowsOf(log.Entries, func(e admin.AuditEntry) []string {
			return []string{fmt.Sprint(e.ID), when(e.At), e.Actor, e.DatabaseUser, e.Action, number(e.Changed), text.Clip(targetOf(e), 80), e.Reason}
		}))
		out.gap()
		out.line("See one with its ids: tailrace audit entry NUMBER")
		if log.Next != "" {
			out.line("For older entries, add: --after %s", log.Next)
		}
		if log.Previous != "" {
			out.line("For newer entries, use: --before %s", log.Previous)
		}
	})
}

// targetOf says what was changed in words, if one group says it all.
func targetOf(e admin.AuditEntry) string {
	if len(e.Groups) != 1 || e.Groups[0].Summary == "" {
		return e.Target
	}
	g := e.Groups[0]
	return strings.TrimPrefix(g.Handler+" on ", " on ") + g.Topic + ": " + g.Summary
}

func (c *cli) auditEntryCommand() *cobra.Command {
	var page admin.Page
	cmd := &cobra.Command{Use: "entry NUMBER", Short: "Show one change, with its ids and what has come of it", Args: oneID}
	pageFlags(cmd, &page)
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, args []string) (admin.Outcome, error) {
		return a.Outcome(ctx, args[0], page)
	}, renderOutcome)
}

func renderOutcome(out screen, o admin.Outcome) {
	e := o.Entry
	out.line("%s: %s of %s changed.", e.Action, number(o.Result.Changed), number(o.Result.Matched))
	if o.Finished {
		renderLeft(out, o.Result)
	} else {
		out.line("It is still being made, or was interrupted.")
	}
	renderWarnings(out, o.Result)
	if e.ID == 0 {
		return
	}
	rows := [][]string{{"At", when(e.At)}, {"By", e.Actor + " as " + e.DatabaseUser}, {"Reason", cmp.Or(e.Reason, "-")}, {"Asked for", e.Target}}
	for _, now := range o.Now {
		rows = append(rows, []string{"Now", number(now.Count) + " " + string(now.State)})
	}
	out.gap()
	out.table("", rows)
	if len(e.Groups) > 0 {
		out.gap()
		renderGroups(out, e.Groups, 0)
	}
	if len(e.IDs) > 0 {
		out.gap()
		out.table("ID", rowsOf(e.IDs, func(id string) []string { return []string{id} }))
	}
	if o.Next != "" {
		out.line("For more ids, add: --after %s", o.Next)
	}
}
