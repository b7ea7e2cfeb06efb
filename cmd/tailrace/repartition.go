package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
)

func (c *cli) repartitionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "repartition TOPIC --reason WHY",
		Short: "Use a topic's new partitions without waiting for its consumers",
		Long: "When a topic gains partitions, the forwarder keeps each key where it was until the topic's consumer\n" +
			"groups have caught up. This ends that wait. A consumer other than Tailrace that is behind may then read a key out of order.",
		Example: "  tailrace repartition orders --reason 'the analytics group is gone for good'",
		Args:    cobra.ExactArgs(1),
	}
	change := changeFlags(cmd, func(preview admin.Result) string {
		renderWarnings(screen{cmd.ErrOrStderr()}, preview)
		return fmt.Sprintf("This will spread the keys of topic %q over all of its partitions.", cmd.Flags().Arg(0))
	})
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, args []string) (admin.Result, error) {
		return a.Repartition(ctx, args[0], *change)
	}, func(out screen, r admin.Result) {
		if r.DryRun {
			renderWarnings(out, r)
			out.line("Without --dry-run, this would end the wait.")
			return
		}
		out.line("The forwarder will stop waiting. See: tailrace status")
	})
}
