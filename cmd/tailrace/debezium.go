package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/internal/debezium"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

func (c *cli) debeziumCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "debezium",
		Short: "Hand the sending over to Debezium on Kafka Connect, or take it back",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(c.debeziumEnableCommand(), c.debeziumConfigCommand(), c.debeziumDisableCommand())
	return cmd
}

// handover makes cmd run do, and then record that in the audit log, even after an
// interrupt. do returns what to tell the operator.
func (c *cli) handover(cmd *cobra.Command, do func(context.Context, *store.Store) (string, error)) *cobra.Command {
	change := auditFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		actor := strings.TrimSpace(change.Actor)
		if actor == "" {
			return usage{errors.New("--actor is empty: say who makes the change, for the audit log")}
		}
		return c.withConnection(cmd.Context(), func(db *sql.DB) error {
			s := store.New(db, c.cfg.Schema)
			done, err := do(cmd.Context(), s)
			if err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), done)
			return debezium.Audit(context.WithoutCancel(cmd.Context()), s, c.cfg, "debezium "+cmd.Name(), actor, strings.TrimSpace(change.Reason))
		})
	}
	return cmd
}

func (c *cli) debeziumEnableCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "enable",
		Short: "Make the connector's slot, and wait for the events before it to be sent",
		Long: "Make the connector's replication slot, and wait until a forwarder has sent the events that precede it. " +
			"Until this has succeeded the connector sends nothing. It is safe to run again.",
		Args: cobra.NoArgs,
	}
	timeout := time.Minute
	cmd.Flags().Func("timeout", "the `duration` to wait for open transactions and unsent events (default 1m)", func(s string) (err error) {
		if timeout, err = text.ParseDuration(s); err == nil && timeout == 0 {
			return errors.New("give a time above zero, such as 5m")
		}
		return err
	})
	return c.handover(cmd, func(ctx context.Context, s *store.Store) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return "Debezium is enabled on slot " + debezium.Slot(c.cfg) + ", which retains WAL until a connector reads it.\n" +
			`Next: post the output of "tailrace debezium config" to Kafka Connect, and set TAILRACE_SOURCE=debezium.`, debezium.Enable(ctx, s, c.cfg)
	})
}

func (c *cli) debeziumConfigCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "config",
		Short: "Print the connector's configuration, for POST /connectors",
		Long: "Print the connector's configuration, for Kafka Connect's POST /connectors. It has no password: " +
			"the worker reads " + debezium.PasswordVariable + " from its own environment. The address and the role " +
			"are those of TAILRACE_CDC_DATABASE_URL, or else of TAILRACE_DATABASE_URL.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			connector, err := debezium.NewConnector(c.cfg)
			if err != nil {
				return usage{err} // it only reads the settings
			}
			return writeJSON(cmd.OutOrStdout(), connector)
		},
	}
}

func (c *cli) debeziumDisableCommand() *cobra.Command {
	return c.handover(&cobra.Command{
		Use:   "disable",
		Short: "Drop the connector's slot, once the connector is deleted",
		Long: "Drop the connector's replication slot, which frees the WAL that it retains. It refuses while a connector " +
			"reads the slot. Events that Debezium has not confirmed stay in the outbox, and a forwarder sends them.",
		Args: cobra.NoArgs,
	}, func(ctx context.Context, s *store.Store) (string, error) {
		return "Debezium is disabled, and its slot is gone. Set TAILRACE_SOURCE to polling or cdc, if you have not.", debezium.Disable(ctx, s, c.cfg)
	})
}
