// Package housekeeping keeps Tailrace's tables from filling the disk. It makes
// the coming days of history, archives and drops the expired ones, and deletes
// expired inbox rows and sagas.
//
// A lease keeps processes from doing the same work at once. Safety does not rest
// on it: the database itself refuses to drop a day that lacks its archive.
package housekeeping

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	interval      = time.Minute
	leaseTTL      = time.Minute
	probationKept = 24 * time.Hour
)

// ErrBusy means that another process is doing housekeeping.
var ErrBusy = errors.New("another process is doing the cleanup")

// Keeper does the housekeeping of one schema.
type Keeper struct {
	store   *store.Store
	cfg     config.Config
	archive func(context.Context, string, io.Reader) error // nil without one

	started, warned time.Time

	// The bounds of a pass.
	batchRows, batches, days, dropAttempts int
	archiveStall                           time.Duration
}

// New returns a Keeper for a resolved cfg. It does not connect.
func New(s *store.Store, cfg config.Config) *Keeper {
	k := &Keeper{
		store: s, cfg: cfg, archive: cfg.Retention.Archive, started: time.Now(),
		batchRows: 1000, batches: 200, days: 7, dropAttempts: 5, archiveStall: 15 * time.Minute,
	}
	if dir := cfg.Retention.ArchiveDir; dir != "" {
		k.archive = directory(dir).store
	}
	return k
}

// Report is what a pass did. Days are UTC dates.
type Report struct {
	DaysMade     int
	DaysArchived []string
	DaysDropped  []string
	// DaysInUse have expired, and stay until nobody holds a lock on history.
	DaysInUse []string
	InboxRows int
	Sagas     int
	// More is set if the pass stopped at its bounds.
	More bool
}

// Run does a pass at once and then about every minute, until ctx ends. When a pass
// fails it logs that, calls failed, and tries again.
func (k *Keeper) Run(ctx context.Context, failed func()) {
	for {
		report, err := k.Pass(ctx)
		if !errors.Is(err, ErrBusy) && ctx.Err() == nil {
			if err != nil {
				k.cfg.Logger.WarnContext(ctx, "the cleanup failed, and will be tried again", "error", err)
				failed()
			}
			_ = k.store.Housekeeping.Report(ctx, err) // the next pass reports again
		}
		if len(report.DaysInUse) > 0 {
			k.cfg.Logger.InfoContext(ctx, "expired history stays while another transaction uses it", "days", report.DaysInUse)
		}
		pause := wait.Backoff(interval, interval, 1)
		if report.More && err == nil {
			pause = 0
		}
		if !wait.Sleep(ctx, pause) {
			return
		}
	}
}

// Pass does a bounded amount of housekeeping, or returns ErrBusy. A step that
// fails does not stop the others, and the report holds even with an error.
func (k *Keeper) Pass(ctx context.Context) (report Report, err error) {
	// Before the lease, so that its holder learns of the archive and the settings too.
	if k.archive != nil {
		if err := k.store.Housekeeping.StartArchiving(ctx); err != nil {
			return report, fmt.Errorf("record that history is archived: %w", err)
		}
	}
	policy, err := k.agree(ctx)
	if err != nil {
		return report, err
	}
	err = k.withLease(ctx, func(ctx context.Context) error {
		return errors.Join(k.extendHistory(ctx, &report), k.expireInbox(ctx, policy.Inbox(), &report),
			k.expireSagas(ctx, policy.Inbox(), &report), k.expireHistory(ctx, policy.History(), &report))
	})
	return report, err
}

// withLease runs work on a context that ends if the lease is lost.
func (k *Keeper) withLease(ctx context.Context, work func(context.Context) error) error {
	holder := rand.Text()
	hold := func(ctx context.Context) error {
		held, err := k.store.Housekeeping.Hold(ctx, holder, leaseTTL)
		if err != nil {
			return fmt.Errorf("hold the lease on the cleanup: %w", err)
		}
		if !held {
			return ErrBusy
		}
		return nil
	}
	if err := hold(ctx); err != nil {
		return err
	}

	leased, end := context.WithCancelCause(ctx)
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for wait.Sleep(leased, leaseTTL/4) {
			if err := hold(leased); err != nil {
				end(err)
			}
		}
	})
	defer func() {
		end(nil)
		renewing.Wait()
		releasing, cancel := wait.Linger(ctx, min(time.Second, k.cfg.ShutdownTimeout/2))
		defer cancel()
		_ = k.store.Housekeeping.Release(releasing, holder) // it runs out by itself
	}()
	err := work(leased)
	if err != nil && leased.Err() != nil {
		return context.Cause(leased)
	}
	return err
}

func (k *Keeper) extendHistory(ctx context.Context, report *Report) (err error) {
	if report.DaysMade, err = k.store.History.Extend(ctx); err != nil {
		return fmt.Errorf("make the coming days of history: %w", err)
	}
	return nil
}

func (k *Keeper) expireInbox(ctx context.Context, keep time.Duration, report *Report) error {
	if _, err := k.store.Inbox.ExpireProbation(ctx, probationKept); err != nil {
		return fmt.Errorf("expire probation rows: %w", err)
	}
	if err := k.inBatches(ctx, k.store.Inbox.Expire, keep, &report.InboxRows, report); err != nil {
		return fmt.Errorf("expire inbox rows: %w", err)
	}
	return nil
}

// expireSagas takes the inbox's period: a repeat of a saga's start is recognised for as long.
func (k *Keeper) expireSagas(ctx context.Context, keep time.Duration, report *Report) error {
	if err := k.inBatches(ctx, k.store.Sagas.Expire, keep, &report.Sagas, report); err != nil {
		return fmt.Errorf("expire ended sagas: %w", err)
	}
	return nil
}

type expireFunc func(ctx context.Context, keep time.Duration, from time.Time, most int) (store.Expired, error)

func (k *Keeper) inBatches(ctx context.Context, expire expireFunc, keep time.Duration, rows *int, report *Report) (err error) {
	var batch store.Expired
	for range k.batches {
		if batch, err = expire(ctx, keep, batch.Last, k.batchRows); err != nil {
			return err
		}
		*rows += batch.Rows
		if batch.Rows < k.batchRows {
			return nil
		}
	}
	report.More = true
	return nil
}
