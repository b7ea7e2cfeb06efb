package config

import "time"

// Forwarder tunes the sending side.
type Forwarder struct {
	// BatchSize and BatchBytes bound one read and one send.
	BatchSize  int
	BatchBytes int
	// PollInterval is the longest pause between reads of an idle outbox.
	PollInterval time.Duration
	// LeaseTTL is how long a dead forwarder keeps a standby waiting.
	LeaseTTL time.Duration
}

func (f *Forwarder) settings() []Setting {
	return []Setting{
		count("FORWARDER_BATCH_SIZE", "Forwarder.BatchSize", &f.BatchSize, 2000, 50_000, "most events in one read or send"),
		size("FORWARDER_BATCH_BYTES", "Forwarder.BatchBytes", &f.BatchBytes, 4<<20, 32<<20,
			"most bytes in one read or send; a larger event goes alone"),
		duration("FORWARDER_POLL_INTERVAL", "Forwarder.PollInterval", &f.PollInterval, 100*time.Millisecond, time.Millisecond,
			"longest pause between reads of an idle outbox"),
		duration("FORWARDER_LEASE_TTL", "Forwarder.LeaseTTL", &f.LeaseTTL, 6*time.Second, 300*time.Millisecond,
			"how long a dead forwarder keeps a standby waiting"),
	}
}
