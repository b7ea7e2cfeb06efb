package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
)

func (c *cli) seekCommand() *cobra.Command {
	var to admin.Destination
	cmd := &cobra.Command{
		Use:   "seek HANDLER (--start | --end | --time TIME | --offset N) --reason WHY",
		Short: "Move a handler to another place in its topics",
		Long: "Move a handler's positions, which are stored in the database. Running instances follow at once.\n" +
			"Going back, it still passes over what its inbox knows: see \"tailrace rebuild\". It needs Kafka.",
		Example: "  tailrace seek mailer --end --reason 'the backlog is test data'\n  tailrace seek stock --topic orders --partition 3 --offset 1200 --dry-run",
		Args:    cobra.ExactArgs(1),
	}
	flags := cmd.Flags()
	flags.BoolVar(&to.Start, "start", false, "to the oldest record")
	flags.BoolVar(&to.End, "end", false, "past the newest record")
	flags.Var(moment{&to.Time}, "time", "to the first record from this time on: 2h, 7d, 2026-01-31 (UTC) or RFC 3339")
	offset := flags.Int64("offset", 0, "to this offset of one partition")
	flags.Var(term{&to.Topic}, "topic", "only this topic")
	partition := flags.Int32("partition", 0, "only this partition")
	return c.moveCommand(cmd, func(ctx context.Context, a *admin.Admin, handler string, change admin.Change) (admin.Result, error) {
		if flags.Changed("offset") {
			to.Offset = offset
		}
		if flags.Changed("partition") {
			to.Partition = partition
		}
		return a.Seek(ctx, handler, to, change)
	})
}

func (c *cli) rebuildCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rebuild HANDLER --truncate TABLE --reason WHY",
		Short: "Have a handler apply its messages again, without publishing again",
		Long: "Empty a read model, and have its handler apply its messages again from its start. What it had applied\n" +
			"before publishes no events and makes no outside calls. Instances can go on running. It needs Kafka.",
		Example: "  tailrace rebuild totals --truncate order_totals --reason 'rounding was wrong before 1.4.2'",
		Args:    cobra.ExactArgs(1),
	}
	tables := cmd.Flags().StringArray("truncate", nil, "a table to empty in the same transaction; give it once for each")
	return c.moveCommand(cmd, func(ctx context.Context, a *admin.Admin, handler string, change admin.Change) (admin.Result, error) {
		return a.Rebuild(ctx, handler, *tables, change)
	})
}

func (c *cli) moveCommand(cmd *cobra.Command, move func(context.Context, *admin.Admin, string, admin.Change) (admin.Result, error)) *cobra.Command {
	change := changeFlags(cmd, func(preview admin.Result) string {
		renderMoves(screen{cmd.ErrOrStderr()}, preview)
		return fmt.Sprintf("This will move handler %q in %s.", cmd.Flags().Arg(0), counted(preview.Matched, "partition"))
	})
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, args []string) (admin.Result, error) {
		return move(ctx, a, args[0], *change)
	}, func(out screen, r admin.Result) {
		if renderMoves(out, r); r.DryRun {
			out.line("Without --dry-run, this would move the handler in %s.", counted(r.Matched, "partition"))
			return
		}
		out.line("Moved the handler in %s. See its lag: tailrace status", counted(r.Changed, "partition"))
	})
}

func renderMoves(out screen, r admin.Result) {
	out.table("TOPIC|PARTITION|FROM|TO", rowsOf(r.Moves, func(m admin.Move) []string {
		return []string{m.Topic, strconv.Itoa(int(m.Partition)), strconv.FormatInt(m.From, 10), strconv.FormatInt(m.To, 10)}
	}))
	out.gap()
	renderWarnings(out, r)
}

func (c *cli) acceptGapsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "accept-gaps HANDLER --reason WHY",
		Short: "Accept that Kafka lost records before a handler read them",
		Long: "Take a handler's gaps out of the status and the metrics, once what was lost has been resent or given up.\n" +
			"The handler has already gone on past them.",
		Example: "  tailrace accept-gaps stock --reason 'resent from history'",
		Args:    cobra.ExactArgs(1),
	}
	change := changeFlags(cmd, func(preview admin.Result) string {
		renderWarnings(screen{cmd.ErrOrStderr()}, preview)
		return fmt.Sprintf("This will accept %s.", counted(preview.Matched, "gap"))
	})
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, args []string) (admin.Result, error) {
		return a.AcceptGaps(ctx, args[0], *change)
	}, func(out screen, r admin.Result) {
		switch renderWarnings(out, r); {
		case r.Matched == 0:
			out.line("The handler has come to no gap, so nothing was changed.")
		case r.DryRun:
			out.line("Without --dry-run, this would accept %s.", counted(r.Matched, "gap"))
		default:
			out.line("Accepted %s. See: tailrace status", counted(r.Changed, "gap"))
		}
	})
}
