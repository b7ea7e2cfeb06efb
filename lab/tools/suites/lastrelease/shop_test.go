//go:build upgrade

package lastrelease

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// shop is one deployment of the order service: its database, its Kafka and its instances.
type shop struct {
	*testing.T
	databaseURL string
	db          *sql.DB
	kafka       *testenv.Broker
	archiveDir  string
	log         string // of all instances
	addresses   []string
	instances   []*servers.Process
	ledger      ledger
}

func newShop(t *testing.T, kafka *testenv.Broker, instances int) *shop {
	require.NoError(t, build())
	s := &shop{
		T: t, databaseURL: testenv.DatabaseURL(t), kafka: kafka, archiveDir: t.TempDir(), log: filepath.Join(t.TempDir(), "log"),
		instances: make([]*servers.Process, instances), ledger: ledger{orders: map[string]product{}, streams: map[string][]string{}},
	}
	s.db = testenv.Open(t, s.databaseURL)
	for range instances {
		port, err := servers.FreePort()
		require.NoError(t, err)
		s.addresses = append(s.addresses, net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	}
	t.Cleanup(func() {
		if t.Failed() {
			lines := slices.DeleteFunc(strings.Split(read(t, s.log), "\n"), notification.MatchString)
			t.Log(strings.Join(lines[max(0, len(lines)-100):], "\n"))
		}
	})
	return s
}

func (s *shop) settings() []string {
	env := []string{
		"TAILRACE_DATABASE_URL=" + s.databaseURL, "TAILRACE_KAFKA_BROKERS=" + strings.Join(s.kafka.Addrs, ","),
		"TAILRACE_ARCHIVE_DIR=" + s.archiveDir,
	}
	if s.kafka.Fake != nil {
		env = append(env, "TAILRACE_KAFKA_SESSION_TIMEOUT=3s") // a rebalance waits for a heartbeat, which is a third of it
	}
	return env
}

// start runs instance i, and waits until it answers.
func (s *shop) start(i int, r release, settings ...string) {
	process, err := servers.StartProcess(servers.ProcessConfig{
		Path: filepath.Join(r.bin, "orders"), Env: slices.Concat(s.settings(), settings, []string{"ORDERS_ADDR=" + s.addresses[i]}), Log: s.log,
	})
	require.NoError(s, err)
	s.Cleanup(process.Kill)
	s.instances[i] = process
	require.NoError(s, process.WaitReady(s.Context(), func(ctx context.Context) error {
		_, err := request(ctx, http.MethodGet, "http://"+s.addresses[i]+"/products/P-001", "", "")
		return err
	}))
}

// stop ends instance i as a deploy does, and requires that it ran until then.
func (s *shop) stop(i int) {
	require.True(s, s.instances[i].Running(), "instance %d has ended by itself", i)
	s.instances[i].Signal(syscall.SIGTERM)
	require.NoError(s, s.instances[i].Wait(s.Context()))
}

var (
	client      = http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	errAnswered = errors.New("the service answered with an error")
)

// request returns the id in the answer.
func request(ctx context.Context, method, url, idempotencyKey, body string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return "", err
	}
	req.Header.Set("Idempotency-Key", idempotencyKey)
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode >= http.StatusBadRequest {
		return "", fmt.Errorf("%w: %s %s: %s", errAnswered, method, url, resp.Status)
	}
	var answer struct{ ID string }
	err = json.NewDecoder(resp.Body).Decode(&answer)
	return answer.ID, err
}

// command runs a release's CLI with the shop's settings and no terminal.
func (s *shop) command(r release, args ...string) (exitCode int, stdout, stderr string) {
	var out, errs strings.Builder
	cmd := exec.CommandContext(s.Context(), filepath.Join(r.bin, "tailrace"), args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = s.settings(), &out, &errs
	if err := cmd.Run(); cmd.ProcessState == nil {
		require.NoError(s, err)
	}
	return cmd.ProcessState.ExitCode(), out.String(), errs.String()
}

// cli runs a command that must succeed, and returns what it prints with --json.
func cli[T any](s *shop, r release, args ...string) (result T) {
	s.Helper()
	code, stdout, stderr := s.command(r, append(args, "--json")...)
	require.Zero(s, code, "tailrace %s of %s: %s%s", args, r.name, stdout, stderr)
	require.NoError(s, json.Unmarshal([]byte(stdout), &result))
	return result
}

func (s *shop) migrate() {
	code, _, stderr := s.command(current, "migrate")
	require.Zero(s, code, stderr)
	s.Log(stderr)
}

// await waits until get returns want.
func await[T comparable](s *shop, what string, want T, get func() T) {
	s.Helper()
	var got T
	defer func() { require.Equal(s, want, got, what) }() // to show the difference after a timeout
	testenv.Eventually(s, what, func() bool {
		got = get()
		return got == want
	})
}
