package main

import (
	"cmp"
	"database/sql"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/admin/dashboard"
	"github.com/tailrace-go/tailrace/admin/metrics"
	"github.com/tailrace-go/tailrace/internal/store"
)

func (c *cli) dashboardCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "dashboard",
		Short: "Serve the dashboard, the API and the metrics, until SIGTERM",
		Long: "Serve the dashboard, the API and the metrics, until SIGTERM. It sends and handles nothing, and starts\n" +
			"while the database is down. It listens on --admin-addr, by default 127.0.0.1:9090.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c.cfg.Admin.Addr = cmp.Or(c.cfg.Admin.Addr, "127.0.0.1:9090")
			return c.withDatabase(func(db *sql.DB) error {
				s := store.New(db, c.cfg.Schema)
				ops, err := admin.FromStore(s, c.cfg)
				if err != nil {
					return usage{err} // it only checks the settings
				}
				handler, err := dashboard.New(s, c.cfg, ops, metrics.New(ops, c.cfg.Logger))
				if err != nil {
					return usage{err} // likewise
				}
				return c.withQueues(ops, func() error {
					serve, err := handler.Listen(c.cfg.ShutdownTimeout)
					if err != nil {
						return err
					}
					return serve(cmd.Context())
				})
			})
		},
	}
}
