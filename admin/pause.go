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

func (t *tracer) addBlocks(ctx context.Context) error {
	blocks, err := readBlocks(ctx, t.report)
	for _, e := range t.events {
		for i, d := range e.Deliveries {
			if d.State == StateNotReceived || d.State == StateParked || d.State == StateHeld {
				e.Deliveries[i].Blocks = blocks[d.Handler]
			}
		}
	}
	return err
}

// Pause keeps all instances of a handler from starting messages, for d or, if that is
// zero, until [Admin.Resume]. It reaches them within a second, and attempts that have
// begun run to their end. It replaces an earlier pause, and needs a reason.
func (a *Admin) Pause(ctx context.Context, handler string, d time.Duration, change Change) (Result, error) {
	if d < 0 {
		return Result{}, invalid("a pause cannot last %s: give a positive time, or none to pause until it is resumed", d)
	}
	if strings.TrimSpace(change.Reason) == "" && !change.DryRun {
		return Result{}, invalid("a pause needs a reason, for whoever finds the handler paused: give one with --reason")
	}
	h, blocks, err := a.findBlocks(ctx, handler)
	if err != nil {
		return Result{}, err
	}
	preview, lasts := Result{Matched: 1}, ""
	if h.Retired {
		preview.Warnings = append(preview.Warnings, fmt.Sprintf("handler %s no longer runs, so the pause applies only if it comes back", h.Name))
	}
	if len(blocks) > 0 && blocks[0].Kind == BlockPause {
		preview.Warnings = append(preview.Warnings, fmt.Sprintf("this replaces a pause: handler %s was %s", h.Name, blocks[0]))
	}
	if d > 0 {
		lasts = text.FormatDuration(d)
	}
	return a.control(ctx, preview, change, "pause", describe("handler", h.Name, "for", lasts), func(ctx context.Context, tx store.Tx, c Change) (int64, error) {
		return a.store.Controls.Pause(ctx, tx, h.ID, d, c.Actor, c.Reason)
	})
}

// Resume ends a handler's pause, and one that its own error asked for. If it has
// neither, nothing is changed. An open breaker stays open until a call succeeds.
func (a *Admin) Resume(ctx context.Context, handler string, change Change) (Result, error) {
	h, blocks, err := a.findBlocks(ctx, handler)
	if err != nil {
		return Result{}, err
	}
	var preview Result
	for _, b := range blocks {
		if b.Kind == BlockBreaker {
			preview.Warnings = append(preview.Warnings, fmt.Sprintf("handler %s is still %s", h.Name, b))
		} else {
			preview.Matched = 1
		}
	}
	return a.control(ctx, preview, change, "resume", describe("handler", h.Name), func(ctx context.Context, tx store.Tx, _ Change) (int64, error) {
		return a.store.Controls.Resume(ctx, tx, h.ID)
	})
}

// findBlocks takes any name that a handler has had, and returns its present one.
func (a *Admin) findBlocks(ctx context.Context, name string) (h handlerName, blocks []Block, err error) {
	if name = strings.TrimSpace(name); name == "" {
		return h, nil, invalid(`no handler is named: give one of those that "tailrace status" lists`)
	}
	if err := checkText("handler", name); err != nil {
		return h, nil, err
	}
	err = a.report(ctx, store.Timeout, func(ctx context.Context, r *store.Report) error {
		stuck, names, err := Filter{Handler: name}.resolve(ctx, r)
		if err != nil {
			return err
		}
		h = names[slices.IndexFunc(names, func(n handlerName) bool { return n.ID == stuck.Handler && n.Latest })]
		all, err := readBlocks(ctx, r)
		blocks = all[h.Name]
		return err
	})
	return h, blocks, err
}

// control makes a change to one handler, with its entry in the audit log.
func (a *Admin) control(ctx context.Context, result Result, change Change, action, target string,
	apply func(context.Context, store.Tx, Change) (int64, error),
) (Result, error) {
	change, err := change.tidy()
	if err != nil {
		return Result{}, err
	}
	if result.DryRun = true; change.DryRun {
		return result, nil
	}
	if result.Matched > 0 && change.Confirm != nil && !change.Confirm(result) {
		return result, ErrDeclined
	}
	entry, err := a.store.Audit.Change(ctx, func(ctx context.Context, tx store.Tx) (store.AuditEntry, error) {
		n, err := apply(ctx, tx, change)
		return store.AuditEntry{Actor: change.Actor, Action: action, Target: target, Reason: change.Reason, Changed: int(n)}, err
	})
	if err != nil {
		return Result{}, explain(err)
	}
	result.DryRun, result.Changed = false, entry.Changed
	return result, nil
}
