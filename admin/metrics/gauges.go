package metrics

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailrace-go/tailrace/admin"
)

// gauges describes the figures that come from the database.
type gauges struct {
	all []*prometheus.Desc

	databaseUp, forwarderActive, sourceTrouble *prometheus.Desc
	unsent, failed, oldestUnsent, paused       *prometheus.Desc
	lag, parked, held, dead, oldestHeld        *prometheus.Desc
	gaps, sharedGroup                          *prometheus.Desc
	slotRetained                               *prometheus.Desc
	blocks                                     map[admin.BlockKind]*prometheus.Desc
}

func newGauges() *gauges {
	g := &gauges{}
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		g.all = append(g.all, prometheus.NewDesc(name, help, labels, nil))
		return g.all[len(g.all)-1]
	}
	g.databaseUp = desc("tailrace_database_up", "1 if the database answered this scrape.")
	g.forwarderActive = desc("tailrace_forwarder_active", "1 if some forwarder holds the lease.")
	g.sourceTrouble = desc("tailrace_source_trouble", "1 if the active forwarder cannot use its source.")
	g.unsent = desc("tailrace_unsent_events", "Events in the outbox, the failed among them.", "topic")
	g.failed = desc("tailrace_failed_events", "Events that the broker refused, which wait for an operator.", "topic")
	g.oldestUnsent = desc("tailrace_oldest_unsent_age_seconds", "Age of the oldest event in the outbox.", "topic")
	g.paused = desc("tailrace_topic_paused", "1 if the topic cannot be sent to.", "topic")
	g.lag = desc("tailrace_handler_lag_messages", "Records that the handler has yet to read. Absent if Kafka does not say.", "handler")
	g.parked = desc("tailrace_parked_messages", "Messages that wait for their next attempt.", "handler")
	g.held = desc("tailrace_held_messages", "Messages that wait behind an earlier one of their key.", "handler")
	g.dead = desc("tailrace_dead_letters", "Messages that wait for an operator.", "handler")
	g.oldestHeld = desc("tailrace_oldest_held_age_seconds", "Time for which the handler's oldest held message has waited.", "handler")
	g.gaps = desc("tailrace_handler_gaps", "Places where Kafka lost records that the handler may not have read, until an operator accepts them.", "handler")
	g.sharedGroup = desc("tailrace_handler_group_shared", "1 if the handler's consumer group has members on more than one database.", "handler")
	g.blocks = map[admin.BlockKind]*prometheus.Desc{
		admin.BlockPause:      desc("tailrace_handler_paused", "1 if an operator has paused the handler.", "handler"),
		admin.BlockErrorPause: desc("tailrace_handler_paused_by_error", "1 if the handler's own error has paused it.", "handler"),
		admin.BlockBreaker:    desc("tailrace_handler_breaker_open", "1 if the breaker is open in some instance of the handler.", "handler"),
	}
	g.slotRetained = desc("tailrace_slot_retained_bytes", "WAL that the server retains for a replication slot of this database.", "slot")
	return g
}

func (g *gauges) collect(status admin.Status, out chan<- prometheus.Metric) {
	out <- gauge(g.forwarderActive, oneIf(status.Forwarder.Active))
	out <- gauge(g.sourceTrouble, oneIf(status.Forwarder.Active && status.Forwarder.SourceTrouble != ""))
	for _, t := range bounded(status.Topics) {
		out <- gauge(g.unsent, t.Unsent, t.Topic)
		out <- gauge(g.failed, t.Failed, t.Topic)
		out <- gauge(g.oldestUnsent, t.OldestUnsentAge, t.Topic)
		out <- gauge(g.paused, oneIf(t.Paused != ""), t.Topic)
	}
	for _, h := range status.Handlers {
		if h.Lag != nil {
			out <- gauge(g.lag, *h.Lag, h.Handler)
		}
		out <- gauge(g.parked, h.Parked, h.Handler)
		out <- gauge(g.held, h.Held, h.Handler)
		out <- gauge(g.dead, h.Dead, h.Handler)
		out <- gauge(g.oldestHeld, h.OldestHeldAge, h.Handler)
		for kind, desc := range g.blocks {
			out <- gauge(desc, oneIf(slices.ContainsFunc(h.Blocks, func(b admin.Block) bool { return b.Kind == kind })), h.Handler)
		}
	}
	gaps := map[string]int64{} // a retired handler can have some too
	for _, h := range status.Handlers {
		gaps[h.Handler] = 0
		shared := slices.ContainsFunc(status.SharedGroups, func(s admin.SharedGroup) bool { return s.Handler == h.Handler })
		out <- gauge(g.sharedGroup, oneIf(shared), h.Handler)
	}
	for _, gap := range status.Gaps {
		gaps[gap.Handler]++
	}
	for handler, n := range gaps {
		out <- gauge(g.gaps, n, handler)
	}
	for _, slot := range status.Slots {
		out <- gauge(g.slotRetained, slot.RetainedBytes, slot.Name)
	}
}

// bounded keeps the maxTopics topics that have waited longest, and sums up the
// rest. That sum is always there, so that an empty outbox reads 0 and not "no data".
func bounded(topics []admin.TopicStatus) []admin.TopicStatus {
	topics = slices.SortedFunc(slices.Values(topics), func(a, b admin.TopicStatus) int {
		return cmp.Or(cmp.Compare(b.OldestUnsentAge, a.OldestUnsentAge), cmp.Compare(a.Topic, b.Topic))
	})
	kept, rest := min(len(topics), maxTopics), admin.TopicStatus{Topic: otherTopics}
	for _, t := range topics[kept:] {
		rest.Unsent += t.Unsent
		rest.Failed += t.Failed
		rest.OldestUnsentAge = max(rest.OldestUnsentAge, t.OldestUnsentAge)
		rest.Paused = cmp.Or(rest.Paused, t.Paused)
	}
	return append(topics[:kept], rest)
}

func gauge[T int64 | admin.Seconds](desc *prometheus.Desc, value T, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
