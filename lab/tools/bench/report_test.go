package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheReportGivesMediansAndTheirRatios(t *testing.T) {
	t.Parallel()
	ran := func(name string, seconds int) sample {
		return sample{Name: name, Label: name + " <&>", Events: 120_000, Elapsed: time.Duration(seconds) * time.Second}
	}
	dir := t.TempDir()
	require.NoError(t, result{
		Row:     "drain",
		Samples: []sample{ran("a", 4), ran("b", 30), ran("a", 1), ran("b", 60), ran("a", 2)},
		Comparisons: []comparison{
			{Metric: rate, Of: "a", Over: "b"},
			{Metric: rate, Of: "a", Over: "absent"},
			{Metric: memory, Of: "a"},
		},
	}.save(dir))
	require.NoError(t, publish(dir, filepath.Join(dir, "chart.svg")))

	written, err := os.ReadFile(filepath.Join(dir, "results.md"))
	require.NoError(t, err)
	report := regexp.MustCompile(` +`).ReplaceAllString(string(written), " ")
	require.Contains(t, report, "| 3 | 60,000 (30,000 to 120,000) |")
	require.Contains(t, report, "| 20.0× |")
	require.Equal(t, 1, strings.Count(report, ": a <&>"), "what did not run, or was not measured, is not compared")

	svg, err := os.ReadFile(filepath.Join(dir, "chart.svg"))
	require.NoError(t, err)
	var chart struct {
		Bars []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	require.NoError(t, xml.Unmarshal(svg, &chart))
	require.Len(t, chart.Bars, 3, "the background and two bars")
	require.Equal(t, []string{"440.0", "22.0"}, []string{chart.Bars[1].Width, chart.Bars[2].Width})
}

func TestEveryComparisonNamesItsRowsContenders(t *testing.T) {
	t.Parallel()
	for _, r := range allRows() {
		known := append(r.contenderNames(), "", "minute 1", "minute 10", "on-live", "call-live", "quiet")
		for _, comparison := range r.comparisons {
			require.Subset(t, known, []string{comparison.Of, comparison.Over}, r.name)
		}
	}
}

func TestFlagsAreTakenAsTypedOrRefusedByName(t *testing.T) {
	t.Parallel()
	o, err := parseFlags([]string{"-rows", " Drain, consume,", "-kafka", "Apache"}, io.Discard)
	require.NoError(t, err)
	require.Len(t, o.rows, 2)
	require.True(t, o.apache)

	for want, args := range map[string][]string{
		`no row "drian"`:       {"-rows", "drian"},
		`no contender "batch"`: {"-only", "batch"},
		`-kafka is "redpanda"`: {"-kafka", "redpanda"},
		`must be at least 1`:   {"-shrink", "0"},
		`"consume" is not a`:   {"consume"},
		`name one with -out`:   {"-chart", "c.svg"},
	} {
		_, err := parseFlags(args, io.Discard)
		require.ErrorContains(t, err, want)
	}
}
