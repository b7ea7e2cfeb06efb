package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
)

func (c *cli) mapCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "map",
		Short: "Show who publishes and who handles each topic",
		Long: "Show the services that publish to each topic, and the handlers that read it, in this database and those of\n" +
			"TAILRACE_ADMIN_PEERS. Publishers are known from each database's latest 100,000 events.",
		Args: cobra.NoArgs,
	}
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, _ []string) (admin.ServiceMap, error) { return a.Map(ctx) }, renderMap)
}

func renderMap(out screen, m admin.ServiceMap) {
	if len(m.Topics) == 0 {
		out.line("No events or handlers were found.")
	}
	for i, t := range m.Topics {
		if i > 0 {
			out.gap()
		}
		out.line("%s", t.Topic)
		for _, p := range t.Publishers {
			out.line("  from %s: %s", p.Service, cmp.Or(strings.Join(p.Types, ", "), "no type"))
		}
		for _, h := range t.Handlers {
			out.line("  to   %s in %s: %s", h.Handler, h.Service, cmp.Or(strings.Join(h.Types, ", "), "every type"))
		}
	}
	renderSilentPeers(out, m.Peers)
}
