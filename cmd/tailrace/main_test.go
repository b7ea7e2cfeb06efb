package main

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestTheProgramMigratesForwardsFailsOverAndReports(t *testing.T) {
	t.Parallel()
	dir, url, cluster := t.TempDir(), testenv.DatabaseURL(t), testenv.Kafka(t)
	program := filepath.Join(dir, "tailrace")
	output, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w -X main.version=v9.8.7", "-o", program, ".").CombinedOutput()
	require.NoError(t, err, "%s", output)
	env := []string{"TAILRACE_DATABASE_URL=" + url, "TAILRACE_KAFKA_BROKERS=" + cluster.Addrs[0]}
	call := func(args ...string) []byte {
		cmd := exec.Command(program, args...)
		cmd.Env, cmd.Stderr = append(cmd.Environ(), env...), t.Output()
		output, err := cmd.Output()
		require.NoError(t, err, "%s", args)
		return output
	}
	// Its own type, since scripts rely on these names.
	status := func() (s struct {
		Unsent, Failed *int
		Age            *float64 `json:"oldest_unsent_age_seconds"`
		Forwarder      struct{ Active bool }
	}) {
		require.NoError(t, json.Unmarshal(call("status", "--json"), &s))
		return s
	}

	require.Equal(t, "tailrace version v9.8.7\n", string(call("--version")))
	call("migrate")
	topic := cluster.Topic(t, 1)
	id := testenv.Value[string](t, testenv.Open(t, url), `SELECT tailrace.publish($1, 'order', 'o-1', 'Created', '{}')`, topic)
	before := status()
	require.Equal(t, []int{1, 0}, []int{*before.Unsent, *before.Failed})
	require.Positive(t, *before.Age)

	forward, err := servers.StartProcess(servers.ProcessConfig{Path: program, Args: []string{"forward"}, Env: env, Log: filepath.Join(dir, "log")})
	require.NoError(t, err)
	defer forward.Kill()
	require.Equal(t, "o-1", string(cluster.Read(t, topic, 1)[0].Key))
	testenv.Eventually(t, "an empty outbox", func() bool { return *status().Unsent == 0 })
	require.True(t, status().Forwarder.Active)
	require.Contains(t, string(call("trace", id)), "at partition 0, offset 0")
	require.Regexp(t, `Present +1 `, string(call("verify")))

	standby, err := servers.StartProcess(servers.ProcessConfig{Path: program, Args: []string{"forward"}, Env: env, Log: filepath.Join(dir, "standby")})
	require.NoError(t, err)
	defer standby.Kill()
	forward.Kill()
	killed := time.Now()
	testenv.Exec(t, testenv.Open(t, url), `SELECT tailrace.publish($1, 'order', 'o-2', 'Created', '{}')`, topic)
	require.Equal(t, "o-2", string(cluster.Read(t, topic, 2)[1].Key))
	t.Log("the standby sent after", time.Since(killed))

	standby.Signal(syscall.SIGTERM)
	require.NoError(t, standby.Wait(t.Context()), standby.LogTail())
	require.False(t, status().Forwarder.Active)
}
