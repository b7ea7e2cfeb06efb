package app

import (
	"fmt"
	"time"

	"github.com/tailrace-go/tailrace/internal/consume"
)

// RateLimit lets the handler start n messages in any stretch of per, across all its
// instances. Retries count too. Starts are spaced evenly, with no bursts. Waiting costs
// no attempt and no connection, and the backlog stays in the broker.
func RateLimit(n int, per time.Duration) HandlerOption {
	return func(h *handler) {
		if n < 1 || per < time.Millisecond || per > 366*24*time.Hour {
			h.mistakes = append(h.mistakes, fmt.Errorf("app.RateLimit is %d for %s: use 1 or more, for a time from 1ms to a year", n, per))
		}
		h.spec.Rate = consume.Rate{Count: n, Per: per}
	}
}

// MaxInFlight caps the calls or transactions that the handler has running in one
// instance, across all its partitions and its parked messages.
func MaxInFlight(n int) HandlerOption {
	return func(h *handler) {
		if n < 1 {
			h.mistakes = append(h.mistakes, fmt.Errorf("app.MaxInFlight is %d: use 1 or more", n))
		}
		h.spec.MaxInFlight = n
	}
}

// Breaker sets how many messages' outside calls must fail in a row for the handler's
// circuit breaker to open. The default is 10. While it is open, messages wait at no
// cost in attempts, and about two a second are tried until one succeeds.
func Breaker(failures int) HandlerOption {
	return func(h *handler) {
		if failures < 1 {
			h.mistakes = append(h.mistakes, fmt.Errorf("app.Breaker is %d: use 1 or more, or app.NoBreaker", failures))
		}
		h.spec.BreakerThreshold, h.spec.BreakerIsDefault = failures, false
	}
}

// NoBreaker turns the circuit breaker off, for a handler whose messages each go to a
// provider of their own, so that the failures of some say nothing about the others.
func NoBreaker() HandlerOption { return func(h *handler) { h.spec.BreakerThreshold = 0 } }
