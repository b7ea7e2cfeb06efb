package testenv

import (
	"io"
	"log/slog"
	"sync"
	"testing"
)

// Logger returns a logger that writes to the test's output, at level Info and
// above. Once the test has ended it discards, where t.Output would panic.
func Logger(t testing.TB) *slog.Logger {
	out := &testOutput{w: t.Output()}
	t.Cleanup(out.detach)
	return slog.New(slog.NewTextHandler(out, nil))
}

type testOutput struct {
	mu sync.Mutex
	w  io.Writer
}

func (o *testOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.w.Write(p)
}

func (o *testOutput) detach() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.w = io.Discard
}
