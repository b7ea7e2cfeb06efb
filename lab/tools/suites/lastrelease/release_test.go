//go:build upgrade

package lastrelease

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const commit = "ff651975c1fa1bed0bb6d261f262a4112b32f7b6"

var (
	checkout, _ = filepath.Abs("../../../..")
	// A package's path is part of its key in Go's build cache, so this one is fixed.
	workDir = filepath.Join(checkout, ".cache", "last-release")

	last    = release{"the last release", filepath.Join(workDir, "source"), filepath.Join(workDir, "bin", "last")}
	current = release{"this release", checkout, filepath.Join(workDir, "bin", "current")}
)

// release is a source tree, and the directory of its programs.
type release struct{ name, source, bin string }

var unpack = sync.OnceValue(func() error {
	if err := errors.Join(os.RemoveAll(last.source), os.MkdirAll(last.source, 0o750)); err != nil {
		return err
	}
	archive := filepath.Join(workDir, "source.tar")
	if _, err := run(checkout, "git", "archive", "--output", archive, commit); err != nil {
		return fmt.Errorf(`these tests need a clone that has the last release, commit %s: in a shallow one, run "git fetch --unshallow": %w`, commit, err)
	}
	_, err := run(last.source, "tar", "-xf", archive)
	return err
})

var build = sync.OnceValue(func() error {
	if err := unpack(); err != nil {
		return err
	}
	for _, r := range []release{last, current} {
		if _, err := run(r.source, "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", r.bin+"/", "./cmd/orders", "./cmd/tailrace"); err != nil {
			return err
		}
	}
	return nil
})

// run runs a build tool. Tests that it starts use the in-process Kafka.
func run(dir, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOWORK=off", "TAILRACE_TEST_KAFKA=")
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return string(output), nil
}

// inManual returns the first group of each match in the last release's manual.
func inManual(t *testing.T, pattern string) (found []string) {
	require.NoError(t, unpack())
	pages, err := filepath.Glob(filepath.Join(last.source, "docs", "*.md"))
	require.NoError(t, err)
	for _, page := range append(pages, filepath.Join(last.source, "README.md")) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(read(t, page), -1) {
			found = append(found, match[1])
		}
	}
	require.NotEmpty(t, found, "the manual has nothing like %s", pattern)
	return found
}

func read(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(content)
}
