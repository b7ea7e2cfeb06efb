package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// figure writes a number with the digits that mean something.
func figure(value float64) string {
	switch {
	case value == 0:
		return "–"
	case value < 10:
		return fmt.Sprintf("%.2f", value)
	case value < 100:
		return fmt.Sprintf("%.1f", value)
	}
	return thousands(int(math.Round(value)))
}

func thousands(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", thousands(n/1000), n%1000)
}

// markdown reads well in a terminal too.
func (r result) markdown() string {
	all, headline := r.allSeries(), r.headline()
	shown := slices.DeleteFunc(slices.Clone(metrics), func(m metric) bool {
		return !slices.ContainsFunc(r.Samples, func(s sample) bool { return s.has(m) })
	})
	figures := [][]string{{"contender", "events", "runs"}}
	for _, m := range shown {
		figures[0] = append(figures[0], string(m))
	}
	var notes string
	for _, s := range all {
		if note := s.note(); note != "" {
			notes += fmt.Sprintf("\n%s: %s.\n", s[0].Label, note)
		}
		line := []string{s[0].Label, thousands(s[0].Events), strconv.Itoa(len(s))}
		for _, m := range shown {
			lowest, median, highest := s.spread(m)
			cell := s[0].format(m, median)
			if m == headline && len(s) > 1 {
				cell += fmt.Sprintf(" (%s to %s)", figure(lowest), figure(highest))
			}
			line = append(line, cell)
		}
		figures = append(figures, line)
	}
	text := fmt.Sprintf("### %s\n\n%s.\n\n%s", r.Title, r.Setting, markdownTable(figures)+notes)

	compared := [][]string{{"comparison", "measured"}}
	for _, c := range r.Comparisons {
		if line := r.compare(c); line != nil {
			compared = append(compared, line)
		}
	}
	if len(compared) > 1 {
		text += "\n" + markdownTable(compared)
	}
	return text
}

// markdownTable takes the heading first, and aligns all but the first column right.
func markdownTable(lines [][]string) string {
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	rule := []string{strings.Repeat("-", widths[0])}
	for _, width := range widths[1:] {
		rule = append(rule, strings.Repeat("-", width-1)+":")
	}
	var out strings.Builder
	for _, line := range slices.Insert(slices.Clone(lines), 1, rule) {
		fmt.Fprintf(&out, "| %-*s |", widths[0], line[0])
		for i, cell := range line[1:] {
			fmt.Fprintf(&out, " %*s |", widths[i+1], cell)
		}
		out.WriteByte('\n')
	}
	return out.String()
}

// save keeps the result in dir, if there is one, in place of the row's last.
func (r result) save(dir string) error {
	if dir == "" {
		return nil
	}
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err := errors.Join(err, os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, r.Row+".json"), encoded, 0o644)
}

// publish gathers the results in dir, so that the rows can be measured in several sittings.
func publish(dir, chart string) error {
	if dir == "" {
		return nil
	}
	var results []result
	var sections []string
	for _, row := range allRows() {
		encoded, err := os.ReadFile(filepath.Join(dir, row.name+".json"))
		if errors.Is(err, os.ErrNotExist) {
			continue
		}
		var r result
		if err := errors.Join(err, json.Unmarshal(encoded, &r)); err != nil {
			return fmt.Errorf("read the result of %s: %w", row.name, err)
		}
		results, sections = append(results, r), append(sections, r.markdown())
	}
	if err := os.WriteFile(filepath.Join(dir, "results.md"), []byte(strings.Join(sections, "\n")), 0o644); err != nil || chart == "" {
		return err
	}
	return os.WriteFile(chart, []byte(drawChart(results)), 0o644)
}
