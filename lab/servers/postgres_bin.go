package servers

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// ErrNoPostgres means that PostgreSQL's server programs were not found.
var ErrNoPostgres = errors.New("PostgreSQL's server is not installed")

const postgresBinVariable = "TAILRACE_TEST_PG_BIN"

// postgresHomes are where packages put the server when it is not on PATH.
// scripts/need looks in the same places.
var postgresHomes = []string{
	"/usr/lib/postgresql/[1-9][0-9]/bin",
	"/usr/pgsql-[1-9][0-9]/bin",
	"/opt/homebrew/opt/postgresql*/bin",
	"/usr/local/opt/postgresql*/bin",
	"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	"/Applications/Postgres.app/Contents/Versions/latest/bin",
}

// findPostgres returns the directory of initdb, postgres and their siblings.
func findPostgres() (string, error) {
	if dir := os.Getenv(postgresBinVariable); dir != "" {
		if !holdsPostgres(dir) {
			return "", fmt.Errorf("%w in %s=%s: name the directory that holds initdb and postgres",
				ErrNoPostgres, postgresBinVariable, dir)
		}
		return filepath.Abs(dir)
	}

	var dirs []string
	if path, err := exec.LookPath("initdb"); err == nil {
		// A link on PATH may lack the siblings that its target has.
		if path, err = filepath.EvalSymlinks(path); err == nil {
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	if out, err := exec.Command("pg_config", "--bindir").Output(); err == nil {
		dirs = append(dirs, strings.TrimSpace(string(out)))
	}
	for _, pattern := range postgresHomes {
		matches, _ := filepath.Glob(pattern)
		slices.Reverse(matches) // newest first
		dirs = append(dirs, matches...)
	}
	if i := slices.IndexFunc(dirs, holdsPostgres); i >= 0 {
		return dirs[i], nil
	}
	return "", fmt.Errorf("%w: run `scripts/need postgresql`, or set %s to the directory that holds initdb",
		ErrNoPostgres, postgresBinVariable)
}

func holdsPostgres(dir string) bool {
	return exists(filepath.Join(dir, "initdb")) && exists(filepath.Join(dir, "postgres"))
}
