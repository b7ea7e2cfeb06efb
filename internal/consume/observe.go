package consume

import "time"

// Outcome is what became of a message, or of an attempt at one.
type Outcome string

// The outcomes. Failed is that of one attempt, and is followed by another attempt,
// or by Parked or Dead. Abandoned is a function that ignored its timeout.
const (
	Applied   Outcome = "applied"
	Duplicate Outcome = "duplicate"
	Stale     Outcome = "stale" // a resent copy from before the handler's horizon
	Held      Outcome = "held"
	Failed    Outcome = "error"
	Abandoned Outcome = "abandoned"
	Parked    Outcome = "parked"
	Dead      Outcome = "dead"

	// Of the gates: an error has paused the handler, the breaker has opened,
	// messages have passed the rate limit, and they have had to wait for the in-flight cap.
	Throttled     Outcome = "throttled"
	BreakerOpened Outcome = "breaker_opened"
	RateLimited   Outcome = "rate_limited"
	Capped        Outcome = "capped"
)

// Outcomes lists those of messages and attempts.
var Outcomes = []Outcome{Applied, Duplicate, Stale, Held, Failed, Abandoned, Parked, Dead}

// Observer is told how many messages had an outcome and, for Applied and Failed, how
// long the attempt took; for RateLimited and Capped, the wait. It is called from several goroutines.
type Observer func(outcome Outcome, messages int, took time.Duration)

func (h *Handler) observe(outcome Outcome, messages int, took time.Duration) {
	if messages == 0 {
		return
	}
	if h.activity.count(outcome, messages, took); h.spec.Observe != nil {
		h.spec.Observe(outcome, messages, took)
	}
}
