package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/broker/amqp"
	"github.com/tailrace-go/tailrace/internal/text"
)

func (c *cli) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Say whether work is being done, and show the backlog and each handler",
		Long: "Say whether work is being done and, if not, what is wrong and what to do. Then show the backlog by topic,\n" +
			"the forwarder, and each handler. Unsent includes failed and held. Rates and latency are those of the\n" +
			"last minute at most. Lag needs --kafka-brokers or --rabbitmq-url. The exit code is 0 whatever the verdict.",
		Args: cobra.NoArgs,
	}
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, _ []string) (admin.Status, error) { return a.Status(ctx) }, renderStatus)
}

// withQueues runs fn while a asks RabbitMQ for lag, if the settings name it.
func (c *cli) withQueues(a *admin.Admin, fn func() error) error {
	if c.cfg.RabbitMQ.URL != "" {
		queues, err := amqp.New(c.cfg)
		if err != nil {
			return usage{err} // it only checks the settings
		}
		defer queues.Close()
		a.AskQueues(queues)
	}
	return fn()
}

func renderStatus(out screen, s admin.Status) {
	if renderProblems(out, s.Verdict.Problems, s.At); s.Verdict.Level == admin.LevelOK {
		out.line("OK: %s", s.Verdict.Headline)
		out.gap()
	}
	outbox := fmt.Sprintf("%s unsent, %s failed", number(s.Unsent), number(s.Failed))
	if s.Unsent > 0 {
		outbox += ", the oldest for " + s.OldestUnsentAge.String()
	}
	out.table("", [][]string{
		{"Outbox", fmt.Sprintf("%s; publishing %.1f/s", outbox, s.Rate)},
		{"Inbox", fmt.Sprintf("%s parked, %s held, %s dead", number(s.Parked), number(s.Held), number(s.Dead))},
		{"Scheduled", describeScheduled(s.Scheduled)},
		{"Forwarder", describeForwarder(s)},
	})
	out.section("TOPIC|UNSENT|FAILED|HELD|OLDEST|RATE|LATENCY P50|P99", rowsOf(s.Topics, func(t admin.TopicStatus) []string {
		return []string{t.Topic, number(t.Unsent), number(t.Failed), number(t.Held), age(t.OldestUnsentAge),
			fmt.Sprintf("%.1f/s", t.Rate), age(t.LatencyP50), age(t.LatencyP99)}
	}))
	out.section("HANDLER|LAG|PARKED|HELD|DEAD|OLDEST HELD|INSTANCES|RATE", rowsOf(s.Handlers, func(h admin.HandlerStatus) []string {
		return []string{h.Handler, describeLag(h), number(h.Parked), number(h.Held), number(h.Dead), strings.TrimSpace(age(h.OldestHeldAge) + " " + h.OldestHeldID),
			number(len(h.Instances)), fmt.Sprintf("%.1f/s", h.Rate)}
	}))
	renderSkipped(out, s.Skipped, s.At)
	out.section("ADOPTED TABLE|LAYOUT|STATE|ROWS TO TAKE OVER", rowsOf(s.Adopted, func(t admin.AdoptedTable) []string {
		return []string{t.Table, t.Layout, t.State, number(t.Backlog)}
	}))
	out.section("SLOT|ACTIVE|LAG|RETAINED WAL|WAL STATUS", rowsOf(s.Slots, func(slot admin.SlotStatus) []string {
		return []string{slot.Name, fmt.Sprint(slot.Active), text.Bytes(slot.LagBytes), text.Bytes(slot.RetainedBytes), slot.WALStatus}
	}))
	for i, note := range statusNotes(s) {
		if i == 0 {
			out.gap()
		}
		out.line("%s", note)
	}
}

func renderSkipped(out screen, skipped []admin.SkippedType, now time.Time) {
	out.section("HANDLER|TOPIC|SKIPPED TYPE|MESSAGES|LAST", rowsOf(skipped, func(k admin.SkippedType) []string {
		return []string{k.Handler, k.Topic, k.Type, number(k.Messages), text.Roughly(now.Sub(k.LastAt)) + " ago"}
	}))
}

func rowsOf[T any](list []T, row func(T) []string) [][]string {
	rows := make([][]string, len(list))
	for i, entry := range list {
		rows[i] = row(entry)
	}
	return rows
}

func describeLag(h admin.HandlerStatus) string {
	switch {
	case h.Lag != nil:
		return number(*h.Lag)
	case h.Retired:
		return "retired"
	}
	return ""
}

func describeForwarder(s admin.Status) string {
	switch f := s.Forwarder; {
	case f.Active:
		return fmt.Sprintf("%s, by %s, for %s", f.Holder, f.Source, text.Roughly(s.At.Sub(f.AcquiredAt)))
	case f.Holder != "":
		return fmt.Sprintf("none; the lease of %s ran out %s ago", f.Holder, text.Roughly(s.At.Sub(f.ExpiresAt)))
	}
	return "none"
}

// statusNotes tells of what is no problem, or none yet.
func statusNotes(s admin.Status) (notes []string) {
	for _, m := range s.Moved {
		notes = append(notes, m.String())
	}
	if !slices.ContainsFunc(s.Verdict.Problems, func(p admin.Problem) bool { return p.Kind == "route_awaited" }) {
		for _, w := range s.Waiting {
			notes = append(notes, w.String())
		}
	}
	if !slices.ContainsFunc(s.Verdict.Problems, func(p admin.Problem) bool { return p.Kind == "start_awaited" }) {
		for _, w := range s.AwaitedStarts {
			notes = append(notes, w.String())
		}
	}
	return notes
}

func renderProblems(out screen, problems []admin.Problem, now time.Time) {
	for _, p := range problems {
		heading := strings.ToUpper(string(p.Level)) + ": " + p.What
		if !p.Since.IsZero() {
			heading += fmt.Sprintf(" (since %s, %s ago)", when(p.Since), text.Roughly(now.Sub(p.Since)))
		}
		out.line("%s", heading)
		for _, detail := range p.Details {
			out.line("  %s", detail)
		}
		out.line("  Safe: %s", p.Safe)
		out.line("  To do: %s", p.Fix)
		if p.Command != "" {
			out.line("  Run: %s", p.Command)
		}
		out.gap()
	}
}
