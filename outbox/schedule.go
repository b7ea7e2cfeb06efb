package outbox

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// The SQL function schedule has the same limits.
const (
	maxScheduleNameBytes = 2048 // room for the longest key, and what it is a timer for
	maxDelay             = 100 * 8766 * time.Hour
)

// earliestDue is after the zero time of other languages, and after any time in seconds
// that was taken for milliseconds.
var earliestDue = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// timing is what [Event.After], [Event.At] and [Event.Named] were given.
type timing struct {
	store.Timing
	hasDelay, hasTime, hasName bool
}

// After returns a copy of e that is sent d after it is published, by the database's
// clock. Until then it holds up no other event.
func (e Event) After(d time.Duration) Event {
	e.timing.After, e.timing.At, e.timing.hasDelay, e.timing.hasTime = d, time.Time{}, true, false
	return e
}

// At returns a copy of e that is sent at t, by the database's clock. A time in the past
// means now. One before the year 2000 or over 100 years away is refused.
func (e Event) At(t time.Time) Event {
	e.timing.After, e.timing.At, e.timing.hasDelay, e.timing.hasTime = 0, t.Round(0).UTC(), false, true
	return e
}

// Named returns a copy of e that [Outbox.Unschedule] can cancel. It needs [Event.After]
// or [Event.At] too. Publishing it replaces the event that waits under that name, on any topic.
func (e Event) Named(name string) Event {
	e.timing.Name, e.timing.hasName = name, true
	return e
}

// Unschedule cancels the event that waits under name, if tx commits. If it reports true,
// that event is never sent. False means that none waits: it has been sent or is on its
// way, was cancelled, or was never scheduled.
//
// Above READ COMMITTED, an event that was sent or scheduled after tx took its snapshot
// is a serialization failure, so run tx again.
func (o *Outbox) Unschedule(ctx context.Context, tx Tx, name string) (stopped bool, err error) {
	if tx == nil {
		return false, errNoTx
	}
	if err := ctx.Err(); err != nil {
		return false, fmt.Errorf("unschedule: %w", err)
	}
	if err := checkScheduleName(name); err != nil {
		return false, fmt.Errorf("%w: %w", ErrRefused, err)
	}
	stopped, err = store.Unschedule(ctx, tx, o.cfg.Schema, name)
	return stopped, o.explain("unschedule", err)
}

// check returns nil for an event that is sent at once.
func (t timing) check() (*store.Timing, error) {
	if !t.hasDelay && !t.hasTime {
		if t.hasName {
			return nil, errors.New("it has a name but no time: add After or At")
		}
		return nil, nil
	}
	now, checked := time.Now(), t.Timing
	due := t.At
	if t.hasDelay {
		due = now.Add(t.After)
	}
	switch {
	case due.Before(earliestDue):
		return nil, errors.New("the due time is unset, or before the year 2000: check its value and its unit")
	case due.After(now.Add(maxDelay)):
		return nil, errors.New("the due time is over 100 years away: check its value and its unit")
	case t.hasName:
		return &checked, checkScheduleName(t.Name)
	}
	return &checked, nil
}

func checkScheduleName(name string) error {
	isControl := func(r rune) bool { return r < ' ' || r == 0x7f }
	if name == "" || len(name) > maxScheduleNameBytes || !text.Storable(name) || strings.ContainsFunc(name, isControl) {
		return fmt.Errorf("the name is not legal: use 1 to %d bytes of text with no control character", maxScheduleNameBytes)
	}
	return nil
}

// String is empty for an event that is sent at once.
func (t timing) String() string {
	if t == (timing{}) {
		return ""
	}
	return fmt.Sprintf(" %q %s %d", t.Name, t.At.Format(time.RFC3339Nano), t.After)
}
