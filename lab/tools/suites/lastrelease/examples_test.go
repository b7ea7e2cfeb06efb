//go:build upgrade

package lastrelease

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	library    = "github.com/tailrace-go/tailrace"
	userModule = "example.com/user"
)

// examples matches the files that a user may have copied from, and a helper of their tests.
var examples = regexp.MustCompile(`^(handlers|cmd/orders|examples/quickstart|internal/suites/secured|internal/wait)/|/example\w*_test\.go$`)

// upgradeSteps is all that a user has to change in them. The changelog must mention each.
var upgradeSteps = []struct{ changelog, file, before, after string }{
	{
		"idempotency key", "handlers/service_test.go",
		`require.Equal(t, []string{s.Messages("stock.reserved")[0].UUID}, s.charges)`, `require.Len(t, s.charges, 1)`,
	},
	{"privileges", "migrations/example_test.go", "// Output:", "// It prints these, and those that new features need:"},
}

// imports lets the copies find each other, and today's test servers.
var imports = strings.NewReplacer(
	`"`+library+`/handlers"`, `"`+userModule+`/handlers"`,
	`"`+library+`/internal/wait"`, `"`+userModule+`/internal/wait"`,
	`"`+library+`/internal/testenv"`, `"`+library+`/lab/testenv"`,
	`"`+library+`/internal/servers"`, `"`+library+`/lab/servers"`,
)

// testServer gives the examples of tailracetest their PostgreSQL.
const testServer = `package tailracetest_test

import (
	"testing"

	"` + library + `/config"
	"` + library + `/lab/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func onServer(t testing.TB) config.Config { return config.Config{DatabaseURL: testenv.DatabaseURL(t)} }
`

// interopHelper lets the test of the NestJS and Spring examples compile. It is not run here.
const interopHelper = `package interop

import (
	"database/sql"
	"testing"

	"` + library + `/config"
)

var migrated func(*testing.T) (*sql.DB, config.Config)
`

func TestTheLastReleasesExamplesPassOnThisCode(t *testing.T) {
	t.Parallel()
	require.NoError(t, unpack())
	dir := filepath.Join(workDir, "user")
	require.NoError(t, os.RemoveAll(dir))
	write := func(name, content string) {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o750))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	}

	var copied strings.Builder
	require.NoError(t, fs.WalkDir(os.DirFS(last.source), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && examples.MatchString(name) {
			source := read(t, filepath.Join(last.source, name))
			copied.WriteString(source)
			write(name, imports.Replace(source))
		}
		return err
	}))
	code := squeeze(copied.String())
	for _, block := range inManual(t, "(?s)```go\n(.*?)```") {
		assert.True(t, strings.Contains(code, squeeze(block)), "no file that is tested here has this code of the manual:\n%s", block)
	}

	for _, step := range upgradeSteps {
		require.True(t, strings.Contains(squeeze(read(t, filepath.Join(checkout, "CHANGELOG.md"))), step.changelog),
			"CHANGELOG.md has no upgrade step about %q", step.changelog)
		source := read(t, filepath.Join(dir, step.file))
		require.Equal(t, 1, strings.Count(source, step.before), step.before)
		write(step.file, strings.Replace(source, step.before, step.after, 1))
	}
	write("tailracetest/server_test.go", testServer)
	write("internal/suites/interop/helper_test.go", interopHelper)
	for _, name := range []string{"go.mod", "go.sum"} {
		write(name, read(t, filepath.Join(checkout, name)))
	}
	_, err := run(dir, "go", "mod", "edit", "-module="+userModule, "-require="+library+"@v0.0.0", "-replace="+library+"="+checkout)
	require.NoError(t, err)

	// The test that needs Node and Java is only compiled. The suite interop runs its successor.
	skip := "TestNestJSAndSpring"
	if testing.Short() {
		skip += "|TestTheBuiltService" // it waits for the timeouts of killed processes
	}
	// Vet would look for the names of the Examples in this module.
	output, err := run(dir, "go", "test", "-count=1", "-vet=off", "-parallel=8", "-tags=interop", "-skip="+skip, "./...")
	require.NoError(t, err, "fix the library or, where users gain, write the upgrade step in CHANGELOG.md and add it to upgradeSteps")
	t.Log(output)
}

func squeeze(code string) string { return strings.Join(strings.Fields(code), " ") }
