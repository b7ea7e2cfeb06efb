package main

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/logs"
)

// everyday are the settings that each command's help shows.
var everyday = []string{"database-url", "kafka-brokers", "schema"}

// addSettings gives root a flag for each setting, and loads them before a command runs.
func (c *cli) addSettings(root *cobra.Command) {
	settings, flags := c.given.Settings(), root.PersistentFlags()
	var variables []string
	for _, s := range settings {
		if variables = append(variables, s.Name); s.Secret {
			variables = append(variables, s.Name+"_FILE")
		}
		flags.String(s.Flag(), s.Default, s.Help+" ["+s.Name+"]")
		flag := flags.Lookup(s.Flag())
		flag.Hidden = !slices.Contains(everyday, s.Flag())
		if s.Default == "false" {
			flag.NoOptDefVal = "true"
		}
	}
	root.AddCommand(&cobra.Command{Use: "settings", Short: "Every setting, as a flag and as a variable", Long: settingsHelp(settings)})

	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) (err error) {
		// Help and completion must work in a shell whose settings are wrong.
		if cmd.Name() == "help" || cmd.Name() == cobra.ShellCompRequestCmd || cmd.Parent().Name() == "completion" {
			return nil
		}
		c.given.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		logs.UnknownVariables(c.given.Logger, variables)
		for _, s := range settings {
			if flag := flags.Lookup(s.Flag()); flag.Changed {
				err = errors.Join(err, s.Set(flag.Value.String()))
			} else {
				err = errors.Join(err, s.LoadEnv())
			}
		}
		if err != nil {
			return err
		}
		if c.cfg, err = c.given.Resolve(); err != nil {
			return err
		}
		c.started = true
		return nil
	}
}

func settingsHelp(settings []config.Setting) string {
	var help strings.Builder
	help.WriteString("Every command takes these flags. A flag wins over its variable.\n")
	for _, s := range settings {
		fmt.Fprintf(&help, "\n  --%s, %s", s.Flag(), s.Name)
		if s.Secret {
			fmt.Fprintf(&help, " or %s_FILE", s.Name)
		}
		if s.Default != "" {
			fmt.Fprintf(&help, " (default %s)", s.Default)
		}
		fmt.Fprintf(&help, "\n      %s", s.Help)
	}
	return help.String()
}
