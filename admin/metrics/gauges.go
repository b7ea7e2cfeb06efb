package metrics

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailrace-go/tailrace/admin"
)

// statusGauge is a figure that comes from the status. To add one, add it to [statusGauges].
type statusGauge struct {
	desc *prometheus.Desc
	read func(admin.Status, emit)
}

// emit reports one series.
type emit func(value float64, labels ...string)

var databaseUp = prometheus.NewDesc("tailrace_database_up", "1 if the database answered this scrape.", nil, nil)

var statusGauges = []statusGauge{
	overall("tailrace_forwarder_active", "1 if some forwarder holds the lease.",
		func(s admin.Status) float64 { return oneIf(s.Forwarder.Active) }),
	overall("tailrace_source_trouble", "1 if the active forwarder cannot use its source.",
		func(s admin.Status) float64 { return oneIf(s.Forwarder.Active && s.Forwarder.SourceTrouble != "") }),
	newGauge("tailrace_broker_up", "1 if the broker answered this scrape. Absent if it was not asked.", nil, func(s admin.Status, emit emit) {
		if s.Broker != "" {
			emit(oneIf(!s.BrokerDown))
		}
	}),

	overall("tailrace_scheduled_events", "Events that wait for their time. An estimate above 50,000.",
		func(s admin.Status) float64 { return float64(s.Scheduled.Events) }),
	overall("tailrace_scheduled_overdue_seconds", "Time for which the earliest scheduled event has been due.",
		func(s admin.Status) float64 { return float64(s.Scheduled.Overdue) }),
	byTopic("tailrace_unsent_events", "Events in the outbox, the failed among them.",
		func(t admin.TopicStatus) float64 { return float64(t.Unsent) }),
	byTopic("tailrace_failed_events", "Events that the broker refused, which wait for an operator.",
		func(t admin.TopicStatus) float64 { return float64(t.Failed) }),
	byTopic("tailrace_oldest_unsent_age_seconds", "Age of the oldest event in the outbox.",
		func(t admin.TopicStatus) float64 { return float64(t.OldestUnsentAge) }),
	byTopic("tailrace_topic_paused", "1 if the topic cannot be sent to.",
		func(t admin.TopicStatus) float64 { return oneIf(t.Paused != "") }),

	newGauge("tailrace_handler_lag_messages", "Records that the handler has yet to read. Absent if the broker does not say.", handlerLabel, readLag),
	byHandler("tailrace_handler_lag_unknown", "1 if the handler should have a lag, and the broker does not say.",
		func(h admin.HandlerStatus) float64 { return oneIf(h.LagUnknown) }),
	byHandler("tailrace_oldest_unread_age_seconds", "Age of the oldest record that the handler has yet to read, on Kafka.",
		func(h admin.HandlerStatus) float64 { return float64(h.OldestUnreadAge) }),
	byHandler("tailrace_handler_stopped", "1 if no instance runs the handler.",
		func(h admin.HandlerStatus) float64 { return oneIf(h.Stopped) }),
	byHandler("tailrace_parked_messages", "Messages that wait for their next attempt.",
		func(h admin.HandlerStatus) float64 { return float64(h.Parked) }),
	byHandler("tailrace_oldest_parked_age_seconds", "Time since the handler's oldest parked message was first parked.",
		func(h admin.HandlerStatus) float64 { return float64(h.OldestParkedAge) }),
	byHandler("tailrace_held_messages", "Messages that wait behind an earlier one of their key.",
		func(h admin.HandlerStatus) float64 { return float64(h.Held) }),
	byHandler("tailrace_oldest_held_age_seconds", "Time for which the handler's oldest held message has waited.",
		func(h admin.HandlerStatus) float64 { return float64(h.OldestHeldAge) }),
	byHandler("tailrace_dead_letters", "Messages that wait for an operator.",
		func(h admin.HandlerStatus) float64 { return float64(h.Dead) }),
	byHandler("tailrace_handler_paused", "1 if an operator has paused the handler.", blockedBy(admin.BlockPause)),
	byHandler("tailrace_handler_paused_by_error", "1 if the handler's own error has paused it.", blockedBy(admin.BlockErrorPause)),
	byHandler("tailrace_handler_breaker_open", "1 if the breaker is open in some instance of the handler.", blockedBy(admin.BlockBreaker)),
	newGauge("tailrace_handler_gaps", "Places where Kafka lost records that the handler may not have read, until an operator accepts them.", handlerLabel, readGaps),
	newGauge("tailrace_handler_group_shared", "1 if the handler's consumer group has members on more than one database.", handlerLabel, readSharedGroups),

	newGauge("tailrace_adoption_stopped", "1 if an adopted table's new rows are not being sent.", []string{"table"}, func(s admin.Status, emit emit) {
		for _, t := range s.Adopted {
			if t.State != "dropped" { // another table may have its name by now
				emit(oneIf(t.Stopped), t.Table)
			}
		}
	}),
	newGauge("tailrace_slot_retained_bytes", "WAL that the server retains for a replication slot of this database.", []string{"slot"}, func(s admin.Status, emit emit) {
		for _, slot := range s.Slots {
			emit(float64(slot.RetainedBytes), slot.Name)
		}
	}),
}

var handlerLabel = []string{"handler"}

func newGauge(name, help string, labels []string, read func(admin.Status, emit)) statusGauge {
	return statusGauge{prometheus.NewDesc(name, help, labels, nil), read}
}

func overall(name, help string, value func(admin.Status) float64) statusGauge {
	return newGauge(name, help, nil, func(s admin.Status, emit emit) { emit(value(s)) })
}

func byTopic(name, help string, value func(admin.TopicStatus) float64) statusGauge {
	return newGauge(name, help, []string{"topic"}, func(s admin.Status, emit emit) {
		for _, t := range bounded(s.Topics) {
			emit(value(t), t.Topic)
		}
	})
}

func byHandler(name, help string, value func(admin.HandlerStatus) float64) statusGauge {
	return newGauge(name, help, handlerLabel, func(s admin.Status, emit emit) {
		for _, h := range s.Handlers {
			emit(value(h), h.Handler)
		}
	})
}

func blockedBy(kind admin.BlockKind) func(admin.HandlerStatus) float64 {
	return func(h admin.HandlerStatus) float64 { return oneIf(h.Block(kind) != nil) }
}

func readLag(s admin.Status, emit emit) {
	for _, h := range s.Handlers {
		if h.Lag != nil {
			emit(float64(*h.Lag), h.Handler)
		}
	}
}

func readGaps(s admin.Status, emit emit) {
	gaps := map[string]float64{} // a retired handler can have some too
	for _, h := range s.Handlers {
		gaps[h.Handler] = 0
	}
	for _, gap := range s.Gaps {
		gaps[gap.Handler]++
	}
	for handler, n := range gaps {
		emit(n, handler)
	}
}

func readSharedGroups(s admin.Status, emit emit) {
	for _, h := range s.Handlers {
		emit(oneIf(slices.ContainsFunc(s.SharedGroups, func(g admin.SharedGroup) bool { return g.Handler == h.Handler })), h.Handler)
	}
}

func collectStatus(s admin.Status, out chan<- prometheus.Metric) {
	for _, g := range statusGauges {
		g.read(s, func(value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, value, labels...)
		})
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

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
