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
		Long: "Remove the payloads, headers and errors of one aggregate's events in history and of its resolved messages,\n" +
			"the keys of those messages, and the state of its ended sagas. It cannot be undone. It says what it could\n" +
			"not reach: unsent events, parked messages, dead letters, open sagas, archives and the broker.",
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
		out.line("There is nothing to erase in history, resolved messages or ended sagas.")
	case e.DryRun:
		out.line("Without --dry-run, this would erase %s.", matched(e.Result))
	case e.Changed != e.Matched:
		out.line("Erased %s rows; there were %s at the start.", number(e.Changed), number(e.Matched))
	default:
		out.line("Erased %s.", matched(e.Result))
	}
	out.gap()
	out.line("Out of reach:")
	for _, warning := range e.Warnings {
		out.line("  - %s", warning)
	}
}
