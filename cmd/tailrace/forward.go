package main

import (
	"database/sql"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker/amqp"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder/cdc"
)

func (c *cli) forwardCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "forward",
		Short: "Send the outbox's events to the broker, until SIGTERM",
		Long:  "Send the outbox's events to the broker, until SIGTERM. Run several for failover: one is active at a time.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c.cfg.Roles = []config.Role{config.RoleForwarder}
			return c.withDatabase(func(db *sql.DB) error {
				a, err := app.New(db, c.cfg, app.WithCDC(cdc.New), app.WithRabbitMQ(amqp.New))
				if err != nil {
					return usage{err} // it only checks the settings
				}
				return a.Run(cmd.Context())
			})
		},
	}
}
