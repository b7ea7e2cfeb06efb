package metrics_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/admin/metrics"
)

var now = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

// system is a healthy, busy status, with its one topic and its one handler at hand.
type system struct {
	*admin.Status
	topic   *admin.TopicStatus
	handler *admin.HandlerStatus
}

func healthy() system {
	s := &admin.Status{
		At: now, Broker: "Kafka", Forwarder: admin.ForwarderStatus{Active: true},
		Topics:   []admin.TopicStatus{{Topic: "orders", Unsent: 20, OldestUnsentAge: 0.1, Rate: 100}},
		Handlers: []admin.HandlerStatus{{Handler: "pay", Lag: new(int64(50)), OldestUnreadAge: 1, Rate: 100}},
	}
	return system{s, &s.Topics[0], &s.Handlers[0]}
}

func (s system) block(kind admin.BlockKind) {
	s.handler.Blocks = []admin.Block{{Kind: kind, Since: now}}
}

func (s system) stop(lag int64) { s.handler.Stopped, s.handler.Rate, s.handler.Lag = true, 0, &lag }

func (s system) loseLag() {
	s.handler.Lag, s.handler.LagUnknown, s.handler.OldestUnreadAge = nil, true, 0
}

func (s system) pauseTopic() {
	s.topic.Paused, s.topic.Rate, s.topic.OldestUnsentAge = "refused", 0, 600
}

// situations gives the kinds of problem that each must have.
var situations = []struct {
	name, kinds string
	arrange     func(system)
}{
	{"busy", "", func(system) {}},
	{"very busy", "", func(s system) { s.handler.Lag, s.handler.Rate = new(int64(40_000)), 50_000 }},
	{"busy with a few fresh retries", "", func(s system) { s.handler.Parked, s.handler.OldestParkedAge, s.handler.ErrorRate = 5, 3, 2 }},
	{"well under a rate limit", "", func(s system) { s.handler.RateLimit = 200 }},

	{"the broker is down", "broker_down", func(s system) { s.BrokerDown = true; s.loseLag(); s.pauseTopic() }},
	{"no forwarder", "no_forwarder", func(s system) { s.Forwarder.Active, s.topic.OldestUnsentAge = false, 600 }},
	{"a paused topic", "topic_paused", system.pauseTopic},
	{"a failed event", "failed_events", func(s system) { s.topic.Failed, s.topic.OldestUnsentAge = 1, 600 }},
	{"a takeover", "taking_over", func(s system) { s.Adopted = []admin.AdoptedTable{{Table: "outbox", State: "taking over"}} }},
	{"a dropped trigger", "adoption_stopped", func(s system) { s.Adopted = []admin.AdoptedTable{{Table: "outbox", Stopped: true}} }},
	{"a broken source", "source_trouble", func(s system) { s.Forwarder.SourceTrouble = "no slot" }},
	{"an old backlog", "backlog_old", func(s system) { s.topic.OldestUnsentAge = 301 }},
	{"an overdue scheduled event", "scheduled_late", func(s system) {
		s.Scheduled = admin.ScheduledStatus{Events: 1, NextDueAt: now.Add(-61 * time.Second), Overdue: 61}
	}},
	{"a slot with no reader", "slot_retains_wal", func(s system) { s.Slots = []admin.SlotStatus{{Name: "old", RetainedBytes: 1<<30 + 1}} }},
	{"a failing cleanup", "cleanup_fails", func(s system) { s.Cleanup.FailingSince = now.Add(-time.Hour) }},
	{"a gap", "gap", func(s system) { s.Gaps = []admin.Gap{{Handler: "pay"}} }},
	{"a copy of the database", "group_shared", func(s system) { s.SharedGroups = []admin.SharedGroup{{Handler: "pay"}} }},
	{"lag and no consumer", "no_consumer", func(s system) { s.stop(300) }},
	{"retries and no consumer", "no_consumer", func(s system) { s.stop(0); s.handler.Parked = 1 }},
	{"unknown lag and no consumer", "no_consumer lag_unknown", func(s system) { s.stop(0); s.loseLag() }},
	{"nothing to do and no consumer", "handler_stopped", func(s system) { s.stop(0) }},
	{"a dead letter", "dead_letters", func(s system) { s.handler.Dead, s.handler.Held, s.handler.OldestHeldAge = 1, 1, 1801 }},
	{"a pause", "handler_paused", func(s system) { s.block(admin.BlockPause); s.stop(20_000); s.handler.Parked = 40 }},
	{"an open breaker", "breaker_open", func(s system) { s.block(admin.BlockBreaker); s.handler.Rate, s.handler.ErrorRate = 0, 1 }},
	{"a pause by an error", "handler_throttled", func(s system) { s.block(admin.BlockErrorPause) }},
	{"a stall", "handler_stalled", func(s system) { s.handler.Stalled, s.handler.Rate = true, 0 }},
	{"every payment fails", "messages_parked", func(s system) {
		s.handler.Parked, s.handler.OldestParkedAge, s.handler.Rate, s.handler.ErrorRate = 40, 1, 0, 10
	}},
	{"one payment keeps failing", "messages_parked", func(s system) { s.handler.Parked, s.handler.OldestParkedAge = 1, 31 }},
	{"a rollback", "route_awaited", func(s system) {
		s.handler.Parked, s.handler.OldestParkedAge = 2, 60
		s.Waiting = []admin.AwaitedRoute{{Handler: "pay", Keys: 2, Since: now.Add(-time.Minute)}}
	}},
	{"a saga that has not started", "start_awaited", func(s system) {
		s.handler.Parked, s.handler.OldestParkedAge = 2, 60
		s.AwaitedStarts = []admin.AwaitedStart{{Handler: "pay", Sagas: 2, Since: now.Add(-time.Minute)}}
	}},
	{"a held key", "key_held", func(s system) { s.handler.Held, s.handler.OldestHeldAge = 1, 1801 }},
	{"far behind", "handler_behind", func(s system) { s.handler.Lag, s.handler.OldestUnreadAge = new(int64(10_001)), 60 }},
	{"far behind on RabbitMQ", "handler_behind", func(s system) { s.handler.Lag, s.handler.OldestUnreadAge = new(int64(10_001)), 0 }},
	{"at a rate limit", "rate_limit_reached", func(s system) { s.handler.RateLimit = 105 }},
	{"at a cap", "in_flight_cap_reached", func(s system) { s.handler.CapWaiters = 1 }},
	{"unknown lag", "lag_unknown", system.loseLag},
}

