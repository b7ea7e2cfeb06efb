package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

func (c *cli) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the backlog by topic, the forwarder, and each handler",
		Long: "Show the backlog by topic, the forwarder, and each handler. Unsent includes failed and held.\n" +
			"Rate and latency are those of the last minute. Lag needs --kafka-brokers.",
		Args: cobra.NoArgs,
	}
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, _ []string) (admin.Status, error) { return a.Status(ctx) }, renderStatus)
}

func renderStatus(out screen, s admin.Status) {
	outbox := fmt.Sprintf("%s unsent, %s failed", number(s.Unsent), number(s.Failed))
	if s.Unsent > 0 {
		outbox += ", the oldest for " + s.OldestUnsentAge.String()
	}
	out.table("", [][]string{
		{"Outbox", fmt.Sprintf("%s; publishing %.1f/s", outbox, s.Rate)},
		{"Inbox", fmt.Sprintf("%s parked, %s held, %s dead", number(s.Parked), number(s.Held), number(s.Dead))},
		{"Forwarder", describeForwarder(s)},
	})
	section := func(heading string, rows [][]string) {
		if len(rows) > 0 {
			out.gap()
			out.table(heading, rows)
		}
	}
	section("TOPIC|UNSENT|FAILED|HELD|OLDEST|RATE|LATENCY P50|P99", rowsOf(s.Topics, func(t admin.TopicStatus) []string {
		return []string{t.Topic, number(t.Unsent), number(t.Failed), number(t.Held), age(t.OldestUnsentAge),
			fmt.Sprintf("%.1f/s", t.Rate), age(t.LatencyP50), age(t.LatencyP99)}
	}))
	section("HANDLER|LAG|PARKED|HELD|DEAD|OLDEST HELD", rowsOf(s.Handlers, func(h admin.HandlerStatus) []string {
		var lag string
		if h.Lag != nil {
			lag = number(*h.Lag)
		} else if h.Retired {
			lag = "retired"
		}
		return []string{h.Handler, lag, number(h.Parked), number(h.Held), number(h.Dead), strings.TrimSpace(age(h.OldestHeldAge) + " " + h.OldestHeldID)}
	}))
	section("HANDLER|TOPIC|SKIPPED TYPE|MESSAGES|LAST", rowsOf(s.Skipped, func(k admin.SkippedType) []string {
		return []string{k.Handler, k.Topic, k.Type, number(k.Messages), text.Roughly(s.At.Sub(k.LastAt)) + " ago"}
	}))
	section("SLOT|ACTIVE|LAG|RETAINED WAL|WAL STATUS", rowsOf(s.Slots, func(slot admin.SlotStatus) []string {
		return []string{slot.Name, fmt.Sprint(slot.Active), text.Bytes(slot.LagBytes), text.Bytes(slot.RetainedBytes), slot.WALStatus}
	}))
	for i, note := range statusNotes(s) {
		if i == 0 {
			out.gap()
		}
		out.line("%s", note)
	}
}

func rowsOf[T any](list []T, row func(T) []string) [][]string {
	rows := make([][]string, len(list))
	for i, entry := range list {
		rows[i] = row(entry)
	}
	return rows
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

func statusNotes(s admin.Status) (notes []string) {
	if !s.Forwarder.Active && s.Unsent > 0 {
		notes = append(notes, "No forwarder is running. Start the service, or: tailrace forward")
	}
	if trouble := s.Forwarder.SourceTrouble; trouble != "" {
		notes = append(notes, fmt.Sprintf("Source %s is in trouble: %s", s.Forwarder.Source, trouble))
	}
	for _, t := range s.Topics {
		if t.Paused != "" {
			notes = append(notes, fmt.Sprintf("Topic %s is paused, and resumes by itself: %s", t.Topic, t.Paused))
		}
	}
	for _, h := range s.Handlers {
		for _, b := range h.Blocks {
			notes = append(notes, fmt.Sprintf("Handler %s is %s", h.Handler, b))
		}
		if len(h.Blocks) > 0 && h.Blocks[0].Kind != admin.BlockBreaker {
			notes = append(notes, "  To end the pause: tailrace resume "+text.ShellWord(h.Handler))
		}
	}
	for _, g := range s.GrownTopics {
		notes = append(notes, fmt.Sprintf("Topic %s uses %d of its %d partitions. To keep keys in order, it has waited %s for %s. To end the wait: tailrace repartition %s",
			g.Topic, g.PartitionsInUse, g.Partitions, text.Roughly(s.At.Sub(g.Since)), g.WaitingFor, text.ShellWord(g.Topic)))
	}
	for _, w := range s.Waiting {
		notes = append(notes, w.String())
	}
	for _, m := range s.Moved {
		notes = append(notes, m.String())
	}
	for _, g := range s.Gaps {
		notes = append(notes, g.String()+" "+g.Fix())
	}
	for _, g := range s.SharedGroups {
		notes = append(notes, g.String())
	}
	if s.BrokerTrouble != "" {
		notes = append(notes, "Lag is unknown: "+s.BrokerTrouble)
	}
	if s.Failed+s.Dead > 0 {
		notes = append(notes, "See what failed, and why: tailrace list")
	}
	if s.Parked > 0 {
		notes = append(notes, "See what is being retried: tailrace list --state parked")
	}
	return notes
}
