//go:build install

package install

import (
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const module = "github.com/tailrace-go/tailrace"

// offline has the three builds use the module cache alone, and share the build
// cache: these are the flags of scripts/dist.
var offline = []string{"GOPROXY=off", "GOSUMDB=off", "GOWORK=off", "GOFLAGS=-trimpath", "CGO_ENABLED=0"}

func TestEachWayToInstallWorksOutsideTheCheckout(t *testing.T) {
	clone := cloneWorkingTree(t)

	t.Run("the unpacked archive", func(t *testing.T) {
		dist, name := t.TempDir(), "tailrace_v1.2.3_"+runtime.GOOS+"_"+runtime.GOARCH
		run(t, clone, []string{"VERSION=v1.2.3", "DIST_DIR=" + dist}, "scripts/dist", runtime.GOOS+"/"+runtime.GOARCH)
		require.Equal(t, fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(read(t, dist, name+".tar.gz")), name),
			string(read(t, dist, "tailrace_v1.2.3_checksums.txt")))

		run(t, dist, nil, "tar", "-xzf", name+".tar.gz")
		cli := filepath.Join(dist, name, "tailrace")
		require.Contains(t, run(t, dist, nil, cli, "--version"), "v1.2.3")
		if runtime.GOOS == "linux" {
			binary, err := elf.Open(cli)
			require.NoError(t, err)
			defer binary.Close()
			require.Nil(t, binary.Section(".interp"), "a static binary needs no loader")
		}
		migrateAndForward(t, cli)
	})

	t.Run("go install in a clone", func(t *testing.T) {
		bin := t.TempDir()
		run(t, clone, []string{"GOBIN=" + bin}, "go", "install", "./cmd/tailrace")
		migrateAndForward(t, filepath.Join(bin, "tailrace"))
	})

	t.Run("a new module with the README's service", func(t *testing.T) {
		dir := t.TempDir()
		source := regexp.MustCompile("(?s)```go\n([^`]*package main\n.*?)```\n").FindSubmatch(read(t, clone, "README.md"))
		require.NotNil(t, source, "the README has no whole program")
		require.NoError(t, os.WriteFile(filepath.Join(dir, "main.go"), source[1], 0o644))
		run(t, dir, nil, "go", "mod", "init", "example.com/signup")
		run(t, dir, nil, "go", "mod", "edit", "-require="+module+"@v0.0.0", "-replace="+module+"="+clone)
		run(t, dir, nil, "go", "get", ".")
		run(t, dir, nil, "go", "build")

		databaseURL := testenv.DatabaseURL(t)
		db := testenv.Open(t, databaseURL)
		runUntil(t, settings(databaseURL, testenv.FakeKafka(t)), func() bool {
			var credit int
			return db.QueryRow(`SELECT credit FROM users`).Scan(&credit) == nil && credit == 10
		}, filepath.Join(dir, "signup"))
	})
}

// cloneWorkingTree clones a repository of the files as they are now, committed or not.
func cloneWorkingTree(t *testing.T) string {
	root, err := filepath.Abs("../../../..")
	require.NoError(t, err)
	dir := t.TempDir()
	origin := filepath.Join(dir, "origin.git")
	plain := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1"}
	snapshot := append([]string{"GIT_DIR=" + origin, "GIT_WORK_TREE=" + root, "GIT_INDEX_FILE=" + filepath.Join(dir, "index")}, plain...)
	run(t, dir, plain, "git", "init", "--bare", origin)
	run(t, root, snapshot, "git", "add", "--all")
	run(t, root, snapshot, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message", "Snapshot")
	run(t, dir, plain, "git", "clone", "file://"+origin, "tailrace")
	return filepath.Join(dir, "tailrace")
}

func migrateAndForward(t *testing.T, cli string) {
	databaseURL, kafka := testenv.DatabaseURL(t), testenv.FakeKafka(t)
	db, topic, env := testenv.Open(t, databaseURL), kafka.Topic(t, 1), settings(databaseURL, kafka)
	run(t, t.TempDir(), env, cli, "migrate")
	_, err := db.Exec(`SELECT tailrace.publish($1, 'order', '7', 'OrderCreated', '{"n": 1}')`, topic)
	require.NoError(t, err)

	runUntil(t, env, func() bool {
		var status string
		require.NoError(t, db.QueryRow(`SELECT status FROM tailrace.events`).Scan(&status))
		return status == "PUBLISHED"
	}, cli, "forward")
	require.Equal(t, `{"n": 1}`, string(kafka.Read(t, topic, 1)[0].Value))
}

func settings(databaseURL string, kafka *testenv.Broker) []string {
	return []string{"TAILRACE_DATABASE_URL=" + databaseURL, "TAILRACE_KAFKA_BROKERS=" + strings.Join(kafka.Addrs, ",")}
}

// runUntil runs a program until done holds, and requires a clean exit at SIGTERM.
func runUntil(t *testing.T, env []string, done func() bool, program string, args ...string) {
	dir := t.TempDir()
	process, err := servers.StartProcess(servers.ProcessConfig{Path: program, Args: args, Env: env, Dir: dir, Log: filepath.Join(dir, "log")})
	require.NoError(t, err)
	defer process.Kill()
	testenv.Eventually(t, "the work of "+program, func() bool {
		require.True(t, process.Running(), process.LogTail())
		return done()
	})
	process.Signal(syscall.SIGTERM)
	require.NoError(t, process.Wait(t.Context()))
}

func run(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	cmd.Env = append(append(cmd.Environ(), offline...), env...)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s: %s", cmd, output)
	return string(output)
}

func read(t *testing.T, dir, name string) []byte {
	content, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return content
}
