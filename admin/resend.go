package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// Resend puts copies of published events in the outbox: each once, in their
// order, with the ids and times that they had. So a handler whose inbox still
// knows an event passes over its copy. A discarded event is resent only by its id.
func (a *Admin) Resend(ctx context.Context, filter HistoryFilter, change Change) (Result, error) {
	filter, err := filter.tidy()
	if err != nil {
		return Result{}, err
	}
	if change, err = change.tidy(); err != nil {
		return Result{}, err
	}
	if filter.String() == "" {
		return Result{}, invalid("nothing says what to resend: give an id, a topic, a key or a time")
	}
	finished := filter.inHistory()
	finished.Discarded = len(filter.IDs) > 0
	var rows []historyRow
	err = a.report(ctx, bulkTimeout, func(ctx context.Context, r *store.Report) error {
		matched, err := store.Row[struct{ Count int }](ctx, r, finished.Count())
		if err != nil {
			return err
		}
		if matched.Count == 0 {
			return blameSpaces("key", filter.Key)
		}
		if err := checkBulk(matched.Count); err != nil {
			return err
		}
		rows, err = store.Rows[historyRow](ctx, r, finished.InOrder())
		return err
	})
	if err != nil {
		return Result{}, err
	}
	p, err := a.planResend(ctx, filter, rows)
	if err != nil {
		return Result{}, err
	}
	return a.carryOut(ctx, p, change, func(ctx context.Context, tx store.Tx, chunk []target) ([]string, error) {
		ids, seqs := columns(chunk)
		return a.store.History.Resend(ctx, tx, ids, seqs)
	})
}

func (f HistoryFilter) inHistory() store.Finished {
	return store.Finished{IDs: spellings(f.IDs), Topic: f.Topic, Key: f.Key, Since: f.Since, Until: f.Until}
}

type historyRow struct {
	target
	Topic  string
	Erased bool
	Age    Seconds
}

func (a *Admin) planResend(ctx context.Context, filter HistoryFilter, rows []historyRow) (plan, error) {
	// History itself shows the copies. The audit log, which never expires, would
	// grow as large if it named each.
	p := plan{action: "resend", asked: filter.String(), recordIDs: len(rows) <= maxIDs}
	seen, topics := map[string]bool{}, map[string]bool{}
	var erased []target
	var forgotten int
	for _, row := range rows {
		if seen[row.ID] {
			continue
		}
		if seen[row.ID] = true; row.Erased {
			erased = append(erased, row.target)
			continue
		}
		if row.Age.Duration() >= a.cfg.Retention.Inbox {
			forgotten++
		}
		p.targets, topics[row.Topic] = append(p.targets, row.target), true
	}
	p.Matched, p.Events = len(p.targets), len(p.targets)

	if id := firstUnmatched(filter.IDs, slices.Concat(p.targets, erased)); id != "" {
		return p, a.notStuck(ctx, id, "is not among the events that were chosen from history")
	}
	if len(erased) > 0 && !filter.SkipErased {
		return p, invalid("history has no payload for %d of these events, such as %q, and their copies would be tombstones: "+
			"choose others, or leave them out with --skip-erased", len(erased), erased[0].ID)
	}
	if len(erased) > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("events left out because their payload was erased: %d", len(erased)))
	}
	if forgotten > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%d of these events are older than the inbox's retention of %s: "+
			"handlers will not recognise their copies, and will apply them again", forgotten, text.FormatDuration(a.cfg.Retention.Inbox)))
	}
	p.Warnings = append(p.Warnings, a.compactionWarnings(ctx, slices.Sorted(maps.Keys(topics)))...)
	return p, nil
}

func (a *Admin) compactionWarnings(ctx context.Context, topics []string) (warnings []string) {
	if a.kafka == nil || len(topics) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, a.cfg.Kafka.Timeout)
	defer cancel()
	infos, err := a.kafka.DescribeTopics(ctx, topics...)
	if err != nil {
		return []string{"Kafka did not say whether these topics are compacted: " + err.Error()}
	}
	for _, info := range infos {
		if compacted(info) {
			warnings = append(warnings, fmt.Sprintf("topic %s is compacted: a copy replaces any newer event of its key that is not resent after it", info.Name))
		}
	}
	return warnings
}

func compacted(info kafkaclient.TopicInfo) bool {
	return strings.Contains(info.Config["cleanup.policy"], "compact")
}
