package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

func (c *cli) pauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause HANDLER --reason WHY [--for DURATION]",
		Short: "Stop a handler from starting messages",
		Long: "Stop all instances of a handler from starting messages, within a second. Attempts that have begun\n" +
			"run to their end. The messages wait in the broker, at no cost in attempts. A pause outlasts restarts.",
		Example: "  tailrace pause payment --reason 'maintenance at the provider' --for 2h",
		Args:    oneHandler,
	}
	var lasts time.Duration
	cmd.Flags().Var(length{&lasts}, "for", "resume by itself after this time: 30m, 2h or 1d (default: never)")
	change := changeFlags(cmd, func(admin.Result) string { return "" })
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, args []string) (admin.Result, error) {
		return a.Pause(ctx, args[0], lasts, *change)
	}, func(out screen, r admin.Result) {
		renderWarnings(out, r)
		handler, until := strings.TrimSpace(cmd.Flags().Arg(0)), "until it is resumed"
		if lasts > 0 {
			until = "for " + text.FormatDuration(lasts)
		}
		if r.DryRun {
			out.line("Without --dry-run, this would pause handler %s %s.", handler, until)
			return
		}
		if r.Changed == 0 {
			out.line("Somebody paused or resumed handler %s at the same moment, so nothing was changed. See: tailrace status", handler)
			return
		}
		out.line("Paused handler %s %s. To end the pause: tailrace resume %s", handler, until, text.ShellWord(handler))
	})
}

func (c *cli) resumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume HANDLER",
		Short: "End a handler's pause",
		Long: "End a handler's pause, and one that its own error asked for.\n" +
			"An open breaker needs no command: it closes when a call succeeds.",
		Example: "  tailrace resume payment",
		Args:    oneHandler,
	}
	change := changeFlags(cmd, func(admin.Result) string { return "" })
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, args []string) (admin.Result, error) {
		return a.Resume(ctx, args[0], *change)
	}, func(out screen, r admin.Result) {
		renderWarnings(out, r)
		switch handler := strings.TrimSpace(cmd.Flags().Arg(0)); {
		case r.Changed > 0:
			out.line("Resumed handler %s. See: tailrace status", handler)
		case r.DryRun && r.Matched > 0:
			out.line("Without --dry-run, this would resume handler %s.", handler)
		default:
			out.line("Handler %s is not paused, so nothing was changed.", handler)
		}
	})
}

func oneHandler(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return fmt.Errorf("%s takes one handler's name, and got %d", cmd.Name(), len(args))
	}
	return nil
}

// length is a flag that takes a length of time as people write it.
type length struct{ value *time.Duration }

func (length) String() string { return "" }
func (length) Type() string   { return "duration" }

func (l length) Set(s string) (err error) {
	if *l.value != 0 {
		return errTwice
	}
	*l.value, err = text.ParsePositiveDuration(s)
	return err
}
