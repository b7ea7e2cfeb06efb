package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/tailrace-go/tailrace/admin"
)

func (c *cli) verifyCommand() *cobra.Command {
	var filter admin.HistoryFilter
	cmd := &cobra.Command{
		Use:   "verify [ID...]",
		Short: "Confirm that Kafka has what history calls published",
		Long: "Read Kafka at each published event's partition and offset, and confirm that the event is there.\n" +
			"Without a filter it reads all of history. It exits with 4 if an event is missing.",
		Example: "  tailrace verify --topic order.created --since 1d",
	}
	historyFlags(cmd, &filter)
	return operation(c, cmd, func(ctx context.Context, a *admin.Admin, ids []string) (admin.Verification, error) {
		filter.IDs = append(filter.IDs, ids...)
		v, err := a.Verify(ctx, filter, admin.VerifyOptions{Progress: progressOn(cmd.ErrOrStderr())})
		if err == nil && v.Missing > 0 {
			err = problems("Kafka lacks " + counted(v.Missing, "event") + `: send each again with "tailrace resend ID", or a period with --topic and --since`)
		}
		return v, err
	}, renderVerification)
}

func renderVerification(out screen, v admin.Verification) {
	out.table("", [][]string{
		{"Checked", number(v.Checked), "events that history calls published"},
		{"Present", number(v.Present), "at their partition and offset"},
		{"Expired", number(v.Expired), "before their partition's first offset"},
		{"Compacted", number(v.Compacted), "gone from a compacted topic"},
		{"Unplaced", number(v.Unplaced), "not checked: history has no offset for them"},
		{"Missing", number(v.Missing), "should be there, and are not"},
	})
	const shown = 20
	if v.Missing == 0 {
		return
	}
	out.gap()
	out.table("ID|TOPIC|PARTITION|OFFSET|REASON", rowsOf(v.MissingEvents[:min(len(v.MissingEvents), shown)], func(e admin.MissingEvent) []string {
		return []string{e.ID, e.Topic, fmt.Sprint(e.Partition), fmt.Sprint(e.Offset), e.Reason}
	}))
	if v.Missing > shown {
		out.line("These are the first %d; --json lists %s.", shown, number(len(v.MissingEvents)))
	}
}
