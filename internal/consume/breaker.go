package consume

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// DefaultBreakerThreshold is the messages whose calls fail in a row before the breaker opens.
const DefaultBreakerThreshold = 10

const (
	// quietOutage opens the breaker of a handler that has too few messages for the
	// threshold: two or more have failed, and none has succeeded, for this long.
	quietOutage = time.Minute
	// The pause between probes doubles from the first to the longest.
	firstProbeGap, longestProbeGap = 25 * time.Millisecond, 500 * time.Millisecond
	// A breaker that one of its first probes closes was opened by bad messages, not by
	// an outage. Its threshold is then doubled, for falseAlarmMemory.
	falseAlarmProbes, falseAlarmMemory = 3, time.Minute
	// maxStreak bounds the threshold, and the ids that are remembered.
	maxStreak   = 5000
	reportEvery = 10 * time.Second
)

// errDeferred sends a live message back to its partition's queue, at no cost in attempts.
var errDeferred = fmt.Errorf("the breaker is open: %w", errStopping)

// breaker stops a handler's outside calls while the provider is down. It is this
// process's own: another instance may well reach the provider.
//
// While it is open the scheduler holds messages back, and offers one at a time as a
// probe (probe.go). A failure then costs no attempt, and a success closes it.
type breaker struct {
	handler   *Handler
	reporting sync.Mutex

	mu          sync.Mutex
	streak      map[string]bool // the ids that have failed since the last success; true if one may be hurried
	streakSince time.Time
	lastSuccess time.Time
	lastError   string
	threshold   int
	falseAlarm  time.Time

	open       bool
	probes     int
	probeAt    time.Time
	offeredAt  time.Time
	reportedAt time.Time
	spill      int // messages to move to the inbox, if a partition is full
	spilled    int
}

func newBreaker(h *Handler) *breaker {
	return &breaker{handler: h, streak: map[string]bool{}}
}

func (b *breaker) isOpen() bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.open
}

func (b *breaker) Acquire(_ context.Context, job *Job) (func(error), error) {
	if !job.callsOutside() {
		return noRelease, nil
	}
	m, began := job.first(), time.Now()
	b.mu.Lock()
	defer b.mu.Unlock()
	isProbe := b.open
	if isProbe {
		if began.Before(b.probeAt) {
			return nil, m.putOff()
		}
		b.probes++
		b.probeAt = b.probeTime(began.Add(wait.Backoff(firstProbeGap, longestProbeGap, b.probes)))
	}
	return func(result error) {
		_, pauses := requestedPause(result)
		switch {
		case result == nil:
			b.succeeded(m, began, isProbe)
		case errors.Is(result, errNotRun) || isPermanent(result) || pauses: // it says nothing of the provider
			if t := b.handler.harness; t != nil && isProbe {
				t.Probe()
			}
		default:
			b.failed(m, result)
		}
	}, nil
}

// putOff sends m back to where it waits, and returns the error for its job.
func (m *Message) putOff() error {
	if m.hold != nil {
		m.hold.end()
		return errOvertaken
	}
	m.deferred.Store(true)
	return errDeferred
}

func (b *breaker) succeeded(m *Message, began time.Time, isProbe bool) {
	m.callFailed.Store(false)
	b.mu.Lock()
	if began.After(b.lastSuccess) {
		b.lastSuccess = began
	}
	if b.open && !isProbe { // it was under way when the breaker opened
		b.mu.Unlock()
		return
	}
	var hurried []string
	closes := b.open
	if closes {
		maps.DeleteFunc(b.streak, func(_ string, mayHurry bool) bool { return !mayHurry })
		hurried, b.open = slices.Collect(maps.Keys(b.streak)), false
		if b.probes <= falseAlarmProbes && b.handler.harness == nil {
			b.threshold, b.falseAlarm = min(2*b.threshold, maxStreak), time.Now()
		}
	}
	clear(b.streak)
	b.mu.Unlock()
	if h := b.handler; closes {
		h.log.Info("an outside call has succeeded, so the breaker is closed")
		b.report(m.ctx)
		if err := h.store.Inbox.Hurry(m.ctx, h.id.Load(), hurried); err != nil {
			h.log.Debug("the messages that the outage parked keep their delays", "error", err)
		}
		h.due.Send()
	}
}

func (b *breaker) failed(m *Message, err error) {
	m.callFailed.Store(true)
	h, now := b.handler, time.Now()
	b.mu.Lock()
	// A message that has failed both before and after another's success fails by itself.
	if !b.open && m.row != nil && len(m.row.Errors) > 0 && m.row.Errors[0].At.Before(b.lastSuccess) {
		b.mu.Unlock()
		return
	}
	if len(b.streak) == 0 {
		b.streakSince = now
	}
	if _, delayed := requestedDelay(err); len(b.streak) < maxStreak || m.row != nil && len(b.streak) < 2*maxStreak {
		b.streak[m.ID] = !delayed
	}
	if !b.open && now.Sub(b.falseAlarm) > falseAlarmMemory {
		b.threshold = min(h.spec.BreakerThreshold, maxStreak)
	}
	opens := !b.open && (len(b.streak) >= b.threshold || len(b.streak) > 1 && now.Sub(b.streakSince) > quietOutage)
	if opens {
		b.open, b.probes, b.probeAt, b.spill, b.spilled = true, 0, b.probeTime(now), 0, 0
	} else if b.open {
		b.spill = spillAfterProbe(b.spilled)
	}
	reports := opens || b.open && now.Sub(b.reportedAt) > reportEvery
	if b.lastError = text.Clip(err.Error(), 500); reports {
		b.reportedAt = now
	}
	b.mu.Unlock()
	if opens {
		h.log.Warn("outside calls keep failing, so the breaker is open: messages wait until a probe succeeds", "error", text.Clip(err.Error(), 500))
		h.observe(BreakerOpened, 1, 0)
		h.recall.send()
	}
	if reports {
		b.report(m.ctx)
	}
}

// report tells operators the breaker's present state.
func (b *breaker) report(ctx context.Context) {
	b.reporting.Lock()
	defer b.reporting.Unlock()
	b.mu.Lock()
	lasts, cause := time.Duration(0), ""
	if b.open {
		cause = b.lastError
		// A parked message, which may be the only probe, is tried at least this often.
		lasts = 3*reportEvery + b.handler.spec.Settings.Timeout + b.handler.spec.Settings.Retry.MaxDelay*6/5
	}
	b.mu.Unlock()
	if err := b.handler.store.Controls.ReportBreaker(ctx, b.handler.controlID(), lasts, cause); err != nil {
		b.handler.log.Debug("cannot report the breaker's state", "error", err)
	}
}
