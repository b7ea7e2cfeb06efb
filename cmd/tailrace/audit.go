package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

func (c *cli) auditCommand() *cobra.Command {
	var page admin.Page
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "List who changed what, when and why",
		Long:  "List who changed what, when and why, the latest first. A large change has an entry for each transaction.",
		Args:  cobra.NoArgs,
	}
	pageFlags(cmd, &page)
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, _ []string) (admin.AuditLog, error) {
		return a.Audit(ctx, page)
	}, func(out screen, log admin.AuditLog) {
		if len(log.Entries) == 0 {
			out.line("The audit log has no entries.")
			return
		}
		out.table("AT|ACTOR|DATABASE USER|ACTION|CHANGED|TARGET|REASON", rowsOf(log.Entries, func(e admin.AuditEntry) []string {
			return []string{when(e.At), e.Actor, e.DatabaseUser, e.Action, number(e.Changed), text.Clip(e.Target, 80), e.Reason}
		}))
		if log.Next != "" {
			out.gap()
			out.line("For older entries, add: --after %s", log.Next)
		}
	})
}
