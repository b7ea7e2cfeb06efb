package admin

import "time"

// Trace is what happened to an event or an aggregate, as trees of cause and effect.
type Trace struct {
	ID string `json:"id"`
	// Roots are the events with no known cause, the oldest first.
	Roots []*TraceEvent `json:"roots"`
	// Truncated is set if there were more events than a trace shows.
	Truncated bool `json:"truncated,omitempty"`
}

// TraceEvent is one event of a [Trace].
type TraceEvent struct {
	ID string `json:"id"`
	// Match marks the event that was asked for, or those of the aggregate.
	Match bool `json:"match,omitempty"`
	// State is unsent, held, failed, published, discarded or foreign.
	State         State     `json:"state"`
	Topic         string    `json:"topic,omitempty"`
	Type          string    `json:"type,omitempty"`
	AggregateType string    `json:"aggregate_type,omitempty"`
	Key           string    `json:"key,omitempty"`
	CausationID   string    `json:"causation_id,omitempty"`
	CorrelationID string    `json:"correlation_id,omitempty"`
	CreatedAt     time.Time `json:"created_at,omitzero"`
	PublishedAt   time.Time `json:"published_at,omitzero"`
	Partition     *int32    `json:"partition,omitempty"`
	Offset        *int64    `json:"offset,omitempty"`
	// Resent counts its later copies. The other fields tell of the latest.
	Resent int `json:"resent,omitempty"`
	// Error is the broker's refusal.
	Error string `json:"error,omitempty"`
	// HeldBehind is the failed event that it waits for.
	HeldBehind string `json:"held_behind,omitempty"`
	// Waiting is why an unsent event is not on its way, if that is known.
	Waiting string `json:"waiting,omitempty"`

	Deliveries []Delivery `json:"deliveries,omitempty"`
	// Changes are what operators have done to it.
	Changes []AuditEntry `json:"changes,omitempty"`
	// Effects are the events that its handlers published.
	Effects []*TraceEvent `json:"effects,omitempty"`
}

// Delivery is what one handler has done with a message.
type Delivery struct {
	Handler string `json:"handler"`
	// State is not_received, unknown, applied, parked, held, dead or discarded.
	State State `json:"state"`
	// At is when it was applied or discarded, or else parked.
	At            time.Time `json:"at,omitzero"`
	Attempts      int       `json:"attempts,omitempty"`
	NextAttemptAt time.Time `json:"next_attempt_at,omitzero"`
	// HeldBehind is the first unresolved message of its key.
	HeldBehind string    `json:"held_behind,omitempty"`
	Errors     []Failure `json:"errors,omitempty"`
	// Blocks are the handler's, if it has yet to try the message.
	Blocks []Block `json:"blocks,omitempty"`
}

// Failure is one attempt's error.
type Failure struct {
	At    time.Time `json:"at"`
	Error string    `json:"error"`
}
