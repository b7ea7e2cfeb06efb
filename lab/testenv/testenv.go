// Package testenv gives tests real servers: a database each on a shared
// PostgreSQL, Kafka brokers, and proxies that break the network.
//
// Servers start on first use, so a plain `go test` works. A server that is not
// installed fails the test with the line to run; nothing is skipped. A package
// that uses the shared servers calls [Main] from its TestMain.
package testenv

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

// waitTimeout bounds every wait. Only a failing test spends it, so it is sized for
// a busy machine running the race detector.
const waitTimeout = 60 * time.Second

// shared tracks the servers that outlive a single test.
var shared struct {
	sync.Mutex
	inMain bool
	stops  []func()
}

// Main runs the tests, stops the shared servers, fails the run if a goroutine
// has leaked, and exits.
func Main(m *testing.M, opts ...goleak.Option) {
	shared.inMain = true
	// Settings in the developer's shell would lead tests to real servers.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "TAILRACE_") && !strings.HasPrefix(name, "TAILRACE_TEST_") {
			_ = os.Unsetenv(name)
		}
	}
	code := m.Run()

	shared.Lock()
	for _, stop := range shared.stops {
		stop()
	}
	shared.Unlock()

	// A failed test may have left anything running, which would only add noise.
	if code == 0 {
		if err := findLeaks(opts); err != nil {
			fmt.Fprintln(os.Stderr, "after the tests:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// findLeaks waits longer than goleak does, which is under half a second: too
// short for a closed client's goroutine that is sleeping out a back-off.
func findLeaks(opts []goleak.Option) error {
	// sarama's metrics library starts one ticker for the process and never stops it.
	opts = append(opts, goleak.IgnoreAnyFunction("github.com/rcrowley/go-metrics.(*meterArbiter).tick"))
	deadline := time.Now().Add(10 * time.Second)
	for {
		if err := goleak.Find(opts...); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}

// StopAfterTests has [Main] call stop, for a process that tests share.
func StopAfterTests(stop func()) {
	shared.Lock()
	defer shared.Unlock()
	shared.stops = append(shared.stops, stop)
}

func requireMain(t testing.TB) {
	t.Helper()
	if !shared.inMain {
		t.Fatal("nothing would stop the shared server; add to this package: func TestMain(m *testing.M) { testenv.Main(m) }")
	}
}

// patiently is not derived from the test's context, which has ended by the time
// cleanups run.
func patiently() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), waitTimeout)
}

// Eventually polls cond until it holds, and fails the test after a minute. It
// calls cond on the test's own goroutine, so cond may use require.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	deadline := time.Now().Add(waitTimeout)
	for pause := time.Millisecond; !cond(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %s waiting for: %s", waitTimeout, what)
		}
		time.Sleep(pause)
	}
}
