package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// BlockKind is the kind of a [Block].
type BlockKind string

// The kinds of block.
const (
	// BlockPause is an operator's pause.
	BlockPause BlockKind = "pause"
	// BlockErrorPause is a pause that the handler's own error asked for.
	BlockErrorPause BlockKind = "error_pause"
	// BlockBreaker is the open breaker of one or more of the handler's instances.
	BlockBreaker BlockKind = "breaker"
)

// Block is something that keeps a handler from its messages.
type Block struct {
	Kind  BlockKind `json:"kind"`
	Since time.Time `json:"since"`
	// Until is zero for a breaker, and for a pause that lasts until [Admin.Resume].
	Until time.Time `json:"until,omitzero"`
	// By is the operator who paused the handler.
	By string `json:"by,omitempty"`
	// Reason is the operator's, or the text of the error.
	Reason string `json:"reason"`
}

// String describes b in one line, to follow "the handler is".
func (b Block) String() string {
	const layout = "2006-01-02 15:04:05Z"
	what, until := "paused by "+b.By, "it is resumed"
	switch b.Kind {
	case BlockErrorPause:
		what = "paused by its own error"
	case BlockBreaker:
		what, until = "stopped by its open breaker", "a call succeeds"
	case BlockPause:
	}
	if !b.Until.IsZero() {
		until = b.Until.UTC().Format(layout)
	}
	reason, _, _ := strings.Cut(b.Reason, "\n")
	return fmt.Sprintf("%s since %s, until %s: %s", what, b.Since.UTC().Format(layout), until, text.Clip(reason, 300))
}

// readBlocks returns the blocks by handler, a pause first and a breaker last.
func readBlocks(ctx context.Context, r *store.Report) (map[string][]Block, error) {
	rows, err := store.Rows[struct {
		Block
		Handler string
	}](ctx, r, store.HandlerBlocks())
	blocks := map[string][]Block{}
	for _, row := range rows {
		blocks[row.Handler] = append(blocks[row.Handler], row.Block)
	}
	return blocks, err
}

// Pause keeps all instances of a handler from starting messages, for d or, if that is
// zero, until [Admin.Resume]. It reaches them within a second, and attempts that have
// begun run to their end. It replaces an earlier pause, and needs a reason.
func (a *Admin) Pause(ctx context.Context, handler string, d time.Duration, change Change) (Result, error) {
	if d < 0 {
		return Result{}, invalid("a pause cannot last %s: give a positive time, or none to pause until it is resumed", d)
	}
	if strings.TrimSpace(change.Reason) == "" && !change.DryRun {
		return Result{}, withCommand(invalid("a pause needs a reason, for whoever finds the handler paused"), "give one with --reason")
	}
	c, err := a.planControl(ctx, "pause", handler, change)
	if err != nil {
		return Result{}, err
	}
	if c.Repeated {
		return c.Result, nil
	}
	if c.Matched = 1; c.handler.Retired {
		c.warn("handler %s no longer runs, so the pause applies only if it comes back", c.handler.Name)
	}
	if len(c.blocks) > 0 && c.blocks[0].Kind == BlockPause {
		c.warn("this replaces a pause: handler %s was %s", c.handler.Name, c.blocks[0])
	}
	if d > 0 {
		c.asked += " " + describe("for", text.FormatDuration(d))
	}
	return a.control(ctx, c, func(ctx context.Context, tx store.Tx) (int64, error) {
		return a.store.Controls.Pause(ctx, tx, c.handler.ID, d, c.change.Actor, c.change.Reason)
	})
}

// Resume ends a handler's pause, and one that its own error asked for. If it has
// neither, nothing is changed. An open breaker stays open until a call succeeds.
func (a *Admin) Resume(ctx context.Context, handler string, change Change) (Result, error) {
	c, err := a.planControl(ctx, "resume", handler, change)
	if err != nil {
		return Result{}, err
	}
	if c.Repeated {
		return c.Result, nil
	}
	for _, b := range c.blocks {
		if b.Kind == BlockBreaker {
			c.warn("handler %s is still %s", c.handler.Name, b)
		} else {
			c.Matched = 1
		}
	}
	return a.control(ctx, c, func(ctx context.Context, tx store.Tx) (int64, error) {
		return a.store.Controls.Resume(ctx, tx, c.handler.ID)
	})
}

// controlPlan is a change to one handler. Its one target has the version of the operator's pause.
type controlPlan struct {
	*plan
	handler handlerName
	blocks  []Block
}

// planControl takes any name that a handler has had.
func (a *Admin) planControl(ctx context.Context, action, name string, change Change) (c controlPlan, err error) {
	var pause struct{ Version string }
	err = a.report(ctx, store.Timeout, func(ctx context.Context, r *store.Report) error {
		if c.handler, err = handlerNamed(ctx, r, name); err != nil {
			return err
		}
		if pause, err = store.Row[struct{ Version string }](ctx, r, store.PauseVersion(c.handler.ID)); err != nil {
			return err
		}
		all, err := readBlocks(ctx, r)
		c.blocks = all[c.handler.Name]
		return err
	})
	if err != nil {
		return c, err
	}
	if c.plan, err = a.newPlan(ctx, action, describe("handler", c.handler.Name), change); err != nil {
		return c, err
	}
	if c.confirmed {
		c.Matched = 1
	} else {
		c.shown.targets = []target{{Handler: c.handler.ID, Version: versionOf(pause.Version)}}
	}
	return c, nil
}

// control makes the change, unless somebody has paused or resumed the handler since it was shown.
func (a *Admin) control(ctx context.Context, c controlPlan, apply func(context.Context, store.Tx) (int64, error)) (Result, error) {
	return a.inParts(ctx, c.plan, func(int) step {
		return step{c.handler.ID, 1, func(ctx context.Context, tx store.Tx) (effect, error) {
			version, err := a.store.Controls.PauseVersion(ctx, tx, c.handler.ID)
			if err != nil || !slices.Contains(c.shown.targets, target{Handler: c.handler.ID, Version: versionOf(version)}) {
				return effect{last: true}, err
			}
			n, err := apply(ctx, tx)
			return effect{changed: int(n), last: true}, err
		}}
	})
}
