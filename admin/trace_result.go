package admin

import "time"

// Trace is what happened to an event or an aggregate, as trees of cause and effect.
type Trace struct {
	ID string `json:"id"`
	// ReadAs is what was found, if ID had stray characters at its ends.
	ReadAs string `json:"read_as,omitempty"`
	// Aggregates are set if the key is that of several types, which type:key tells apart.
	Aggregates []Aggregate `json:"aggregates,omitempty"`
	Outcome    Conclusion  `json:"outcome"`
	// Roots are the events with no known cause, the oldest first.
	Roots []*TraceEvent `json:"roots"`
	// Sagas are those that its events are steps of.
	Sagas []Saga `json:"sagas,omitempty"`
	// Truncated is set if there were more events than a trace shows.
	Truncated bool `json:"truncated,omitempty"`
	// Services are those that published or handle its events.
	Services []string `json:"services"`
	// Peers are the other services that were asked.
	Peers []Peer `json:"peers,omitempty"`
	// Notes say what the search may have missed.
	Notes []string `json:"notes,omitempty"`
}

// Publication is when and where the broker took an event.
type Publication struct {
	At        time.Time `json:"at"`
	Partition *int32    `json:"partition,omitempty"`
	Offset    *int64    `json:"offset,omitempty"`
}

// Place says where something happened.
type Place struct {
	Service string `json:"service,omitempty"`
	// Peer is set if another database has it: its name in the settings.
	Peer string `json:"peer,omitempty"`
}

// TraceEvent is one event of a [Trace].
type TraceEvent struct {
	ID string `json:"id"`
	// Match marks the event that was asked for, or those of the key or the correlation id.
	Match bool `json:"match,omitempty"`
	// Place is where it was published.
	Place
	// State is scheduled, cancelled, unsent, held, failed, published, discarded or foreign.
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
	// ScheduledAs is the name of a scheduled event, and DueAt its time.
	ScheduledAs string    `json:"scheduled_as,omitempty"`
	DueAt       time.Time `json:"due_at,omitzero"`
	// Resent counts its later copies. The other fields tell of the latest.
	Resent int `json:"resent,omitempty"`
	// First is the first publication in history of an event that was resent.
	First *Publication `json:"first_publication,omitempty"`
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

// TraceRow is an event at its place in a tree.
type TraceRow struct {
	*TraceEvent
	// Depth counts its causes. Cause is the nearest, or nil for a root.
	Depth int
	Cause *TraceEvent
}

// Rows lists the events, each before its effects.
func (t Trace) Rows() (rows []TraceRow) {
	var walk func(events []*TraceEvent, depth int, cause *TraceEvent)
	walk = func(events []*TraceEvent, depth int, cause *TraceEvent) {
		for _, e := range events {
			rows = append(rows, TraceRow{e, depth, cause})
			walk(e.Effects, depth+1, e)
		}
	}
	walk(t.Roots, 0, nil)
	return rows
}

// Delivery is what one handler has done with a message.
type Delivery struct {
	Handler string `json:"handler"`
	Place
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
