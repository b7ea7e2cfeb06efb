package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
)

var record = flag.Bool("record", false, "add what is new to testdata/surface.txt")

// What apidiff does for Go programs, this does for scripts, dashboards and alerts.
func TestNoCommandFlagRouteFieldOrMetricDisappears(t *testing.T) {
	const path = "testdata/surface.txt"
	s := newShell(t)
	a, err := app.New(s.db, config.Config{})
	require.NoError(t, err)
	now := slices.Concat(commandsUnder(new(cli).rootCommand()), exitCodes(), variables(), jsonFields(), routes(t, a.AdminHandler()), metricNames(t, a.Metrics()))
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	recorded := strings.FieldsFunc(string(content), func(r rune) bool { return r == '\n' })

	require.Empty(t, without(recorded, now), "these were released, and somebody relies on them: put them back")
	if *record {
		require.NoError(t, os.WriteFile(path, []byte(strings.Join(slices.Sorted(slices.Values(now)), "\n")+"\n"), 0o600))
		return
	}
	require.Empty(t, without(now, recorded), "these are new: go test ./cmd/tailrace -run Disappears -record")
}

func without(lines, others []string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
}

func commandsUnder(cmd *cobra.Command) []string {
	lines := []string{"command " + cmd.CommandPath()}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		lines = append(lines, "flag "+cmd.CommandPath()+" --"+f.Name)
		if f.Shorthand != "" {
			lines = append(lines, "flag "+cmd.CommandPath()+" -"+f.Shorthand)
		}
	})
	for _, sub := range cmd.Commands() {
		lines = append(lines, commandsUnder(sub)...)
	}
	return lines
}

func exitCodes() (lines []string) {
	for meaning, code := range map[string]int{
		"failure": exitFailure, "usage": exitUsage, "not found": exitNotFound, "problems": exitProblems, "declined": exitDeclined,
	} {
		lines = append(lines, fmt.Sprint("exit ", code, " ", meaning))
	}
	return lines
}

func variables() (lines []string) {
	for _, s := range new(config.Config).Settings() {
		lines = append(lines, "variable "+s.Name)
	}
	return lines
}

// jsonFields lists the fields of each filter and of each operation's result.
func jsonFields() []string {
	lines := slices.Concat(fieldsOf("filter", reflect.TypeFor[admin.Filter]()), fieldsOf("history-filter", reflect.TypeFor[admin.HistoryFilter]()))
	for method := range reflect.TypeFor[*admin.Admin]().Methods() {
		if method.Type.NumOut() == 2 {
			lines = append(lines, fieldsOf(strings.ToLower(method.Name), method.Type.Out(0))...)
		}
	}
	return lines
}

func fieldsOf(path string, t reflect.Type, within ...reflect.Type) (lines []string) {
	switch {
	case t == reflect.TypeFor[time.Time](), t == reflect.TypeFor[[]byte](), t.Kind() == reflect.String:
		return []string{"json " + path + " string"}
	case t.Kind() == reflect.Bool:
		return []string{"json " + path + " boolean"}
	case t == reflect.TypeFor[json.RawMessage]():
		return []string{"json " + path + " object"}
	case t.Kind() == reflect.Pointer:
		return fieldsOf(path, t.Elem(), within...)
	case t.Kind() == reflect.Slice:
		return fieldsOf(path+"[]", t.Elem(), within...)
	case t.Kind() == reflect.Map, slices.Contains(within, t):
		return []string{"json " + path + " object"}
	case t.Kind() != reflect.Struct:
		return []string{"json " + path + " number"}
	}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); !field.Anonymous {
			lines = append(lines, fieldsOf(path+"."+name, field.Type, append(within, t)...)...)
		}
	}
	return lines
}

// routes tries each, since a ServeMux cannot be listed.
func routes(t *testing.T, handler http.Handler) (lines []string) {
	for _, route := range []string{
		"GET /healthz", "GET /readyz", "GET /metrics", "GET /", "GET /trace?id=", "GET /api/status", "GET /api/doctor",
		"GET /api/trace?id=", "GET /api/show?id=", "GET /api/audit?limit=&after=",
		"GET /api/list?id=&state=&topic=&handler=&key=&error=&group=&since=&until=&limit=&after=",
		"POST /api/replay", "POST /api/discard", "POST /api/resend", "POST /api/erase", "POST /api/peer",
		"GET /api/map", "GET /api/change?id=", "GET /api/payload?id=&handler=", "GET /api/audit?search=&before=", "GET /api/list?before=",
		"GET /api/verify?id=&topic=&key=&since=&until=",
	} {
		method, target, _ := strings.Cut(route, " ")
		r := httptest.NewRequestWithContext(t.Context(), method, target, strings.NewReader(`{"filter": {}, "reason": "", "dry_run": true}`))
		r.Host, r.RemoteAddr = "localhost", "127.0.0.1:4000"
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, r)
		if regexp.MustCompile(`is empty|nothing says what|has no id|not the id of a change`).Match(answer.Body.Bytes()) || answer.Code == http.StatusOK {
			lines = append(lines, "route "+route)
		}
	}
	return lines
}

func metricNames(t *testing.T, collector prometheus.Collector) (lines []string) {
	descriptions := make(chan *prometheus.Desc, 1000)
	collector.Describe(descriptions)
	close(descriptions)
	for description := range descriptions {
		match := regexp.MustCompile(`fqName: "(\w+)".*variableLabels: (\{.*?\})`).FindStringSubmatch(description.String())
		require.NotNil(t, match, description)
		lines = append(lines, "metric "+match[1]+match[2])
	}
	return lines
}
