package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTheReportGivesMediansAndJudgesTheirRatios(t *testing.T) {
	t.Parallel()
	ran := func(name string, seconds int) sample {
		return sample{Name: name, Label: name + " <&>", Events: 120_000, Elapsed: time.Duration(seconds) * time.Second}
	}
	dir := t.TempDir()
	require.NoError(t, result{
		Row:     "drain",
		Samples: []sample{ran("a", 4), ran("b", 30), ran("a", 1), ran("b", 60), ran("a", 2)},
		Targets: []target{
			{Metric: rate, Of: "a", Over: "b", AtLeast: 20},
			{Metric: rate, Of: "a", Over: "b", AtLeast: 21},
			{Metric: rate, Of: "a", Over: "absent", AtLeast: 22},
			{Metric: memory, Of: "a", AtMost: 150},
		},
	}.save(dir))
	require.NoError(t, publish(dir, filepath.Join(dir, "chart.svg")))

	written, err := os.ReadFile(filepath.Join(dir, "results.md"))
	require.NoError(t, err)
	report := regexp.MustCompile(` +`).ReplaceAllString(string(written), " ")
	require.Contains(t, report, "| 3 | 60,000 (30,000 to 120,000) |")
	require.Contains(t, report, "| 20.0× | at least 20× | met |")
	require.Contains(t, report, "| 20.0× | at least 21× | MISSED |")
	require.NotContains(t, report, "22×", "a contender that did not run is not judged")
	require.NotContains(t, report, "150", "a figure that was not measured meets no target")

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

func TestEveryTargetNamesItsRowsContenders(t *testing.T) {
	t.Parallel()
	for _, r := range allRows() {
		known := append(r.contenderNames(), "", "minute 1", "minute 10", "on-live", "call-live", "quiet")
		for _, target := range r.targets {
			require.Subset(t, known, []string{target.Of, target.Over}, r.name)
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
