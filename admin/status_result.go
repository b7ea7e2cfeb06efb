package admin

import "time"

// Status is how the outbox and the inbox are doing.
type Status struct {
	// Verdict sums up the rest.
	Verdict Verdict `json:"verdict"`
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

	Scheduled ScheduledStatus `json:"scheduled"`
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
	// AwaitedStarts are the sagas whose steps have come before their start.
	AwaitedStarts []AwaitedStart `json:"awaited_starts,omitempty"`
	// Adopted are the outbox tables that have been taken over.
	Adopted []AdoptedTable `json:"adopted,omitempty"`
	// Gaps are those that nobody has accepted.
	Gaps         []Gap         `json:"gaps,omitempty"`
	SharedGroups []SharedGroup `json:"shared_groups,omitempty"`
	// Broker is the one that was asked for lag, Kafka or RabbitMQ, if any was. BrokerTrouble is why
	// it could not give some handler's, and BrokerDown is set if it gave no answer at all.
	Broker        string `json:"broker,omitempty"`
	BrokerTrouble string `json:"broker_trouble,omitempty"`
	BrokerDown    bool   `json:"broker_down,omitempty"`

	Cleanup CleanupStatus `json:"cleanup,omitzero"`
}

// CleanupStatus is zero unless the cleanup's latest pass has failed.
type CleanupStatus struct {
	FailingSince time.Time `json:"failing_since"`
	Failure      string    `json:"failure"`
}

// ForwarderStatus is the lease, and what its holder says of itself.
type ForwarderStatus struct {
	// Active is false if nobody holds the lease. Holder then names the last one
	// that did, unless it stopped cleanly.
	Active        bool      `json:"active"`
	Holder        string    `json:"holder,omitempty"`
	AcquiredAt    time.Time `json:"acquired_at,omitzero"`
	ExpiresAt     time.Time `json:"expires_at,omitzero"`
	ReleasedAt    time.Time `json:"released_at,omitzero"`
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
	Held            int64     `json:"held"`
	OldestUnsentAge Seconds   `json:"oldest_unsent_age_seconds"`
	FailedSince     time.Time `json:"failed_since,omitzero"`
	Rate            float64   `json:"rate_per_second"`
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
	// Lag is the records that it has yet to read, or nil if the broker did not say.
	Lag    *int64 `json:"lag,omitempty"`
	Parked int64  `json:"parked"`
	Held   int64  `json:"held"`
	Dead   int64  `json:"dead"`
	// OldestHeldID is the message that has been held longest.
	OldestHeldID  string  `json:"oldest_held_id,omitempty"`
	OldestHeldAge Seconds `json:"oldest_held_age_seconds"`
	// Blocks are its pauses and its open breaker, in that order.
	Blocks []Block `json:"blocks,omitempty"`

	// LagUnknown is set if it should have a Lag and has none. Only Kafka gives OldestUnreadAge.
	LagUnknown      bool    `json:"lag_unknown,omitempty"`
	OldestUnreadAge Seconds `json:"oldest_unread_age_seconds"`
	// The ages of parked messages and dead letters run from when they were first parked.
	OldestParkedAge Seconds `json:"oldest_parked_age_seconds"`
	OldestDeadAge   Seconds `json:"oldest_dead_age_seconds"`
	// MovedAt is when its position in Kafka last moved on.
	MovedAt time.Time `json:"moved_at,omitzero"`

	Instances []Instance `json:"instances"`
	// Rate is the messages applied a second, and ErrorRate the failed attempts, over half a minute.
	Rate      float64 `json:"rate_per_second"`
	ErrorRate float64 `json:"errors_per_second"`
	RateLimit float64 `json:"rate_limit_per_second,omitempty"`
	// CapWaiters is the mean number of workers that wait for the in-flight cap, in the instance with the most.
	CapWaiters float64 `json:"cap_waiters,omitempty"`
	// Stopped is set if no instance runs it, and Stalled if one does but has long
	// finished nothing while messages waited. IdleSince is since when, if that is known.
	Stopped   bool      `json:"stopped,omitempty"`
	Stalled   bool      `json:"stalled,omitempty"`
	IdleSince time.Time `json:"idle_since,omitzero"`

	activity activity
}

// Block returns the handler's block of a kind, or nil.
func (h HandlerStatus) Block(kind BlockKind) *Block {
	for _, b := range h.Blocks {
		if b.Kind == kind {
			return &b
		}
	}
	return nil
}

// lag is zero where it is unknown.
func (h HandlerStatus) lag() int64 {
	if h.Lag == nil {
		return 0
	}
	return *h.Lag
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
