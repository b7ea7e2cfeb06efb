package main

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// The test binary doubles as the demo, which saves linking another.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_DEMO") != "" {
		main()
		return
	}
	testenv.Main(m)
}

// startDemo returns once the tour is over, with its text.
func startDemo(t *testing.T, env ...string) (*servers.Process, string) {
	self, err := os.Executable()
	require.NoError(t, err)
	log := filepath.Join(t.TempDir(), "log")
	demo, err := servers.StartProcess(servers.ProcessConfig{Path: self, Log: log, StopSignal: syscall.SIGINT, Env: append([]string{
		"RUN_AS_DEMO=1", "ORDERS_ADDR=127.0.0.1:0", "TAILRACE_DATABASE_URL=", "TAILRACE_KAFKA_BROKERS=",
	}, env...)})
	require.NoError(t, err)
	t.Cleanup(demo.Stop)
	testenv.Eventually(t, "the end of the tour", func() bool {
		require.True(t, demo.Running(), demo.LogTail())
		return strings.Contains(demo.LogTail(), "Press Ctrl-C")
	})
	return demo, demo.LogTail()
}

func TestTheDemoSettlesAnOrderAndLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	// PostgreSQL may run as another user, who cannot enter a test's own directory.
	tmp, err := servers.UnprivilegedDir("demo")
	require.NoError(t, err)
	defer os.RemoveAll(tmp)
	before, err := filepath.Glob(filepath.Join(tmp, "*"))
	require.NoError(t, err)
	demo, tour := startDemo(t, "TMPDIR="+tmp)

	require.Regexp(t, `(?s)OrderCreated.*StockReserved.*PaymentTaken.*ShippingArranged.*CustomerNotified.*OrderSettled.*SETTLED`, tour)
	require.Regexp(t, `(?s)UserSignedUp.*remind .*ReminderDue.*expire .*CouponExpired.*Both deadlines have fired`, tour)
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for _, link := range []string{`curl (\S+/orders/\S+)`, `dashboard is at (\S+)`} {
		response, err := client.Get(regexp.MustCompile(link).FindStringSubmatch(tour)[1])
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.Equal(t, http.StatusOK, response.StatusCode, link)
	}
	db := testenv.Open(t, regexp.MustCompile(`--database-url '(\S+)'`).FindStringSubmatch(tour)[1])
	ops, err := admin.New(db, config.Config{})
	require.NoError(t, err)
	trace, err := ops.Trace(t.Context(), regexp.MustCompile(`tailrace trace (ORD-\d+)`).FindStringSubmatch(tour)[1])
	require.NoError(t, err)
	require.Equal(t, "OrderCreated", trace.Roots[0].Type)

	demo.Signal(syscall.SIGINT)
	require.NoError(t, demo.Wait(t.Context()))
	require.Error(t, db.Ping())
	left, err := filepath.Glob(filepath.Join(tmp, "*"))
	require.NoError(t, err)
	require.Equal(t, before, left)
}

func TestTheDemoPrintsHelpAndStartsNothing(t *testing.T) {
	t.Parallel()
	self, err := os.Executable()
	require.NoError(t, err)
	for argument, code := range map[string]int{"-h": 0, "--help": 0, "help": 2} {
		cmd := exec.CommandContext(t.Context(), self, argument)
		cmd.Env = []string{"RUN_AS_DEMO=1", "ORDERS_ADDR=no address, so that a start fails"}
		output, _ := cmd.Output()
		require.Equal(t, usage, string(output))
		require.Equal(t, code, cmd.ProcessState.ExitCode())
	}
}

func TestTheDemoUsesGivenServersAndHidesTheirPassword(t *testing.T) {
	t.Parallel()
	kafka, databaseURL := testenv.FakeKafka(t), testenv.DatabaseURL(t)
	_, tour := startDemo(t, "TAILRACE_DATABASE_URL="+databaseURL+"&password=hunter2", "TAILRACE_KAFKA_BROKERS="+kafka.Addrs[0])

	require.NotContains(t, tour, "hunter2")
	require.Len(t, kafka.ReadAll(t, "order.created"), 1)
	var status string
	require.NoError(t, testenv.Open(t, databaseURL).QueryRow(`SELECT status FROM orders`).Scan(&status))
	require.Equal(t, "SETTLED", status)
}
