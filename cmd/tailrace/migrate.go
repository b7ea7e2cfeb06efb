package main

import (
	"database/sql"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/migrations"
)

func (c *cli) migrateCommand() *cobra.Command {
	var printOnly bool
	var from int
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Create or upgrade Tailrace's schema",
		Long:  "Create or upgrade Tailrace's schema. It is safe to run again, and from several places at once.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if printOnly {
				script, err := migrations.Script(c.cfg, from)
				if err != nil {
					return usage{err}
				}
				_, err = fmt.Fprint(cmd.OutOrStdout(), script)
				return err
			}
			if cmd.Flags().Changed("from") {
				return usage{errors.New("--from goes with --print: without it, migrate finds the version by itself")}
			}
			return c.withConnection(cmd.Context(), func(db *sql.DB) error {
				if err := migrations.Up(cmd.Context(), db, c.cfg); err != nil {
					return err
				}
				fmt.Fprintf(cmd.OutOrStdout(), "Schema %s is up to date.\n", c.cfg.Schema)
				return nil
			})
		},
	}
	cmd.Flags().BoolVar(&printOnly, "print", false, "print the SQL for another migration tool, and change nothing")
	cmd.Flags().IntVar(&from, "from", 0, "with --print: the version that the schema is at")
	return cmd
}
