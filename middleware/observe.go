package middleware

import "time"

// Outcome is what became of a message, or of an attempt at one.
type Outcome string

// The outcomes. An error is that of one attempt, and is followed by another, or by parked or dead.
const (
	OutcomeApplied   Outcome = "applied"
	OutcomeDuplicate Outcome = "duplicate"
	OutcomeHeld      Outcome = "held"
	OutcomeError     Outcome = "error"
	OutcomeParked    Outcome = "parked"
	OutcomeDead      Outcome = "dead"
)

// Observation is one outcome, for metrics.
type Observation struct {
	Outcome Outcome
	// Messages is how many had it at once.
	Messages int
	// Duration is that of the attempt, for the outcomes applied and error.
	Duration time.Duration
}

func (in *Inbox) observe(outcome Outcome, messages int, duration time.Duration) {
	if in.handler.Observe != nil && messages > 0 {
		in.handler.Observe(Observation{outcome, messages, duration})
	}
}
