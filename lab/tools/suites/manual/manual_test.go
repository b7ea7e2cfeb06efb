// Package manual tests that the documentation is true of the code.
package manual

import (
	"cmp"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
)

const root = "../../../.."

var update = flag.Bool("update", false, "rewrite the table in docs/settings.md")

// files returns the contents of the repository's files with one of the endings.
func files(t *testing.T, endings ...string) map[string]string {
	found := map[string]string{}
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".cache", "node_modules", "target", "dist", "testdata"}, entry.Name()):
			return filepath.SkipDir
		case slices.Contains(endings, filepath.Ext(path)):
			content, err := os.ReadFile(path)
			found[path] = string(content)
			return err
		}
		return nil
	}))
	require.NotEmpty(t, found)
	return found
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }

func TestGoCodeInTheManualIsCompiledCode(t *testing.T) {
	var sources []string
	for _, source := range files(t, ".go") {
		sources = append(sources, squeeze(source))
	}
	blocks := 0
	for path, page := range files(t, ".md") {
		for _, block := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(page, -1) {
			blocks++
			code := squeeze(block[1])
			assert.True(t, slices.ContainsFunc(sources, func(source string) bool { return strings.Contains(source, code) }),
				"%s has code that is in no .go file:\n%s", path, block[1])
		}
	}
	require.Positive(t, blocks)
}

func TestNoLinkIsDead(t *testing.T) {
	fenced, link := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`"), regexp.MustCompile(`\]\(([^)#]*)(?:#([^)]*))?\)`)
	for path, page := range files(t, ".md") {
		for _, found := range link.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
			if strings.Contains(found[1], "://") {
				continue
			}
			target := filepath.Join(filepath.Dir(path), cmp.Or(found[1], filepath.Base(path)))
			if _, err := os.Stat(target); assert.NoError(t, err, "a link in %s", path) && found[2] != "" {
				assert.Contains(t, anchors(t, target), found[2], "a link in %s to %s", path, target)
			}
		}
	}
}

func anchors(t *testing.T, path string) (names []string) {
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllSubmatch(page, -1) {
		name := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(string(heading[1])), "")
		names = append(names, strings.ReplaceAll(name, " ", "-"))
	}
	return names
}

func TestSettingsPageListsTheSettings(t *testing.T) {
	var table strings.Builder
	table.WriteString("| Variable | Field | Default | Meaning |\n|---|---|---|---|\n")
	for _, s := range new(config.Config).Settings() {
		fmt.Fprintf(&table, "| `%s`%s | `%s` | %s | %s |\n", s.Name, map[bool]string{true: " †"}[s.Secret], s.Field, s.Default, s.Help)
	}
	path := filepath.Join(root, "docs", "settings.md")
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	present := regexp.MustCompile(`(?m)^\| Variable \|.*\n(\|.*\n)*`).Find(page)
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(page), string(present), table.String(), 1)), 0o644))
		return
	}
	require.Equal(t, table.String(), string(present), "run: go -C lab/tools test ./suites/manual -update")
}

// A variable that is no setting is ignored, so a hint or a test that names one fails silently.
func TestOnlyVariablesThatExistAreNamed(t *testing.T) {
	var known []string
	for _, s := range new(config.Config).Settings() {
		known = append(known, s.Name)
		if s.Secret {
			known = append(known, s.Name+"_FILE")
		}
	}
	// Those of the tests and the benchmark, and those that Kafka Connect reads.
	others := regexp.MustCompile(`^TAILRACE_(TEST|BENCH|DEBEZIUM)_`)
	for path, content := range files(t, ".md", ".yml", ".go", ".sql", ".html", ".properties") {
		if strings.HasSuffix(path, "nobroker_test.go") {
			continue // it mistypes them on purpose
		}
		for _, name := range regexp.MustCompile(`TAILRACE_[A-Z_]*[A-Z]\b`).FindAllString(content, -1) {
			assert.True(t, slices.Contains(known, name) || others.MatchString(name), "%s names %s, which is no setting", path, name)
		}
	}
}

func TestEachPublicPackageHasAnOverviewAndAnExample(t *testing.T) {
	private := regexp.MustCompile(`/(internal|cmd|lab|examples|dashboard|metrics|kafkaclient)(/|$)`)
	sources := map[string]string{}
	for path, source := range files(t, ".go") {
		if dir := filepath.Dir(path); !private.MatchString(dir) {
			sources[dir] += source
		}
	}
	require.Contains(t, sources, filepath.Join(root, "app"))
	for dir, source := range sources {
		assert.True(t, strings.Contains(source, "// Package "+filepath.Base(dir)+" "), "%s has no overview", dir)
		assert.True(t, strings.Contains(source, "\nfunc Example") || filepath.Base(dir) == "drivers", "%s has no Example", dir)
	}
}

func TestImportingAppLinksNothingOptional(t *testing.T) {
	output, err := exec.Command("go", "-C", root, "list", "-deps", "./app").CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "watermill-kafka")
	require.Empty(t, regexp.MustCompile(`(?m)^.*(franz-go|avro|jsonschema|protocompile|components/cqrs|amqp|jackc|gorm|spf13|chromedp|testify|goleak).*$|^testing$`).FindAllString(string(output), -1))
}

func TestNoSourceFileIsOverSixHundredLines(t *testing.T) {
	for path, source := range files(t, ".go", ".sql", ".js", ".ts", ".java", ".html", ".css") {
		assert.LessOrEqual(t, strings.Count(source, "\n"), 600, path)
	}
}
