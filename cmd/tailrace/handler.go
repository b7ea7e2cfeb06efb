package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

func (c *cli) handlerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "handler HANDLER",
		Short:   "Show a handler's problems, lag, rate, routes, instances and skipped types",
		Example: "  tailrace handler payment",
		Args:    oneHandler,
	}
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, args []string) (admin.HandlerReport, error) {
		return a.Handler(ctx, args[0])
	}, renderHandler)
}

func renderHandler(out screen, h admin.HandlerReport) {
	renderProblems(out, h.Problems, h.At)
	lag, rate := describeLag(h.HandlerStatus), fmt.Sprintf("%.1f/s applied, %.1f/s failed attempts", h.Rate, h.ErrorRate)
	if h.OldestUnreadAge > 0 {
		lag += ", the oldest for " + h.OldestUnreadAge.String()
	}
	if h.RateLimit > 0 {
		rate += fmt.Sprintf(", of at most %.4g/s", h.RateLimit)
	}
	control := "tailrace pause " + text.ShellWord(h.Handler) + " --reason WHY"
	if h.Block(admin.BlockPause) != nil || h.Block(admin.BlockErrorPause) != nil {
		control = "tailrace resume " + text.ShellWord(h.Handler)
	}
	out.table("", [][]string{
		{"Handler", h.Handler},
		{"Consumer group", h.ConsumerGroup},
		{"Lag", lag},
		{"Rate", rate},
		{"Inbox", fmt.Sprintf("%s parked, %s held, %s dead", number(h.Parked), number(h.Held), number(h.Dead))},
		{"Control", control},
	})
	out.section("TOPIC|TYPE|MOVED FROM", rowsOf(h.Routes, func(r admin.HandlerRoute) []string {
		return []string{r.Topic, cmp.Or(r.Type, "(every type)"), r.From}
	}))
	out.section("INSTANCE|RUNNING FOR|PARTITIONS|READ AHEAD|APPLIED|FAILED", rowsOf(h.Instances, func(i admin.Instance) []string {
		return []string{i.Name, text.Roughly(h.At.Sub(i.StartedAt)), number(i.Partitions), number(i.Unfinished),
			fmt.Sprintf("%.1f/s", i.Rate), fmt.Sprintf("%.1f/s", i.ErrorRate)}
	}))
	renderSkipped(out, h.Skipped, h.At)
}
