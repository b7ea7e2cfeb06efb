package housekeeping

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// expiryGrace is the least time between a day's end and its expiry. A move that
// began before midnight writes to that day, and must not follow its archive.
const expiryGrace = 10 * time.Minute

var errNoArchive = errors.New("this database's history is archived, and this process has no archive: " +
	`set TAILRACE_ARCHIVE_DIR, or run "tailrace cleanup --stop-archiving" to drop history without one`)

// ExpiredDays lists the days of history that ended longer than keep ago.
func (k *Keeper) ExpiredDays(ctx context.Context, keep time.Duration) ([]string, error) {
	return k.store.History.ExpiredDays(ctx, max(keep, expiryGrace))
}

func (k *Keeper) expireHistory(ctx context.Context, keep time.Duration, report *Report) error {
	if dir := k.cfg.Retention.ArchiveDir; dir != "" {
		if err := directory(dir).check(); err != nil {
			return err
		}
	}
	days, err := k.ExpiredDays(ctx, keep)
	if err != nil {
		return fmt.Errorf("list the expired days of history: %w", err)
	}
	for i, day := range days {
		if i == k.days {
			report.More = true
			break
		}
		switch err := k.expireDay(ctx, day, report); {
		case errors.Is(err, store.ErrHistoryInUse):
			report.DaysInUse = days[i:]
			return nil
		case errors.Is(err, store.ErrNotArchived) && k.archive == nil:
			return fmt.Errorf("keep the history of %s: %w", day, errNoArchive)
		case errors.Is(err, store.ErrNotArchived), errors.Is(err, errChanged):
			report.More = true // an erase came between, so the archive must be written again
			return nil
		case err != nil:
			return fmt.Errorf("expire the history of %s: %w", day, err)
		}
		report.DaysDropped = append(report.DaysDropped, day)
		k.cfg.Logger.InfoContext(ctx, "dropped a day of history", "day", day)
	}
	return nil
}

func (k *Keeper) expireDay(ctx context.Context, day string, report *Report) error {
	if k.archive != nil {
		if err := k.archiveDay(ctx, day, report); err != nil {
			return fmt.Errorf("archive: %w", err)
		}
	}
	for attempt := 1; ; attempt++ {
		err := k.store.History.DropDay(ctx, day)
		if !errors.Is(err, store.ErrHistoryInUse) || attempt == k.dropAttempts {
			return err
		}
		if !wait.Sleep(ctx, wait.Backoff(200*time.Millisecond, time.Second, attempt)) {
			return ctx.Err()
		}
	}
}
