package forwarder

import (
	"context"
	"errors"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const adoptionsEvery = 10 * time.Second

// finishAdoptions goes on with takeovers that were interrupted, or begun by a user's
// migration. An adopted table's new rows wait until its takeover is over.
func (t *term) finishAdoptions(ctx context.Context) {
	for failures := 0; ; {
		names, err := t.store.Adoptions.Unfinished(ctx)
		for _, name := range names {
			err = errors.Join(err, t.takeOver(ctx, name))
		}
		if err != nil && ctx.Err() == nil {
			if failures++; worthLogging(failures) {
				t.cfg.Logger.Warn(`cannot go on with the takeover of an adopted table; run "tailrace adopt" on it`, "error", err)
			}
		}
		if !wait.Sleep(ctx, adoptionsEvery) {
			return
		}
	}
}

// takeOver works on a table until it is done, or has to wait.
func (t *term) takeOver(ctx context.Context, name string) error {
	for {
		step, err := t.store.Adoptions.Continue(ctx, name)
		if err != nil || step.Waiting != "" || step.State == store.Adopted {
			return err
		}
	}
}
