package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
)

func (c *cli) replayCommand() *cobra.Command {
	return c.filteredChange(&cobra.Command{
		Use:   "replay [ID...]",
		Short: "Try failed events and dead letters again",
		Long: "Send failed events again, and give dead letters a new round of attempts by the handler that failed.\n" +
			"What is held behind them follows in order. Choose them by id, by filter, or with --all.",
		Example: "  tailrace replay 0199c2f4-7a1e-7c3b-9d52-3f6e8b1a4c70\n  tailrace replay --handler stock --since 2h --reason 'fixed in 1.4.2'",
	}, "Replayed", (*admin.Admin).Replay)
}

func (c *cli) discardCommand() *cobra.Command {
	return c.filteredChange(&cobra.Command{
		Use:   "discard [ID...] --reason WHY",
		Short: "Give up on failed events and dead letters",
		Long: "Give up on failed events and dead letters. What is held behind them follows in order.\n" +
			"Choose them by id, by filter, or with --all. A discarded message cannot be replayed.",
		Example: "  tailrace discard 0199c2f4-7a1e-7c3b-9d52-3f6e8b1a4c70 --reason 'a test order'\n  tailrace discard --error 'invalid JSON' --dry-run",
	}, "Discarded", (*admin.Admin).Discard)
}

func (c *cli) filteredChange(cmd *cobra.Command, past string,
	method func(*admin.Admin, context.Context, admin.Filter, admin.Change) (admin.Result, error),
) *cobra.Command {
	var filter admin.Filter
	filterFlags(cmd, &filter)
	cmd.Flags().BoolVar(&filter.All, "all", false, "every failed event and dead letter")
	return c.change(cmd, past, func(ctx context.Context, a *admin.Admin, ids []string, change admin.Change) (admin.Result, error) {
		filter.IDs = append(filter.IDs, ids...)
		return method(a, ctx, filter, change)
	})
}

func (c *cli) resendCommand() *cobra.Command {
	var filter admin.HistoryFilter
	cmd := &cobra.Command{
		Use:   "resend [ID...]",
		Short: "Send events from history again",
		Long: "Send events from history again, in order and with their ids. Choose them by id, topic, aggregate\n" +
			"or time. Unless you give ids, no handler applies an event twice or one from before its start, and no\n" +
			"old value ends up last on a compacted topic.",
		Example: "  tailrace resend --topic order.created --since 2026-01-31 --reason 'the topic was deleted'",
	}
	historyFlags(cmd, &filter)
	cmd.Flags().BoolVar(&filter.SkipErased, "skip-erased", false, "leave out events whose payload was erased, where it would refuse")
	cmd.Flags().BoolVar(&filter.IncludeOld, "include-old", false, "also send events that are older than the inbox's retention")
	return c.change(cmd, "Queued copies of", func(ctx context.Context, a *admin.Admin, ids []string, change admin.Change) (admin.Result, error) {
		filter.IDs = append(filter.IDs, ids...)
		return a.Resend(ctx, filter, change)
	})
}

// change gives cmd what every change has. It asks first, unless ids were named and
// the preview holds no surprise.
func (c *cli) change(cmd *cobra.Command, past string, do func(context.Context, *admin.Admin, []string, admin.Change) (admin.Result, error)) *cobra.Command {
	change := changeFlags(cmd, func(preview admin.Result) string {
		named := cmd.Flags().NArg()
		surprise := cmd.Name() == "resend" && len(preview.Warnings) > 0 || cmd.Name() == "discard" && preview.Matched > named
		if named > 0 && !surprise {
			return ""
		}
		renderPreview(screen{cmd.ErrOrStderr()}, preview)
		return fmt.Sprintf("This will %s %s.", cmd.Name(), matched(preview))
	})
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, ids []string) (admin.Result, error) {
		change.Progress = progressOn(cmd.ErrOrStderr())
		return do(ctx, a, ids, *change)
	}, func(out screen, r admin.Result) {
		switch {
		case r.Matched == 0:
			renderPreview(out, r)
			out.line("Nothing matches, so nothing was changed.")
		case r.DryRun:
			renderPreview(out, r)
			out.line("Without --dry-run, this would %s %s.", cmd.Name(), matched(r))
		case r.Changed < r.Matched:
			renderWarnings(out, r)
			out.line("%s %s of %s. See: tailrace status", past, number(r.Changed), matched(r))
			renderLeft(out, r)
		default:
			renderWarnings(out, r)
			out.line("%s %s. See: tailrace status", past, matched(r))
		}
	})
}

func renderLeft(out screen, r admin.Result) {
	if r.MovedOn() > 0 {
		out.line("Left alone, as no longer what was shown: %s.", number(r.MovedOn()))
	}
	if r.Busy > 0 {
		out.line("Left alone, as in the middle of an attempt or behind one: %s. Try again when it has ended.", number(r.Busy))
	}
}

func matched(r admin.Result) string {
	var kinds []string
	for _, kind := range []struct {
		n    int
		noun string
	}{{r.Events, "event"}, {r.Messages, "message"}, {r.Sagas, "ended saga"}} {
		if kind.n > 0 {
			kinds = append(kinds, counted(kind.n, kind.noun))
		}
	}
	return cmp.Or(strings.Join(kinds, " and "), counted(0, "event"))
}

func renderPreview(out screen, r admin.Result) {
	if len(r.Groups) > 0 {
		renderGroups(out, r.Groups, r.TotalGroups)
		out.gap()
	}
	renderWarnings(out, r)
}

func renderWarnings(out screen, r admin.Result) {
	for _, warning := range r.Warnings {
		out.line("Warning: %s.", warning)
	}
}

// confirm asks on the terminal. The end of the input, or a signal, is a no.
func confirm(cmd *cobra.Command, statement string) bool {
	fmt.Fprint(cmd.ErrOrStderr(), statement, " Go on? [y/N] ")
	answers := make(chan string, 1)
	go func() {
		answer, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // what came before an error still counts
		answers <- answer
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-cmd.Context().Done():
	}
	if !strings.HasSuffix(answer, "\n") {
		fmt.Fprintln(cmd.ErrOrStderr())
	}
	return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
}
