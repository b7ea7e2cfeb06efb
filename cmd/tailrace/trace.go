package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

func (c *cli) traceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trace ID",
		Short: "Show what happened to an event or an aggregate",
		Long: "Show what happened to an event, a message or an aggregate, as a tree of cause and effect:\n" +
			"when each event was created and published, and what each handler did with it.",
		Example: "  tailrace trace order-1042",
		Args:    oneID,
	}
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, args []string) (admin.Trace, error) {
		return a.Trace(ctx, args[0])
	}, renderTrace)
}

func renderTrace(out screen, trace admin.Trace) {
	for i, root := range trace.Roots {
		if i > 0 {
			out.gap()
		}
		renderEvent(out, trace.ID, root, "", "")
	}
	if trace.Truncated {
		out.gap()
		out.line("There is more than one trace shows. Trace an event's id to see its part.")
	}
}

// renderEvent puts branch before the event's first line, and indent before the rest.
func renderEvent(out screen, asked string, e *admin.TraceEvent, branch, indent string) {
	title := []string{e.Type, e.ID}
	if e.Topic != "" {
		title = append(title, "on "+e.Topic)
	}
	if e.Key != "" {
		title = append(title, "key "+e.Key)
	}
	if e.AggregateType != "" {
		title = append(title, "("+e.AggregateType+")")
	}
	if strings.EqualFold(e.ID, asked) {
		title = append(title, "◀")
	}
	out.line("%s%s", branch, strings.TrimSpace(strings.Join(title, "  ")))

	stem := "   "
	if len(e.Effects) > 0 {
		stem = "│  "
	}
	facts := eventFacts(e)
	for _, d := range e.Deliveries {
		facts = append(facts, deliveryFacts(e, d)...)
	}
	for _, change := range e.Changes {
		facts = append(facts, strings.TrimSuffix(fmt.Sprintf("%s by %s at %s: %s", change.Action, change.Actor, when(change.At), change.Reason), ": "))
	}
	for _, fact := range facts {
		out.line("%s%s%s", indent, stem, fact)
	}
	for i, effect := range e.Effects {
		if i < len(e.Effects)-1 {
			renderEvent(out, asked, effect, indent+"├─ ", indent+"│  ")
		} else {
			renderEvent(out, asked, effect, indent+"└─ ", indent+"   ")
		}
	}
}

func eventFacts(e *admin.TraceEvent) (facts []string) {
	created := "created " + when(e.CreatedAt) + ", "
	switch e.State {
	case admin.StateForeign:
		return []string{"foreign: it came from another database, or its history has expired"}
	case admin.StatePublished:
		fact := created + "published " + text.Roughly(e.PublishedAt.Sub(e.CreatedAt)) + " later"
		if e.Partition != nil && e.Offset != nil {
			fact += fmt.Sprintf(" at partition %d, offset %d", *e.Partition, *e.Offset)
		}
		facts = []string{fact}
	case admin.StateFailed:
		facts = []string{created + "FAILED: " + e.Error, "  next: tailrace show " + text.ShellWord(e.ID)}
	case admin.StateHeld:
		facts = []string{created + "HELD behind the failed event " + e.HeldBehind}
	case admin.StateDiscarded:
		facts = []string{created + "discarded after: " + e.Error}
	default:
		facts = []string{strings.TrimSuffix(created+"UNSENT: "+e.Waiting, ": ")}
	}
	if e.Resent > 0 {
		facts = append(facts, "resent "+counted(e.Resent, "time")+"; the above is the latest")
	}
	return facts
}

func deliveryFacts(e *admin.TraceEvent, d admin.Delivery) []string {
	var fact string
	switch d.State {
	case admin.StateNotReceived:
		if fact = "not received"; e.State == admin.StatePublished && len(d.Blocks) == 0 {
			fact += ": it is behind or, if it has no lag, it read past the event before it took this type"
		}
	case admin.StateUnknown:
		fact = "unknown: the event is older than the inbox's retention"
	case admin.StateParked:
		fact = fmt.Sprintf("PARKED after %s, next at %s", counted(d.Attempts, "attempt"), when(d.NextAttemptAt))
	case admin.StateHeld:
		fact = "HELD behind " + d.HeldBehind
	case admin.StateDead:
		fact = "DEAD after " + counted(d.Attempts, "attempt")
	default:
		fact = fmt.Sprintf("%s %s", d.State, when(d.At))
	}
	facts := []string{d.Handler + ": " + fact}
	for _, b := range d.Blocks {
		facts = append(facts, "  the handler is "+b.String())
	}
	runs := runsOf(d.Errors)
	for _, run := range runs[max(len(runs)-3, 0):] {
		facts = append(facts, fmt.Sprintf("  %s  %s", when(run.At), brief(run.Error)))
	}
	if d.State == admin.StateDead {
		facts = append(facts, "  next: tailrace show "+text.ShellWord(e.ID))
	}
	return facts
}
