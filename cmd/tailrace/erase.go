package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
)

func (c *cli) eraseCommand() *cobra.Command {
	var aggregate admin.Aggregate
	cmd := &cobra.Command{
		Use:   "erase AGGREGATE-ID",
		Short: "Remove one aggregate's payloads from this database",
		Long: "Remove the payloads and headers of one aggregate's events in history, and of its discarded messages.\n" +
			"It cannot be undone. It says what it could not reach: unsent events, parked messages, dead letters,\n" +
			"archives and the broker.",
		Example: "  tailrace erase 42 --aggregate-type customer --reason 'privacy request 1093'",
		Args:    oneID,
	}
	cmd.Flags().Var(term{&aggregate.Type}, "aggregate-type", "spare what names another aggregate type")
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask for confirmation")
	change := auditFlags(cmd)
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, args []string) (admin.Erasure, error) {
		aggregate.ID = args[0]
		change.Progress = progressOn(cmd.ErrOrStderr())
		change.Confirm = func(preview admin.Result) bool {
			return *yes || confirm(cmd, fmt.Sprintf("This will erase %s with %s, for good.", matched(preview), aggregate))
		}
		erasure, err := a.Erase(ctx, aggregate, *change)
		if errors.Is(err, admin.ErrDeclined) {
			err = fmt.Errorf("%w: answer y, or add --yes", err)
		}
		return erasure, err
	}, renderErasure)
}

// auditFlags returns the change that cmd's flags will fill in.
func auditFlags(cmd *cobra.Command) *admin.Change {
	change := &admin.Change{}
	cmd.Flags().StringVar(&change.Reason, "reason", "", "why, for the audit log")
	cmd.Flags().StringVar(&change.Actor, "actor", operator(), "who, for the audit log")
	cmd.Flags().BoolVar(&change.DryRun, "dry-run", false, "show what would be changed, and change nothing")
	return change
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
