package metrics

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// latencies is a histogram that takes a whole batch under one lock. The stock one
// costs several atomic writes an event, while the topic's next send waits.
type latencies struct {
	mu      sync.Mutex
	byTopic map[string]*tally
}

type tally struct {
	counts [len(buckets) + 1]uint64 // the last is above every bound
	sum    float64
}

func (l *latencies) add(topic string, batch []time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.byTopic[topic]
	if t == nil {
		t = &tally{}
		l.byTopic[topic] = t
	}
	for _, latency := range batch {
		seconds, bucket := latency.Seconds(), 0
		for bucket < len(buckets) && seconds > buckets[bucket] {
			bucket++
		}
		t.counts[bucket]++
		t.sum += seconds
	}
}

func (*latencies) desc() *prometheus.Desc {
	return prometheus.NewDesc("tailrace_publish_latency_seconds",
		"Time from an event's publishing, inside its transaction, to the broker's acknowledgement.", []string{"topic"}, nil)
}

func (l *latencies) Describe(out chan<- *prometheus.Desc) { out <- l.desc() }

func (l *latencies) Collect(out chan<- prometheus.Metric) {
	for _, histogram := range l.histograms() {
		out <- histogram
	}
}

func (l *latencies) histograms() (all []prometheus.Metric) {
	desc := l.desc()
	l.mu.Lock()
	defer l.mu.Unlock()
	for topic, t := range l.byTopic {
		var count uint64
		upTo := make(map[float64]uint64, len(buckets))
		for i, bound := range buckets {
			count += t.counts[i]
			upTo[bound] = count
		}
		all = append(all, prometheus.MustNewConstHistogram(desc, count+t.counts[len(buckets)], t.sum, upTo, topic))
	}
	return all
}
