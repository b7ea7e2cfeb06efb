package main

import (
	"fmt"
	"slices"
	"time"
)

// result is a measured row.
type result struct {
	Row, Title, Setting string
	Samples             []sample
	Targets             []target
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

var metrics = []metric{rate, p50, p99, ownCPU, postgresCPU, memory}

func (s sample) value(m metric) float64 {
	events := float64(s.Events)
	return map[metric]float64{
		rate:        events / s.Elapsed.Seconds(),
		p50:         milliseconds(s.P50),
		p99:         milliseconds(s.P99),
		ownCPU:      float64(s.CPU.Microseconds()) / events,
		postgresCPU: float64(s.PostgresCPU.Microseconds()) / events,
		memory:      float64(s.PeakBytes) / 1e6,
	}[m]
}

func (s sample) String() string {
	if s.P99 != 0 {
		return fmt.Sprintf("p50 %s ms, p99 %s ms", figure(s.value(p50)), figure(s.value(p99)))
	}
	return fmt.Sprintf("%s events/s, %s MB", figure(s.value(rate)), figure(s.value(memory)))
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

// headline is the metric that the row is about.
func (r result) headline() metric {
	if slices.ContainsFunc(r.Samples, func(s sample) bool { return s.P99 != 0 }) {
		return p99
	}
	return rate
}

// target bounds one contender's median, or its ratio to another's. With no
// bound it is only reported.
type target struct {
	Metric          metric
	Of, Over        string
	AtLeast, AtMost float64
}

// judge returns the target's row of a table, or nil if its figures were not measured.
func (r result) judge(t target) []string {
	of, over := r.series(t.Of), r.series(t.Over)
	if len(of) == 0 || t.Over != "" && len(over) == 0 || of.median(t.Metric) == 0 {
		return nil
	}
	what, value, unit := fmt.Sprintf("%s: %s", t.Metric, of[0].Label), of.median(t.Metric), ""
	if t.Over != "" {
		what, value, unit = what+" ÷ "+over[0].Label, value/over.median(t.Metric), "×"
	}
	var bound string
	var met bool
	switch {
	case t.AtLeast > 0:
		bound, met = fmt.Sprintf("at least %g%s", t.AtLeast, unit), value >= t.AtLeast
	case t.AtMost > 0:
		bound, met = fmt.Sprintf("at most %g%s", t.AtMost, unit), value <= t.AtMost
	default:
		return []string{what, figure(value) + unit, "", ""}
	}
	return []string{what, figure(value) + unit, bound, map[bool]string{true: "met", false: "MISSED"}[met]}
}
