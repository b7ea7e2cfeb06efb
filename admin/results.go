package admin

import "time"

// Status is how the outbox and the inbox are doing.
type Status struct {
	// At is the database's time.
	At time.Time `json:"at"`
	// Unsent counts every event in the outbox, the failed and the held among them.
	Unsent          int64   `json:"unsent"`
	Failed          int64   `json:"failed"`
	OldestUnsentAge Seconds `json:"oldest_unsent_age_seconds"`
	// Rate is the events published a second, over the last RateWindow: a minute,
	// or less where history grows fast.
	Rate       float64 `json:"rate_per_second"`
	RateWindow Seconds `json:"rate_window_seconds"`
	// Parked, Held and Dead count the messages of all handlers.
	Parked int64 `json:"parked"`
	Held   int64 `json:"held"`
	Dead   int64 `json:"dead"`

	Forwarder ForwarderStatus `json:"forwarder"`
	// Topics are those with unsent or lately published events.
	Topics   []TopicStatus   `json:"topics"`
	Handlers []HandlerStatus `json:"handlers"`
	Slots    []SlotStatus    `json:"slots"`
	// GrownTopics have partitions that the forwarder does not use yet.
	GrownTopics []GrownTopic `json:"grown_topics"`
	// Skipped, Waiting and Moved tell of the handlers' routes.
	Skipped []SkippedType  `json:"skipped,omitempty"`
	Waiting []AwaitedRoute `json:"waiting,omitempty"`
	Moved   []MovedRoute   `json:"moved,omitempty"`
	// Gaps are those that nobody has accepted.
	Gaps         []Gap         `json:"gaps,omitempty"`
	SharedGroups []SharedGroup `json:"shared_groups,omitempty"`
	// BrokerTrouble is why the broker could not give some handler's lag.
	BrokerTrouble string `json:"broker_trouble,omitempty"`
}

// ForwarderStatus is the lease, and what its holder says of itself.
type ForwarderStatus struct {
	// Active is false if nobody holds the lease. Holder then names the last one
	// that did, unless it stopped cleanly.
	Active        bool      `json:"active"`
	Holder        string    `json:"holder,omitempty"`
	AcquiredAt    time.Time `json:"acquired_at,omitzero"`
	ExpiresAt     time.Time `json:"expires_at,omitzero"`
	Source        string    `json:"source,omitempty"`
	SourceTrouble string    `json:"source_trouble,omitempty"`
	// Repeats gives the reasons why an event can reach Kafka twice.
	Repeats []string `json:"repeats,omitempty"`
}

// TopicStatus is one topic's share of a [Status].
type TopicStatus struct {
	Topic  string `json:"topic"`
	Unsent int64  `json:"unsent"`
	Failed int64  `json:"failed"`
	// Held counts the events that wait for a failed one of their key.
	Held            int64   `json:"held"`
	OldestUnsentAge Seconds `json:"oldest_unsent_age_seconds"`
	Rate            float64 `json:"rate_per_second"`
	// Latency runs from an event's creation to its move to history.
	LatencyP50 Seconds `json:"latency_p50_seconds"`
	LatencyP99 Seconds `json:"latency_p99_seconds"`
	// Paused is why the topic cannot be sent to.
	Paused string `json:"paused,omitempty"`
}

// HandlerStatus is one handler's share of a [Status].
type HandlerStatus struct {
	Handler       string   `json:"handler"`
	ConsumerGroup string   `json:"consumer_group,omitempty"`
	Topics        []string `json:"topics"`
	// Retired marks a handler that no longer runs. It is listed while it has
	// unresolved messages.
	Retired bool `json:"retired,omitempty"`
	// Lag is the records that it has yet to read, or nil if Kafka did not say.
	Lag    *int64 `json:"lag,omitempty"`
	Parked int64  `json:"parked"`
	Held   int64  `json:"held"`
	Dead   int64  `json:"dead"`
	// OldestHeldID is the message that has been held longest.
	OldestHeldID  string  `json:"oldest_held_id,omitempty"`
	OldestHeldAge Seconds `json:"oldest_held_age_seconds"`
	// Blocks are its pauses and its open breaker, in that order.
	Blocks []Block `json:"blocks,omitempty"`
}

