package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// result is a measured row.
type result struct {
	Row, Title, Setting string
	Samples             []sample
	Comparisons         []comparison
}

// metric is one figure of a sample.
type metric string

const (
	rate        metric = "events/s"
	p50         metric = "p50 ms"
	p99         metric = "p99 ms"
	ownCPU      metric = "CPU µs/event"
	postgresCPU metric = "PostgreSQL CPU µs/event"
	memory      metric = "peak MB"
)

// The metrics of [sample.Figures].
const (
	seconds       metric = "seconds"
	longestWait   metric = "longest wait, % of the drain"
	ordinaryWait  metric = "longest wait of an ordinary event, s"
	longestWrite  metric = "longest write, ms"
	standstill    metric = "longest standstill, s"
	behind        metric = "events behind"
	heap          metric = "peak heap MB"
	connections   metric = "peak connections"
	failedProbes  metric = "failed probes, %"
	failedCalls   metric = "failed calls"
	overLimit     metric = "calls over the limit (429)"
	fullSpeed     metric = "to 80% of full speed, s"
	repeatedCalls metric = "repeated calls"
	roundTrips    metric = "database round trips/s"
	databaseConns metric = "database connections"
	kafkaConns    metric = "Kafka connections"
)

var metrics = []metric{
	rate, p50, p99, ownCPU, postgresCPU, memory,
	seconds, longestWait, longestWrite, ordinaryWait, standstill, behind, heap, connections, failedProbes, failedCalls, overLimit, fullSpeed, repeatedCalls,
	roundTrips, databaseConns, kafkaConns,
}

func (s sample) value(m metric) float64 {
	if value, ok := s.Figures[m]; ok {
		return value
	}
	events := float64(s.Events)
	return map[metric]float64{
		rate:        ratio(events, s.Elapsed.Seconds()),
		p50:         milliseconds(s.P50),
		p99:         milliseconds(s.P99),
		ownCPU:      ratio(float64(s.CPU.Microseconds()), events),
		postgresCPU: ratio(float64(s.PostgresCPU.Microseconds()), events),
		memory:      float64(s.PeakBytes) / 1e6,
	}[m]
}

// ratio is zero, which stands for not measured, if there is nothing to divide by.
func ratio(of, over float64) float64 {
	if over == 0 {
		return 0
	}
	return of / over
}

func (s sample) has(m metric) bool {
	_, own := s.Figures[m]
	return own || s.value(m) != 0
}

// format writes a value of one of the sample's metrics.
func (s sample) format(m metric, value float64) string {
	if s.has(m) && value == math.Trunc(value) && s.Figures != nil {
		return thousands(int(value))
	}
	return figure(value)
}

func (s sample) String() string {
	var parts []string
	for _, m := range metrics {
		if s.has(m) {
			parts = append(parts, fmt.Sprintf("%s %s", m, s.format(m, s.value(m))))
		}
	}
	return strings.TrimSuffix(strings.Join(append(parts, s.Note), "; "), "; ")
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// series is the runs of one contender.
type series []sample

func (r result) series(name string) series {
	return slices.DeleteFunc(slices.Clone(r.Samples), func(s sample) bool { return s.Name != name })
}

func (r result) allSeries() (all []series) {
	for i, s := range r.Samples {
		if slices.IndexFunc(r.Samples, func(other sample) bool { return other.Name == s.Name }) == i {
			all = append(all, r.series(s.Name))
		}
	}
	return all
}

func (s series) spread(m metric) (lowest, median, highest float64) {
	values := make([]float64, len(s))
	for i, run := range s {
		values[i] = run.value(m)
	}
	slices.Sort(values)
	last := len(values) - 1
	return values[0], (values[last/2] + values[(last+1)/2]) / 2, values[last]
}

func (s series) median(m metric) float64 {
	_, median, _ := s.spread(m)
	return median
}

// note is the first that a run has, and how many have one.
func (s series) note() string {
	noted := slices.DeleteFunc(slices.Clone(s), func(run sample) bool { return run.Note == "" })
	switch {
	case len(noted) == 0:
		return ""
	case len(noted) < len(s):
		return fmt.Sprintf("%s (%d of %d runs)", noted[0].Note, len(noted), len(s))
	}
	return noted[0].Note
}

// headline is the metric that the row is about.
func (r result) headline() metric {
	if len(r.Comparisons) > 0 && slices.ContainsFunc(r.Samples, func(s sample) bool { return s.Figures != nil }) {
		return r.Comparisons[0].Metric
	}
	if slices.ContainsFunc(r.Samples, func(s sample) bool { return s.P99 != 0 }) {
		return p99
	}
	return rate
}

// comparison is one contender's median, or its ratio to another's.
type comparison struct {
	Metric   metric
	Of, Over string
}

// compare returns c's row of a table, or nil if its figures were not measured.
func (r result) compare(c comparison) []string {
	of, over := r.series(c.Of), r.series(c.Over)
	if len(of) == 0 || c.Over != "" && len(over) == 0 || of.median(c.Metric) == 0 {
		return nil
	}
	what, value, unit := fmt.Sprintf("%s: %s", c.Metric, of[0].Label), of.median(c.Metric), ""
	if c.Over != "" {
		what, value, unit = what+" ÷ "+over[0].Label, ratio(value, over.median(c.Metric)), "×"
	}
	if note := of.note(); note != "" {
		what += " (" + note + ")"
	}
	return []string{what, figure(value) + unit}
}
