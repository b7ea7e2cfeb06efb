package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
)

func (c *cli) eraseCommand() *cobra.Command {
	var aggregate admin.Aggregate
	cmd := &cobra.Command{
		Use:   "erase AGGREGATE-ID --reason WHY",
		Short: "Remove one aggregate's payloads from this database",
		Long: "Remove the payloads and headers of one aggregate's events in history, and of its discarded messages.\n" +
			"It cannot be undone. It says what it could not reach: unsent events, parked messages, dead letters,\n" +
			"archives and the broker.",
		Example: "  tailrace erase 42 --aggregate-type customer --reason 'privacy request 1093'",
		Args:    oneID,
	}
	cmd.Flags().Var(term{&aggregate.Type}, "aggregate-type", "spare what names another aggregate type")
	change := changeFlags(cmd, func(preview admin.Result) string {
		return fmt.Sprintf("This will erase %s with %s, for good.", matched(preview), aggregate)
	})
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, args []string) (admin.Erasure, error) {
		aggregate.ID, change.Progress = args[0], progressOn(cmd.ErrOrStderr())
		return a.Erase(ctx, aggregate, *change)
	}, renderErasure)
}

func renderErasure(out screen, e admin.Erasure) {
	switch {
	case e.Matched == 0 && e.Changed == 0:
		out.line("There is nothing to erase in history or among the discarded messages.")
	case e.DryRun:
		out.line("Without --dry-run, this would erase %s.", matched(e.Result))
	case e.Changed != e.Matched:
		out.line("Erased %s events and messages; there were %s at the start.", number(e.Changed), number(e.Matched))
	default:
		out.line("Erased %s.", matched(e.Result))
	}
	out.gap()
	out.line("Out of reach:")
	for _, warning := range e.Warnings {
		out.line("  - %s", warning)
	}
}
