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
			"none runs for long. Give it the services' --history-retention, --inbox-retention and --archive-dir.\n" +
			"It asks before it goes by a default retention, which may be shorter than theirs.",
		Example: "  tailrace cleanup --history-retention 30d --inbox-retention 14d --archive-dir /var/lib/tailrace/archive",
		Args:    cobra.NoArgs,
	}
	stopArchiving := cmd.Flags().Bool("stop-archiving", false, "from now on, drop history without archiving it")
	change := changeFlags(cmd, func(admin.Result) string {
		if c.given.Retention.History != 0 && c.given.Retention.Inbox != 0 {
			return ""
		}
		return fmt.Sprintf("TAILRACE_HISTORY_RETENTION and TAILRACE_INBOX_RETENTION are not both set. This will drop history after %s "+
			"and the inbox's memory after %s, even if the services keep more.",
			text.FormatDuration(c.cfg.Retention.History), text.FormatDuration(c.cfg.Retention.Inbox))
	})
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, _ []string) (admin.Cleanup, error) {
		if !change.DryRun && !change.Confirm(admin.Result{}) {
			return admin.Cleanup{}, admin.ErrDeclined
		}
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
	if done.DryRun {
		out.table("", [][]string{{"Expired days of history", left}})
		out.line("Nothing was changed.")
		return
	}
	out.table("", [][]string{
		{"Days of history made", number(done.DaysMade)},
		{"Days archived", strings.Join(done.DaysArchived, ", ")},
		{"Days dropped", strings.Join(done.DaysDropped, ", ")},
		{"Inbox rows expired", number(done.InboxRows)},
	})
	if done.Busy {
		out.line("Another process is cleaning up, so the rest is left to it.")
	} else if left != "" {
		out.line("Another transaction is using history, so these days stay until a later run: %s.", left)
	}
}
