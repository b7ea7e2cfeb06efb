package middleware

import (
	"time"

	"github.com/tailrace-go/tailrace/internal/consume"
)

// ErrPermanent is in the chain of each error from [Permanent], for errors.Is.
var ErrPermanent = consume.ErrPermanent

// Permanent marks err so that its message becomes a dead letter at once.
// Permanent(nil) is nil.
func Permanent(err error) error { return consume.Permanent(err) }

// RetryAfter marks err so that the next attempt comes no sooner than delay, as a
// provider's Retry-After header asks. RetryAfter(nil, delay) is nil.
func RetryAfter(err error, delay time.Duration) error { return consume.RetryAfter(err, delay) }
