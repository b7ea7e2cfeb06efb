package admin

import (
	"context"
	"math"
	"strconv"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
)

// AuditLog is a page of the audit log, the newest entry first.
type AuditLog struct {
	Entries []AuditEntry `json:"entries"`
	// Next is the [Page.After] of the following page, if there is one.
	Next string `json:"next,omitempty"`
}

// AuditEntry is one transaction of a change.
type AuditEntry struct {
	ID int64     `json:"id"`
	At time.Time `json:"at"`
	// Actor is who the caller said it was; DatabaseUser, who it logged in as.
	Actor        string `json:"actor"`
	DatabaseUser string `json:"database_user"`
	Action       string `json:"action"`
	// Target is what was asked for, and IDs what that turned out to be.
	Target  string   `json:"target"`
	Reason  string   `json:"reason"`
	Changed int      `json:"changed"`
	IDs     []string `json:"ids,omitempty"`
}

// Audit lists the changes that operators have made.
func (a *Admin) Audit(ctx context.Context, page Page) (AuditLog, error) {
	page, err := page.tidy()
	if err != nil {
		return AuditLog{}, err
	}
	before := int64(math.MaxInt64)
	if page.After != "" {
		if before, err = strconv.ParseInt(page.After, 10, 64); err != nil {
			return AuditLog{}, page.unknown()
		}
	}
	entries, err := ask[AuditEntry](ctx, a, store.Timeout, store.AuditBefore(before, page.Limit+1))
	if len(entries) > page.Limit {
		return AuditLog{entries[:page.Limit], strconv.FormatInt(entries[page.Limit-1].ID, 10)}, nil
	}
	return AuditLog{Entries: entries}, err
}
