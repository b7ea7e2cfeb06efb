package metrics_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

const (
	alerts     = "../../deploy/prometheus/alerts.yml"
	alertTests = "../../deploy/prometheus/alerts_test.yml"
	grafana    = "../../deploy/grafana/tailrace.json"
	runbook    = "../../docs/operating.md"
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}

// find returns the first group of each match, of which there must be some.
func find(t *testing.T, pattern, in string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(in, -1) {
		found = append(found, match[1])
	}
	require.NotEmpty(t, found, pattern)
	return found
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	path, err := exec.LookPath("promtool")
	require.NoError(t, err, "install it with: apt-get install prometheus")
	output, err := exec.CommandContext(t.Context(), path, args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestTheAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	promtool(t, "test", "rules", alertTests)
}

func TestEachAlertHasATestAndAnEntryInTheRunbook(t *testing.T) {
	t.Parallel()
	names := find(t, `- alert: (\w+)`, read(t, alerts))
	require.ElementsMatch(t, names, find(t, `(?m)^### (Tailrace\w+)$`, read(t, runbook)))
	require.Subset(t, find(t, `alertname: (\w+)`, read(t, alertTests)), names)
	require.Equal(t, strings.ToLower(fmt.Sprint(names)), fmt.Sprint(find(t, `operating.md#(\w+)`, read(t, alerts))))
}

func TestTheMetricsThatAreNamedExistAndAreAllInTheManual(t *testing.T) {
	t.Parallel()
	collector, _ := newCollector(t, testenv.DatabaseURL(t))
	descriptions := make(chan *prometheus.Desc, 1000)
	collector.Describe(descriptions)
	close(descriptions)
	var existing []string
	for description := range descriptions {
		existing = append(existing, find(t, `fqName: "(\w+)"`, description.String())...)
	}

	const metric = `\b(tailrace_\w+?)(?:_bucket)?\b`
	for _, path := range []string{alerts, alertTests, grafana, runbook} {
		require.Subset(t, existing, find(t, metric, read(t, path)), path)
	}
	require.Subset(t, find(t, metric, read(t, runbook)), existing)
}

func TestGrafanasQueriesAreValidPromQL(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(read(t, grafana)), &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	rules := "groups:\n- name: grafana\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	path := filepath.Join(t.TempDir(), "rules.yml")
	require.NoError(t, os.WriteFile(path, []byte(rules), 0o600))
	promtool(t, "check", "rules", path)
}
