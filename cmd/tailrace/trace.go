package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

// maxIndent is the depth beyond which an event names its cause instead of moving right.
const maxIndent = 6

func (c *cli) traceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trace ID",
		Short: "Show what happened to an event or an aggregate",
		Long: "Show what happened to an event, a message or an aggregate, as a tree of cause and effect:\n" +
			"when each event was created and published, and what each handler did with it.\n" +
			"ID is an id, a key, TYPE:KEY or a correlation id. The services in TAILRACE_ADMIN_PEERS are asked too.",
		Example: "  tailrace trace order-1042\n  tailrace trace user:42",
		Args:    oneID,
	}
	all := cmd.Flags().Bool("all", false, "search all applied messages and correlation ids, and follow the whole chain, even if that takes minutes")
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, args []string) (admin.Trace, error) {
		if *all {
			return a.TraceAll(ctx, args[0])
		}
		return a.Trace(ctx, args[0])
	}, renderTrace)
}

func renderTrace(out screen, trace admin.Trace) {
	for _, root := range trace.Roots {
		renderEvent(out, trace, admin.TraceRow{TraceEvent: root}, "", "")
		out.gap()
	}
	renderSagas(out, trace.Sagas)
	out.line("%s", trace.Outcome.Summary)
	if trace.ReadAs != "" {
		out.line("Nothing has %q, so this is the trace of %q.", trace.ID, trace.ReadAs)
	}
	for _, g := range trace.Aggregates {
		out.line("For the %s alone: tailrace trace %s", g.Type, text.ShellWord(g.Term()))
	}
	if trace.Truncated {
		out.line("There is more than one trace shows. Trace an event's id to see its part.")
	}
	renderSilentPeers(out, trace.Peers)
	for _, note := range trace.Notes {
		out.line("Note: %s.", note)
	}
}

func renderSilentPeers(out screen, peers []admin.Peer) {
	for _, p := range peers {
		if p.Error != "" {
			out.line("Peer %s.", p)
		}
	}
}

// renderEvent puts branch before the event's first line, and indent before the rest.
func renderEvent(out screen, trace admin.Trace, e admin.TraceRow, branch, indent string) {
	out.line("%s%s", branch, eventTitle(trace, e.TraceEvent))
	stem := "   "
	if len(e.Effects) > 0 && e.Depth < maxIndent {
		stem = "│  "
	}
	facts := eventFacts(e.TraceEvent)
	if e.Depth > maxIndent {
		facts = slices.Insert(facts, 0, fmt.Sprintf("depth %d, caused by %s", e.Depth, e.Cause.ID))
	}
	for _, d := range e.Deliveries {
		facts = append(facts, deliveryFacts(e.TraceEvent, trace.HandlerName(d), d)...)
	}
	for _, change := range e.Changes {
		facts = append(facts, strings.TrimSuffix(fmt.Sprintf("%s by %s at %s: %s", change.Action, change.Actor, when(change.At), change.Reason), ": "))
	}
	for _, fact := range facts {
		out.line("%s%s%s", indent, stem, fact)
	}
	for i, effect := range e.Effects {
		switch next := (admin.TraceRow{TraceEvent: effect, Depth: e.Depth + 1, Cause: e.TraceEvent}); {
		case e.Depth >= maxIndent:
			renderEvent(out, trace, next, indent, indent)
		case i < len(e.Effects)-1:
			renderEvent(out, trace, next, indent+"├─ ", indent+"│  ")
		default:
			renderEvent(out, trace, next, indent+"└─ ", indent+"   ")
		}
	}
}

func eventTitle(trace admin.Trace, e *admin.TraceEvent) string {
	title := []string{e.Type, e.ID}
	if e.Service != "" && (len(trace.Services) > 1 || e.Peer != "") {
		title = append(title, "from "+e.Service)
	}
	if e.Topic != "" {
		title = append(title, "on "+e.Topic)
	}
	if e.Key != "" {
		title = append(title, "key "+e.Key)
	}
	if e.AggregateType != "" {
		title = append(title, "("+e.AggregateType+")")
	}
	if e.Match {
		title = append(title, "◀")
	}
	return strings.TrimSpace(strings.Join(title, "  "))
}

func eventFacts(e *admin.TraceEvent) (facts []string) {
	lead := "created " + when(e.CreatedAt) + ", "
	published := func(p admin.Publication) string {
		fact := lead + "published " + text.Roughly(p.At.Sub(e.CreatedAt)) + " later"
		if p.Partition != nil && p.Offset != nil {
			fact += fmt.Sprintf(" at partition %d, offset %d", *p.Partition, *p.Offset)
		}
		return fact
	}
	if e.First != nil {
		facts = []string{published(*e.First)}
		lead = "resent " + counted(e.Resent, "time") + "; the latest copy: "
	}
	switch e.State {
	case admin.StateForeign:
		return []string{"foreign: it came from another database, or its history has expired"}
	case admin.StateScheduled:
		return []string{lead + "scheduled for " + when(e.DueAt) + " as " + e.ScheduledAs}
	case admin.StateCancelled:
		return []string{"scheduled, and never sent"}
	case admin.StatePublished:
		return append(facts, published(admin.Publication{At: e.PublishedAt, Partition: e.Partition, Offset: e.Offset}))
	case admin.StateFailed:
		return append(facts, lead+"FAILED: "+e.Error, nextStep(e, e.Place))
	case admin.StateHeld:
		return append(facts, lead+"HELD behind the failed event "+e.HeldBehind)
	case admin.StateDiscarded:
		return append(facts, strings.TrimSuffix(lead+"discarded after: "+e.Error, " after: "))
	}
	return append(facts, strings.TrimSuffix(lead+"UNSENT: "+e.Waiting, ": "))
}

func nextStep(e *admin.TraceEvent, at admin.Place) string {
	if at.Peer != "" {
		return "  next, on the database of " + at.Peer + ": tailrace show " + text.ShellWord(e.ID)
	}
	return "  next: tailrace show " + text.ShellWord(e.ID)
}

func deliveryFacts(e *admin.TraceEvent, handler string, d admin.Delivery) []string {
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
	facts := []string{handler + ": " + fact}
	for _, b := range d.Blocks {
		facts = append(facts, "  the handler is "+b.String())
	}
	runs := runsOf(d.Errors)
	for _, run := range runs[max(len(runs)-3, 0):] {
		facts = append(facts, fmt.Sprintf("  %s  %s", when(run.At), brief(run.Error)))
	}
	if d.State == admin.StateDead {
		facts = append(facts, nextStep(e, d.Place))
	}
	return facts
}
