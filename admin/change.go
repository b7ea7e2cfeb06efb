package admin

import (
	"cmp"
	"strings"

	"github.com/google/uuid"

	"github.com/tailrace-go/tailrace/internal/text"
)

// Change says who makes a change, why and how.
type Change struct {
	// Actor is who asks, for the audit log. It is required.
	Actor string `json:"actor"`
	// Reason is why. A pause requires it, as do a discard and an erase, which cannot be undone.
	Reason string `json:"reason,omitempty"`
	// DryRun reports what would be changed, and changes nothing.
	DryRun bool `json:"dry_run,omitempty"`
	// Preview is the [Result.Preview] of a dry run of the same replay, discard, resend, erase,
	// pause or resume. Only what that showed is changed, if it is still as it was, and only
	// once: to repeat the call finishes the change if need be, and gives its result.
	Preview string `json:"preview,omitempty"`
	// ID is for a caller that needs the [Result.ID] beforehand. It is a new UUID.
	ID string `json:"id,omitempty"`
	// Confirm, if set, sees the result of a dry run and says whether to go on, as with Preview.
	Confirm func(Result) bool `json:"-"`
	// Progress, if set, is called after each transaction.
	Progress func(done, total int) `json:"-"`
}

func (c Change) tidy() (Change, error) {
	if c.Actor = strings.TrimSpace(c.Actor); c.Actor == "" {
		return c, invalid("the change has no actor: say who makes it, for the audit log")
	}
	if c.ID != "" && uuid.Validate(c.ID) != nil {
		return c, invalid("the change's id %q is no UUID: give a new one, or leave it out", text.Clip(c.ID, 40))
	}
	c.Reason = strings.TrimSpace(c.Reason)
	return c, cmp.Or(checkText("actor", c.Actor), checkText("reason", c.Reason))
}

// checkFinal is for a change that cannot be undone.
func (c Change) checkFinal(action string) error {
	if strings.TrimSpace(c.Reason) == "" && !c.DryRun {
		return withCommand(invalid("%s cannot be undone, so it needs a reason for the audit log", action), "give one with --reason")
	}
	return nil
}

// Result is what a change did. With an error, it is what was done before that.
type Result struct {
	DryRun bool `json:"dry_run"`
	// ID is for [Admin.Outcome], once the change is made.
	ID string `json:"change_id,omitempty"`
	// Preview is what a dry run found, for [Change.Preview].
	Preview string `json:"preview,omitempty"`
	// Matched is the sum of Events, Messages and Sagas, or 1 for a change to a handler or a topic.
	Matched  int `json:"matched"`
	Events   int `json:"events"`
	Messages int `json:"messages"`
	Sagas    int `json:"sagas,omitempty"`
	// Changed is less than Matched by Busy, and by those that were no longer as they were shown.
	Changed int `json:"changed"`
	// Busy counts the messages that were left alone because their handler was trying them,
	// or one before them of their key.
	Busy int `json:"busy,omitempty"`
	// Repeated means that an earlier call made the change, and this one changed nothing more.
	Repeated bool `json:"repeated,omitempty"`
	// Groups sums up what a replay or a discard matched: the 100 largest of TotalGroups.
	Groups      []Group  `json:"groups,omitempty"`
	TotalGroups int      `json:"total_groups,omitempty"`
	Warnings    []string `json:"warnings,omitempty"`
	// Moves are those of a seek or a rebuild. Matched and Changed then count partitions.
	Moves []Move `json:"moves,omitempty"`
}

// MovedOn counts what was left alone because it was no longer as it was shown.
func (r Result) MovedOn() int { return max(r.Matched-r.Changed-r.Busy, 0) }
