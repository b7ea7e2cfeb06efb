package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/observe"
)

// process has the figures of this process's own work.
type process struct {
	published, refused, sends *prometheus.CounterVec
	latency                   *latencies
	outcomes, skipped         *prometheus.CounterVec
	handlerTime               *prometheus.HistogramVec
	housekeepingFailures      prometheus.Counter
	controls                  *controls
	topics                    topicLabels
}

// buckets reach from an idle system's latency to an outage's.
var buckets = [...]float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 1800}

func counter(name, help string, labels ...string) *prometheus.CounterVec {
	return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

func newProcess() *process {
	return &process{
		controls:  newControls(),
		published: counter("tailrace_published_events_total", "Events that the broker acknowledged to this process.", "topic"),
		refused:   counter("tailrace_event_failures_total", "Times that an event has failed: the broker refused it for good.", "topic"),
		sends:     counter("tailrace_send_attempts_total", "Attempts to send a batch, by outcome: ok or error.", "topic", "outcome"),
		latency:   &latencies{byTopic: map[string]*tally{}},
		outcomes: counter("tailrace_handler_messages_total",
			"Messages by outcome: applied, duplicate, held, error (one attempt), abandoned (a function that ignored its timeout), parked or dead.", "handler", "outcome"),
		skipped: counter("tailrace_handler_skipped_messages_total",
			"Messages that a handler had no route for. Types past its first 100 count as (other).", "handler", "topic", "type"),
		handlerTime: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tailrace_handler_duration_seconds", Help: "Time of one attempt at a message or a batch, by outcome: applied or error.",
			Buckets: buckets[:15],
		}, []string{"handler", "outcome"}),
		housekeepingFailures: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "tailrace_cleanup_failures_total", Help: "Passes of cleanup that failed in this process.",
		}),
	}
}

func (p *process) collectors() []prometheus.Collector {
	return append(p.controls.collectors(), p.published, p.refused, p.sends, p.latency, p.outcomes, p.skipped, p.handlerTime, p.housekeepingFailures)
}

// HousekeepingFailed counts one failed pass of housekeeping.
func (c *Collector) HousekeepingFailed() { c.process.housekeepingFailures.Inc() }

// ObserveSend counts one send.
func (c *Collector) ObserveSend(send observe.Send) {
	p := c.process
	topic := p.topics.label(send.Topic)
	p.published.WithLabelValues(topic).Add(float64(len(send.Latencies)))
	p.refused.WithLabelValues(topic).Add(float64(send.Refused))
	succeeded, failed := p.sends.WithLabelValues(topic, "ok"), p.sends.WithLabelValues(topic, "error")
	if send.Err != nil {
		failed.Inc()
	} else {
		succeeded.Inc()
	}
	p.latency.add(topic, send.Latencies)
}

// HandlerObserver counts a handler's outcomes. Each starts at zero, so that Prometheus
// sees the first as an increase.
func (c *Collector) HandlerObserver(spec consume.Spec) consume.Observer {
	handler, observeGate := spec.Name, c.process.controls.observer(spec)
	counts := map[consume.Outcome]prometheus.Counter{}
	times := map[consume.Outcome]prometheus.Observer{}
	for _, outcome := range consume.Outcomes {
		counts[outcome] = c.process.outcomes.WithLabelValues(handler, string(outcome))
	}
	for _, outcome := range []consume.Outcome{consume.Applied, consume.Failed} {
		times[outcome] = c.process.handlerTime.WithLabelValues(handler, string(outcome))
	}
	return func(outcome consume.Outcome, messages int, took time.Duration) {
		if count, known := counts[outcome]; known {
			count.Add(float64(messages))
		} else {
			observeGate(outcome, messages, took)
		}
		if histogram, timed := times[outcome]; timed {
			histogram.Observe(took.Seconds())
		}
	}
}

// SkipObserver counts the messages that a handler skips.
func (c *Collector) SkipObserver(handler string) consume.SkipObserver {
	return func(topic, eventType string, messages int) {
		c.process.skipped.WithLabelValues(handler, topic, eventType).Add(float64(messages))
	}
}

const (
	// maxTopics bounds the values of the label topic: any publisher can name a new one.
	maxTopics = 100
	// otherTopics stands for the rest. It is no legal name of a topic.
	otherTopics = "(other)"
)

// topicLabels gives the first maxTopics topics a label of their own.
type topicLabels struct {
	mu    sync.Mutex
	known map[string]bool
}

func (t *topicLabels) label(topic string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.known == nil {
		t.known = map[string]bool{}
	}
	if !t.known[topic] && len(t.known) == maxTopics {
		return otherTopics
	}
	t.known[topic] = true
	return topic
}
