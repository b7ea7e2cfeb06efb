package tailracetest

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/consume"
)

// Block is what keeps a handler from its messages.
type Block string

// The results of [Env.Blocked].
const (
	NotBlocked Block = ""
	// Paused is an operator's pause, as from [Env.Pause].
	Paused Block = "paused"
	// PausedByError means that one message has asked for [app.PauseFor] over 100 times.
	PausedByError Block = "paused by its own error"
	// BreakerOpen is the breaker of a handler with [app.Breaker]. Each delivery, and
	// each [Env.RunUntilQuiet], lets it try one message.
	BreakerOpen Block = "stopped by its open breaker"
)

// Pause pauses a handler, as an operator does. Its messages wait for [Env.Resume], and
// deliveries return without them.
func (e *Env) Pause(handler string) {
	e.t.Helper()
	ctx, cancel := e.begin()
	defer cancel()
	_, err := e.admin.Pause(ctx, handler, 0, admin.Change{Actor: "tailracetest", Reason: e.t.Name()})
	e.must(err)
	e.readPauses(ctx)
}

// Resume ends a handler's pause. It returns as [Env.Deliver] does, for the messages that waited.
func (e *Env) Resume(handler string) {
	e.t.Helper()
	ctx, cancel := e.begin()
	defer cancel()
	result, err := e.admin.Resume(ctx, handler, admin.Change{Actor: "tailracetest"})
	e.must(err)
	if result.Changed == 0 {
		e.must(fmt.Errorf("handler %s is not paused", handler))
	}
	e.readPauses(ctx)
	e.awaitQuiet(ctx)
}

// Blocked returns why a handler's messages wait. A handler that its own errors have
// blocked fails the test at its end, unless a call has returned that.
func (e *Env) Blocked(handler string) Block {
	e.t.Helper()
	ctx, cancel := e.begin()
	defer cancel()
	block, _ := e.blockOf(ctx, e.harnessOf(handler))
	e.blockSeen[handler] = block
	return block
}

// Waited returns how long a handler would have waited so far, for its [app.RateLimit]
// and after each [app.PauseFor]. A test skips those waits.
func (e *Env) Waited(handler string) time.Duration {
	e.t.Helper()
	_, cancel := e.begin()
	defer cancel()
	return e.harnessOf(handler).Waited()
}

// harnesses returns one for each handler.
func (e *Env) harnesses() (all []*consume.Harness) {
	for _, s := range e.broker.subscribers {
		if s.harness != nil && !slices.Contains(all, s.harness) {
			all = append(all, s.harness)
		}
	}
	return all
}

func (e *Env) harnessOf(handler string) *consume.Harness {
	e.t.Helper()
	var known []string
	for _, harness := range e.harnesses() {
		name, _ := harness.Handler()
		if name == handler {
			return harness
		}
		known = append(known, name)
	}
	e.must(fmt.Errorf("there is no handler %q: use one of %q", handler, known))
	return nil
}

// readPauses spares the wait for the handlers' own poll.
func (e *Env) readPauses(ctx context.Context) {
	e.t.Helper()
	for _, harness := range e.harnesses() {
		e.must(harness.ReadPause(ctx))
	}
}

func (e *Env) blockOf(ctx context.Context, harness *consume.Harness) (_ Block, cause string) {
	e.t.Helper()
	status, err := e.admin.Status(ctx)
	e.must(err)
	name, _ := harness.Handler()
	for _, h := range status.Handlers {
		if h.Handler == name && len(h.Blocks) > 0 {
			kinds := map[admin.BlockKind]Block{admin.BlockPause: Paused, admin.BlockErrorPause: PausedByError, admin.BlockBreaker: BreakerOpen}
			return kinds[h.Blocks[0].Kind], h.Blocks[0].Reason
		}
	}
	if harness.BreakerIsOpen() { // with no probes, its report has run out
		return BreakerOpen, ""
	}
	return NotBlocked, ""
}

func (e *Env) reportUnseenBlocks() {
	for _, harness := range e.harnesses() {
		if !harness.BreakerIsOpen() && !harness.IsStalled() {
			continue
		}
		name, _ := harness.Handler()
		if block, cause := e.blockOf(context.Background(), harness); block != Paused && block != NotBlocked && block != e.blockSeen[name] {
			e.t.Errorf("tailracetest: handler %s is %s: %s\nIf that is meant, assert on Env.Blocked.", name, block, cause)
		}
	}
}