// Each situation is scraped as a job of its own, and lasts until the slowest alert has
// fired. Prometheus must then have just the alerts that the verdict names.
func TestTheVerdictAndTheAlertsAgree(t *testing.T) {
	t.Parallel()
	var inputs, checks strings.Builder
	named := []string{"TailraceDown"} // with no instance there is no verdict either, and an open page says so
	expect := func(job string, v admin.Verdict) {
		var samples []string
		for _, p := range v.Problems {
			for _, alert := range p.Alerts {
				named, samples = append(named, alert), append(samples, fmt.Sprintf(`{labels: '{alertname="%s"}', value: 1}`, alert))
			}
		}
		fmt.Fprintf(&checks, "      - {expr: 'group by (alertname) (ALERTS{job=%q, alertstate=\"firing\"})', eval_time: 250m, exp_samples: [%s]}\n",
			job, strings.Join(samples, ", "))
	}
	for _, situation := range situations {
		s := healthy()
		situation.arrange(s)
		verdict := s.Judge()
		var kinds []string
		for _, p := range verdict.Problems {
			kinds = append(kinds, p.Kind)
		}
		require.Equal(t, situation.kinds, strings.Join(kinds, " "), situation.name)
		require.Equal(t, situation.kinds == "", verdict.Level == admin.LevelOK, situation.name)
		inputs.WriteString(seriesOf(t, situation.name, s))
		expect(situation.name, verdict)
	}
	inputs.WriteString(series("tailrace_database_up", `job="no database"`, 0, 0))
	expect("no database", admin.Unreadable(errors.New("refused")))

	rules, err := filepath.Abs(alerts)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "test.yml")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil, "rule_files: [%q]\nevaluation_interval: 10m\ntests:\n  - interval: 2m\n    input_series:\n%s    promql_expr_test:\n%s",
		rules, &inputs, &checks), 0o600))
	promtool(t, "test", "rules", path)
	require.ElementsMatch(t, find(t, `- alert: (\w+)`, read(t, alerts)), slices.Compact(slices.Sorted(slices.Values(named))),
		"each alert needs a condition in package admin, and a situation here")
}

func series(name, labels string, first, perSecond float64) string {
	return fmt.Sprintf("      - {series: '%s{%s}', values: %f+%fx126}\n", name, labels, first, 120*perSecond)
}

// seriesOf has the real gauges, and the counters of a process that works at the status's rates.
func seriesOf(t *testing.T, job string, s system) (all string) {
	registry := prometheus.NewRegistry()
	require.NoError(t, registry.Register(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) { metrics.CollectStatus(*s.Status, out) })))
	families, err := registry.Gather()
	require.NoError(t, err)
	job = fmt.Sprintf("job=%q", job)
	for _, family := range families {
		for _, m := range family.Metric {
			labels := job
			for _, label := range m.Label {
				labels += fmt.Sprintf(",%s=%q", label.GetName(), label.GetValue())
			}
			all += series(family.GetName(), labels, m.GetGauge().GetValue(), 0)
		}
	}
	h, labels := s.handler, job+`,handler="pay"`
	all += series("tailrace_handler_messages_total", labels+`,outcome="applied"`, 0, h.Rate)
	all += series("tailrace_handler_messages_total", labels+`,outcome="error"`, 0, h.ErrorRate)
	all += series("tailrace_handler_wait_seconds_total", labels+`,limit="in_flight"`, 0, h.CapWaiters)
	if h.RateLimit > 0 {
		all += series("tailrace_handler_rate_limit_per_second", labels, h.RateLimit, 0)
		all += series("tailrace_handler_rate_limit_starts_total", labels, 0, h.Rate+h.ErrorRate)
	}
	if !s.Cleanup.FailingSince.IsZero() {
		all += series("tailrace_cleanup_failures_total", job, 0, 1.0/60)
	}
	return all
}
