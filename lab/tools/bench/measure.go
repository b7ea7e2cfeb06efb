package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// row is one comparison: the same work done by several contenders.
type row struct {
	name, title string
	broker      brokerKind
	partitions  int // in place of -partitions
	contenders  []contender
	comparisons []comparison
	// once is for a row whose one run already holds many measurements.
	once bool
}

type contender struct {
	name  string // for flags and comparisons
	label string // for readers
	run   runFunc
}

// runFunc makes one run. Most give one sample; one that gives several names them.
type runFunc func(context.Context, *trial) ([]sample, error)

func (r row) contenderNames() (names []string) {
	for _, c := range r.contenders {
		names = append(names, c.name)
	}
	return names
}

// sample is what one checked run measured. A zero was not measured.
type sample struct {
	Name, Label string
	Events      int
	Elapsed     time.Duration
	P50, P99    time.Duration
	usage
	// Figures are a row's own. Here a zero was measured.
	Figures map[metric]float64 `json:",omitempty"`
	// Note says why the figures are only bounds: the run was cut short.
	Note string `json:",omitempty"`
}

func (s *sample) set(m metric, value float64) {
	if s.Figures == nil {
		s.Figures = map[metric]float64{}
	}
	s.Figures[m] = value
}

func (s *sample) noteUnless(ok bool, note string) {
	if !ok {
		s.Note = strings.TrimPrefix(s.Note+"; "+note, "; ")
	}
}

// measure gives the contenders turns, so that a change in the machine's speed
// falls on all of them.
func (r *rig) measure(ctx context.Context, row row, progress io.Writer) (result, error) {
	defer r.stopBrokers()
	res := result{Row: row.name, Title: row.title, Comparisons: row.comparisons}
	spent, last := map[string]time.Duration{}, map[string]time.Duration{}
	for round := range r.rounds {
		for _, c := range row.contenders {
			if len(r.only) > 0 && !slices.Contains(r.only, c.name) {
				continue
			}
			// A JVM gets faster from run to run, so its first must not be its only one.
			if round > 0 && (row.once || row.broker != apacheKafka && spent[c.name]+last[c.name] > r.budget) {
				continue
			}
			began := time.Now()
			samples, setting, err := r.try(ctx, row, c)
			if err != nil {
				return res, fmt.Errorf("%s: %w", c.name, err)
			}
			took := time.Since(began)
			spent[c.name], last[c.name] = spent[c.name]+took, took
			res.Setting = setting
			for _, s := range samples {
				if s.Name == "" {
					s.Name, s.Label = c.name, c.label
				}
				res.Samples = append(res.Samples, s)
				fmt.Fprintf(progress, "%s, round %d, %s: %s (%s with set-up and check)\n", row.name, round+1, s.Name, s, took.Round(time.Second))
			}
		}
	}
	return res, nil
}
