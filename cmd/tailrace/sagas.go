package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

// shownStateBytes is how much of a saga's state is printed without --json.
const shownStateBytes = 2000

func (c *cli) sagasCommand() *cobra.Command {
	var filter admin.SagaFilter
	var page admin.Page
	cmd := &cobra.Command{
		Use:   "sagas",
		Short: "List the open sagas, the oldest first",
		Long:  `List the open sagas, the oldest first. For one's state and steps: tailrace trace ID`,
		Args:  cobra.NoArgs,
	}
	cmd.Flags().Var(term{&filter.Handler}, "handler", "only this handler's sagas")
	forwardPageFlags(cmd, &page)
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, _ []string) (admin.SagaList, error) {
		return a.Sagas(ctx, filter, page)
	}, func(out screen, list admin.SagaList) {
		if len(list.Sagas) == 0 {
			out.line("No saga is open.")
			return
		}
		out.table("HANDLER|ID|AGE|STEPS|LATEST STEP|NEXT DEADLINE", rowsOf(list.Sagas, func(s admin.Saga) []string {
			next := ""
			if len(s.Deadlines) > 0 {
				next = s.Deadlines[0].String()
			}
			return []string{s.Handler, s.ID, age(s.Age), number(s.StepCount), s.LastStep.Type, next}
		}))
		if list.Next != "" {
			out.gap()
			out.line("For younger ones, add: --after %s", list.Next)
		}
	})
}

func (c *cli) endSagaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "end-saga HANDLER ID --reason WHY",
		Short: "End an open saga, and cancel its deadlines",
		Long: "End an open saga, and cancel its deadlines. None of its functions runs, so nothing is compensated.\n" +
			"Its later events go to app.AfterEnd, or are dead letters.",
		Example: "  tailrace end-saga coupon 42 --reason 'the user has asked to be erased'",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return fmt.Errorf("end-saga takes a handler's name and a saga's id, and got %s", counted(len(args), "argument"))
			}
			return nil
		},
	}
	change := changeFlags(cmd, func(preview admin.Result) string {
		renderWarnings(screen{cmd.ErrOrStderr()}, preview)
		return "This will end the saga, with no compensation."
	})
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, args []string) (admin.Result, error) {
		return a.EndSaga(ctx, args[0], args[1], *change)
	}, func(out screen, r admin.Result) {
		renderWarnings(out, r)
		switch {
		case r.Changed > 0:
			out.line("Ended the saga.")
		case r.DryRun && r.Matched > 0:
			out.line("Without --dry-run, this would end the saga.")
		case r.Matched > 0:
			out.line("The saga has taken a step since the preview, so nothing was changed.")
		default:
			out.line("The saga has ended already, so nothing was changed.")
		}
	})
}

// renderSagas is the part of a trace that shows them.
func renderSagas(out screen, sagas []admin.Saga) {
	for _, s := range sagas {
		if s.Peer != "" {
			s.Handler += " in " + s.Service
		}
		switch s.State {
		case admin.SagaAwaited:
			out.line("Saga %s of handler %s has not started.", s.ID, s.Handler)
		case admin.SagaOpen:
			out.line("Saga %s of handler %s has been open for %s.", s.ID, s.Handler, s.Age)
		case admin.SagaEnded:
			out.line("Saga %s of handler %s ended after %s.", s.ID, s.Handler, s.Age)
		}
		var rows [][]string
		add := func(what string, words ...string) {
			rows = append(rows, []string{"  " + what, strings.Join(words, "  ")})
		}
		if s.Erased {
			add("state", "erased")
		} else if s.Data != nil {
			add("state", text.Clip(string(s.Data), shownStateBytes))
		}
		for i, step := range s.Steps {
			if left := s.StepCount - int64(len(s.Steps)); i == 1 && left > 0 {
				add("", counted(left, "more step"))
			}
			add("step", when(step.At), step.Type, step.ID)
		}
		for _, step := range s.Waiting {
			add("waiting", when(step.At), step.Type, step.ID)
		}
		for _, deadline := range s.Deadlines {
			add("deadline", deadline.String())
		}
		out.table("", rows)
		out.gap()
	}
}
