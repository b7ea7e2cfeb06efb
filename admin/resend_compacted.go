package admin

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/store"
)

// compaction is what is known of a topic's cleanup policy.
type compaction int

const (
	maybeCompacted compaction = iota
	isCompacted
	notCompacted
)

func compacted(info kafkaclient.TopicInfo) bool {
	return strings.Contains(info.Config["cleanup.policy"], "compact")
}

// compactionOf asks Kafka about the topics of rows. One that is missing may be
// created as compacted before the copies are sent.
func (a *Admin) compactionOf(ctx context.Context, rows []historyRow) map[string]compaction {
	topics := map[string]compaction{}
	for _, row := range rows {
		if topics[row.Topic] = maybeCompacted; a.kafka == nil && a.cfg.RabbitMQ.URL != "" {
			topics[row.Topic] = notCompacted
		}
	}
	if a.kafka == nil || len(topics) == 0 {
		return topics
	}
	ctx, cancel := context.WithTimeout(ctx, a.cfg.Kafka.Timeout)
	defer cancel()
	infos, err := a.kafka.DescribeTopics(ctx, slices.Collect(maps.Keys(topics))...)
	if err != nil {
		a.cfg.Logger.WarnContext(ctx, "Kafka did not say which topics are compacted", "error", err)
	}
	for _, info := range infos {
		if compacted(info) {
			topics[info.Name] = isCompacted
		} else if info.Config["cleanup.policy"] != "" {
			topics[info.Name] = notCompacted
		}
	}
	return topics
}

func (p *resendPlan) warnOfCompaction() {
	for _, topic := range slices.Sorted(maps.Keys(p.topics)) {
		if p.topics[topic] == isCompacted {
			p.warn("topic %s is compacted: a copy replaces any newer event of its key that is not resent after it", topic)
		}
	}
}

// keepLatestLast leaves out the copies that compaction could keep in place of a newer value.
//
// On a compacted topic only a key's latest event is resent, so an interruption does no
// harm. A topic that may be compacted gets a key's events only if they end in its latest.
func (p *resendPlan) keepLatestLast(ctx context.Context, r *store.Report) error {
	last := map[store.TopicKey]string{}
	for _, row := range p.rows {
		if p.canReplace(row) {
			last[row.TopicKey] = row.ID
		}
	}
	if p.keys = slices.Collect(maps.Keys(last)); len(p.keys) == 0 {
		return nil
	}
	found, err := store.Rows[historyRow](ctx, r, store.LatestOf(p.keys))
	if err != nil {
		return err
	}
	latest := make(map[store.TopicKey]string, len(found))
	for _, row := range found {
		latest[row.TopicKey] = row.ID
	}
	leftOut := map[string]int{}
	p.leaveOut(func(row historyRow) bool {
		final := last[row.TopicKey]
		if p.topics[row.Topic] == isCompacted {
			final = row.ID
		}
		if !p.canReplace(row) || final == latest[row.TopicKey] {
			return false
		}
		leftOut[row.Topic]++
		return true
	})
	for _, topic := range slices.Sorted(maps.Keys(leftOut)) {
		why := "is compacted"
		if p.topics[topic] == maybeCompacted {
			why = "may be compacted (to find out, set TAILRACE_KAFKA_BROKERS, and create the topic if it is missing)"
		}
		p.warn("events left out because their key has a newer one and topic %s %s: %d", topic, why, leftOut[topic])
	}
	return nil
}

func (p *resendPlan) canReplace(row historyRow) bool {
	return !p.byID && row.Key != "" && p.topics[row.Topic] != notCompacted
}
