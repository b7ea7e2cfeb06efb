package config

import "time"

// Handler holds the defaults of every handler.
type Handler struct {
	// Timeout bounds one attempt at a message.
	Timeout time.Duration
	// Retry says when a failed message is tried again.
	Retry Retry
}

// Retry is a schedule of attempts. A message first gets its quick attempts,
// while its partition waits. Then it is parked, and retried from the inbox
// table. Each delay is twice the last, give or take a fifth. The defaults make
// a message a dead letter after about six hours.
type Retry struct {
	// QuickAttempts is the number of attempts before the message is parked.
	QuickAttempts int
	// QuickDelay is the pause after the first quick attempt.
	QuickDelay time.Duration
	// MaxAttempts is the number of attempts, quick ones included, after which
	// the message is a dead letter.
	MaxAttempts int
	// Delay is the first pause of a parked message, and MaxDelay the longest.
	Delay    time.Duration
	MaxDelay time.Duration
}

func (c *Handler) settings() []Setting {
	r := &c.Retry
	return []Setting{
		duration("HANDLER_TIMEOUT", "Handler.Timeout", &c.Timeout, 30*time.Second, time.Millisecond,
			"deadline of one attempt at a message"),
		count("HANDLER_RETRY_QUICK_ATTEMPTS", "Handler.Retry.QuickAttempts", &r.QuickAttempts, 3, 20,
			"attempts before a message is parked"),
		duration("HANDLER_RETRY_QUICK_DELAY", "Handler.Retry.QuickDelay", &r.QuickDelay, 25*time.Millisecond, time.Millisecond,
			"pause after the first quick attempt; it doubles"),
		count("HANDLER_RETRY_MAX_ATTEMPTS", "Handler.Retry.MaxAttempts", &r.MaxAttempts, 85, 1_000_000,
			"attempts in all before a message is a dead letter"),
		duration("HANDLER_RETRY_DELAY", "Handler.Retry.Delay", &r.Delay, time.Second, time.Millisecond,
			"first pause of a parked message; it doubles"),
		duration("HANDLER_RETRY_MAX_DELAY", "Handler.Retry.MaxDelay", &r.MaxDelay, 5*time.Minute, time.Millisecond,
			"longest pause of a parked message"),
	}
}
