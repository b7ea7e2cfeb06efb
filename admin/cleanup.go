package admin

import (
	"cmp"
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
	// HistoryRetention and InboxRetention are the periods that it went by.
	HistoryRetention Seconds `json:"history_retention_seconds"`
	InboxRetention   Seconds `json:"inbox_retention_seconds"`
	// Busy means that another process was doing the work.
	Busy         bool     `json:"busy"`
	DaysMade     int      `json:"days_made"`
	DaysArchived []string `json:"days_archived"`
	DaysDropped  []string `json:"days_dropped"`
	// DaysLeft have expired and are still there: after a dry run, or while
	// another transaction holds a lock on history.
	DaysLeft  []string `json:"days_left"`
	InboxRows int      `json:"inbox_rows"`
	Sagas     int      `json:"sagas"`
}

// Cleanup drops what is past the stored retention, as a running service does by
// itself. It first stores the retention that this Admin's Config sets. If that would
// overrule another process, [Change.Confirm] is asked, with a warning for each setting.
// A dry run lists the expired days of history.
func (a *Admin) Cleanup(ctx context.Context, change Change) (Cleanup, error) {
	c := Cleanup{DryRun: change.DryRun, DaysArchived: []string{}, DaysDropped: []string{}, DaysLeft: []string{}}
	change, err := change.tidy()
	if err != nil {
		return c, err
	}
	if err := a.checkSchema(ctx); err != nil {
		return c, err
	}
	if err := a.imposeRetention(ctx, change); err != nil {
		return c, explain(err)
	}
	policy, err := housekeeping.LoadPolicy(ctx, a.store, a.cfg.Retention)
	if err != nil {
		return c, explain(err)
	}
	c.HistoryRetention = Seconds(cmp.Or(a.cfg.Retention.History, policy.History()).Seconds())
	c.InboxRetention = Seconds(cmp.Or(a.cfg.Retention.Inbox, policy.Inbox()).Seconds())
	keeper := housekeeping.New(a.store, a.cfg)
	if !change.DryRun {
		err = c.catchUp(ctx, keeper)
		err = errors.Join(err, a.auditCleanup(ctx, c, change))
	}
	left, unlisted := keeper.ExpiredDays(ctx, c.HistoryRetention.Duration())
	c.DaysLeft = append(c.DaysLeft, left...)
	if err == nil {
		err = unlisted
	}
	return c, explain(err)
}

// imposeRetention makes this Admin's settings hold at once, where a service's would
// wait for the higher ones to lapse.
func (a *Admin) imposeRetention(ctx context.Context, change Change) error {
	request := housekeeping.Request(a.cfg.Retention)
	if len(request) == 0 || change.DryRun {
		return nil
	}
	policy, err := housekeeping.LoadPolicy(ctx, a.store, a.cfg.Retention)
	if err != nil {
		return err
	}
	if conflicts := policy.Conflicts(); len(conflicts) > 0 && change.Confirm != nil && !change.Confirm(Result{DryRun: true, Warnings: conflicts}) {
		return ErrDeclined
	}
	_, err = a.store.Audit.Change(ctx, func(ctx context.Context, tx store.Tx) (store.AuditEntry, error) {
		changed, err := a.store.Retention.Impose(ctx, tx, request)
		return store.AuditEntry{Actor: change.Actor, Action: "set retention", Target: housekeeping.Describe(request), Reason: change.Reason, Changed: changed}, err
	})
	return err
}

func (c *Cleanup) catchUp(ctx context.Context, keeper *housekeeping.Keeper) error {
	for {
		pass, err := keeper.Pass(ctx)
		c.DaysMade += pass.DaysMade
		c.DaysArchived = append(c.DaysArchived, pass.DaysArchived...)
		c.DaysDropped = append(c.DaysDropped, pass.DaysDropped...)
		c.InboxRows += pass.InboxRows
		c.Sagas += pass.Sagas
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
	changed := len(c.DaysDropped) + c.InboxRows + c.Sagas
	if changed == 0 {
		return nil
	}
	ctx, cancel := wait.Linger(ctx, time.Second)
	defer cancel()
	_, err := a.store.Audit.Change(ctx, func(context.Context, store.Tx) (store.AuditEntry, error) {
		target := describe("history", text.FormatDuration(c.HistoryRetention.Duration()),
			"inbox", text.FormatDuration(c.InboxRetention.Duration()), "days", strings.Join(c.DaysDropped, ","))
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
