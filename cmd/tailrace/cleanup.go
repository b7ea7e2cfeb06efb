package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

func (c *cli) cleanupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Archive and drop expired history, and expire the inbox",
		Long: "Drop what is past its retention, and exit. A running service does this by itself; use it from cron where\n" +
			"none runs for long. It goes by the retention that the database has stored. A retention that you give is\n" +
			"stored in its place; it asks first if another process has asked for a longer one in the last day.",
		Example: "  tailrace cleanup\n  tailrace cleanup --history-retention 30d --archive-dir /var/lib/tailrace/archive",
		Args:    cobra.NoArgs,
	}
	stopArchiving := cmd.Flags().Bool("stop-archiving", false, "from now on, drop history without archiving it")
	change := changeFlags(cmd, func(preview admin.Result) string {
		return strings.Join(preview.Warnings, ".\n") + ".\nThis will overrule that, and drop what has then expired."
	})
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, _ []string) (admin.Cleanup, error) {
		if *stopArchiving {
			if err := a.StopArchiving(ctx, *change); err != nil {
				return admin.Cleanup{}, err
			}
		}
		return a.Cleanup(ctx, *change)
	}, renderCleanup)
}

func renderCleanup(out screen, done admin.Cleanup) {
	left := strings.Join(done.DaysLeft, ", ")
	retention := []string{"Retention", fmt.Sprintf("history %s, inbox %s",
		text.FormatDuration(done.HistoryRetention.Duration()), text.FormatDuration(done.InboxRetention.Duration()))}
	if done.DryRun {
		out.table("", [][]string{retention, {"Expired days of history", left}})
		out.line("Nothing was changed.")
		return
	}
	out.table("", [][]string{
		retention,
		{"Days of history made", number(done.DaysMade)},
		{"Days archived", strings.Join(done.DaysArchived, ", ")},
		{"Days dropped", strings.Join(done.DaysDropped, ", ")},
		{"Inbox rows expired", number(done.InboxRows)},
		{"Ended sagas expired", number(done.Sagas)},
	})
	if done.Busy {
		out.line("Another process is cleaning up, so the rest is left to it.")
	} else if left != "" {
		out.line("Another transaction is using history, so these days stay until a later run: %s.", left)
	}
}
