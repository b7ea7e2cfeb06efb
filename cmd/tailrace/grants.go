package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/migrations"
)

const grantsHelp = `Print the SQL that gives a PostgreSQL role the privileges for its work, and no others.
It connects to nothing. Run the SQL as the schema's owner.

  publisher   stores events, from Go or SQL, and can read none
  forwarder   sends events, cleans up and serves metrics
  consumer    runs handlers, publishes, cleans up and serves metrics
  operator    runs the commands that inspect and repair, cleanup, and the dashboard
  viewer      runs the commands that look, and serves metrics`

func (c *cli) grantsCommand() *cobra.Command {
	var role string
	cmd := &cobra.Command{
		Use:       "grants KIND... --to ROLE",
		Short:     "Print the least privileges that a database role needs",
		Long:      grantsHelp,
		Example:   "  tailrace grants publisher forwarder consumer --to orders | psql -1 -v ON_ERROR_STOP=1 \"$OWNER_URL\"",
		ValidArgs: []string{"publisher", "forwarder", "consumer", "operator", "viewer"},
		Args:      cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			// A list with commas is welcome, since TAILRACE_ROLES is one.
			var kinds []migrations.RoleKind
			for _, word := range strings.Fields(strings.ReplaceAll(strings.Join(args, " "), ",", " ")) {
				kinds = append(kinds, migrations.RoleKind(word))
			}
			if role == "" {
				return usage{fmt.Errorf("name the PostgreSQL role that gets the privileges: tailrace %s", cmd.Use)}
			}
			script, err := migrations.Grants(c.cfg, role, kinds...)
			if err != nil {
				return usage{err}
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), script)
			return err
		},
	}
	cmd.Flags().Var(term{&role}, "to", "the PostgreSQL role, in its exact letter case")
	return cmd
}
