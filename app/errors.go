package app

import (
	"time"

	"github.com/tailrace-go/tailrace/internal/consume"
)

// Permanent marks err so that its message becomes a dead letter at once.
// Permanent(nil) is nil.
func Permanent(err error) error { return consume.Permanent(err) }

// RetryAfter marks err so that its message's next attempt comes no sooner than delay.
// Other messages go on. RetryAfter(nil, delay) is nil.
func RetryAfter(err error, delay time.Duration) error { return consume.RetryAfter(err, delay) }

// PauseFor marks err so that the whole handler pauses for d, a day at most, in all its
// instances, as a provider's Retry-After header asks. The message is tried again
// afterwards, at no cost in attempts. PauseFor(nil, d) is nil.
func PauseFor(err error, d time.Duration) error { return consume.PauseHandler(err, d) }
