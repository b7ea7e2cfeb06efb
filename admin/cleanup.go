package admin

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/internal/housekeeping"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// Cleanup is what [Admin.Cleanup] did. With an error, it is what was done before
// that. Days are UTC dates.
type Cleanup struct {
	DryRun bool `json:"dry_run"`
	// Busy means that another process was doing the work.
	Busy         bool     `json:"busy"`
	DaysMade     int      `json:"days_made"`
	DaysArchived []string `json:"days_archived"`
	DaysDropped  []string `json:"days_dropped"`
	// DaysLeft have expired and are still there: after a dry run, or while
	// another transaction holds a lock on history.
	DaysLeft  []string `json:"days_left"`
	InboxRows int      `json:"inbox_rows"`
}

// Cleanup drops what is past the retention in this Admin's Config, as a running
// service does by itself, so give it the services' own. It does not call
// [Change.Confirm]. A dry run lists the expired days of history.
func (a *Admin) Cleanup(ctx context.Context, change Change) (Cleanup, error) {
	c := Cleanup{DryRun: change.DryRun, DaysArchived: []string{}, DaysDropped: []string{}, DaysLeft: []string{}}
	change, err := change.tidy()
	if err != nil {
		return c, err
	}
	if err := a.checkSchema(ctx); err != nil {
		return c, err
	}
	keeper := housekeeping.New(a.store, a.cfg)
	if !change.DryRun {
		err = c.catchUp(ctx, keeper)
		err = errors.Join(err, a.auditCleanup(ctx, c, change))
	}
	left, unlisted := keeper.ExpiredDays(ctx)
	c.DaysLeft = append(c.DaysLeft, left...)
	if err == nil {
		err = unlisted
	}
	return c, explain(err)
}

func (c *Cleanup) catchUp(ctx context.Context, keeper *housekeeping.Keeper) error {
	for {
		pass, err := keeper.Pass(ctx)
		c.DaysMade += pass.DaysMade
		c.DaysArchived = append(c.DaysArchived, pass.DaysArchived...)
		c.DaysDropped = append(c.DaysDropped, pass.DaysDropped...)
		c.InboxRows += pass.InboxRows
		if c.Busy = errors.Is(err, housekeeping.ErrBusy); c.Busy {
			return nil
		}
		if err != nil || !pass.More {
			return err
		}
	}
}

// auditCleanup comes after the work, which is many transactions, and outlasts an
// interrupt.
func (a *Admin) auditCleanup(ctx context.Context, c Cleanup, change Change) error {
	changed := len(c.DaysDropped) + c.InboxRows
	if changed == 0 {
		return nil
	}
	ctx, cancel := wait.Linger(ctx, time.Second)
	defer cancel()
	_, err := a.store.Audit.Change(ctx, func(context.Context, store.Tx) (store.AuditEntry, error) {
		target := describe("history", text.FormatDuration(a.cfg.Retention.History),
			"inbox", text.FormatDuration(a.cfg.Retention.Inbox), "days", strings.Join(c.DaysDropped, ","))
		return store.AuditEntry{Actor: change.Actor, Action: "cleanup", Target: target, Reason: change.Reason, Changed: changed}, nil
	})
	return err
}

// StopArchiving lets history be dropped without an archive again. That lasts
// until any process that has an archive cleans up.
func (a *Admin) StopArchiving(ctx context.Context, change Change) error {
	change, err := change.tidy()
	if err != nil {
		return err
	}
	if r := a.cfg.Retention; r.ArchiveDir != "" || r.Archive != nil {
		return invalid("this process has an archive: unset TAILRACE_ARCHIVE_DIR and Retention.Archive first, here and in every service")
	}
	if err := a.checkSchema(ctx); err != nil || change.DryRun {
		return err
	}
	_, err = a.store.Audit.Change(ctx, func(ctx context.Context, tx store.Tx) (store.AuditEntry, error) {
		changed, err := a.store.Housekeeping.StopArchiving(ctx, tx)
		return store.AuditEntry{Actor: change.Actor, Action: "stop archiving", Target: "history", Reason: change.Reason, Changed: changed}, err
	})
	return explain(err)
}