// SlotStatus is a replication slot of this database.
type SlotStatus struct {
	Name      string `json:"name"`
	Plugin    string `json:"plugin"`
	Active    bool   `json:"active"`
	Temporary bool   `json:"temporary"`
	// LagBytes is the WAL that its reader has yet to confirm, and RetainedBytes
	// the WAL that the server keeps for it.
	LagBytes      int64 `json:"lag_bytes"`
	RetainedBytes int64 `json:"retained_bytes"`
	// WALStatus is PostgreSQL's: reserved, extended, unreserved or lost.
	WALStatus string `json:"wal_status"`
}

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

// List is the stuck events and messages that fit a [Filter].
type List struct {
	// Total counts them on all pages, and Groups sums up all pages too: the 100
	// largest groups, the largest first.
	Total  int     `json:"total"`
	Groups []Group `json:"groups"`
	Items  []Item  `json:"items"`
	// Next is the [Page.After] of the following page, if there is one.
	Next string `json:"next,omitempty"`
}

// Group is the items of one state, topic and handler whose errors differ only in
// their numbers and ids.
type Group struct {
	// ID is for [Filter.Group].
	ID      string `json:"id"`
	State   State  `json:"state"`
	Topic   string `json:"topic"`
	Handler string `json:"handler,omitempty"`
	// Error is that of one of them.
	Error   string    `json:"error"`
	Count   int       `json:"count"`
	FirstAt time.Time `json:"first_at"`
	LastAt  time.Time `json:"last_at"`
}

// Item is a failed event or, if it has a handler, a dead, parked or held message.
type Item struct {
	ID      string `json:"id"`
	State   State  `json:"state"`
	Topic   string `json:"topic"`
	Handler string `json:"handler,omitempty"`
	// Key has U+FFFD in place of bytes that are not text.
	Key  string `json:"key,omitempty"`
	Type string `json:"type,omitempty"`
	// At is the time of the latest failure, and Error its text.
	At       time.Time `json:"at"`
	Attempts int       `json:"attempts"`
	Error    string    `json:"error,omitempty"`
	Group    string    `json:"group"`
}

// Details is what is stuck under one id: a failed event, or a message once for each
// handler that has it unresolved.
type Details struct {
	Items []Detail `json:"items"`
}

// Detail is an [Item] in full.
type Detail struct {
	Item
	Partition *int32            `json:"partition,omitempty"`
	Offset    *int64            `json:"offset,omitempty"`
	Headers   map[string]string `json:"headers,omitempty"`
	// Payload is base64 in JSON, and nil for a tombstone.
	Payload []byte    `json:"payload"`
	Errors  []Failure `json:"errors,omitempty"`
}

// Severity is how much a [Finding] matters.
type Severity string

// The severities. A problem stops events now, or can lose or repeat them.
const (
	SeverityOK      Severity = "ok"
	SeveritySkipped Severity = "skipped"
	SeverityWarning Severity = "warning"
	SeverityProblem Severity = "problem"
)

// Checkup is what [Admin.Doctor] found. A check that it made has one finding or more.
type Checkup struct {
	Problems int       `json:"problems"`
	Warnings int       `json:"warnings"`
	Findings []Finding `json:"findings"`
}

// Finding is one result of a check. A warning or a problem has a fix.
type Finding struct {
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix,omitempty"`
}

// Verification is what the broker holds of the events that history calls published.
type Verification struct {
	// Checked is the sum of the five counts that follow.
	Checked int `json:"checked"`
	Present int `json:"present"`
	// Expired events lie before their partition's first offset.
	Expired int `json:"expired"`
	// Compacted events have left a gap in a compacted topic.
	Compacted int `json:"compacted"`
	Missing   int `json:"missing"`
	// Unplaced events have no partition and offset in history to look at.
	Unplaced int `json:"unplaced"`
	// MissingEvents are the first 1,000 of the missing.
	MissingEvents []MissingEvent `json:"missing_events"`
}

// MissingEvent is an event that should be on the broker and is not.
type MissingEvent struct {
	ID        string `json:"id"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Reason    string `json:"reason"`
}
