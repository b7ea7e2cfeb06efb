package app

import (
	"cmp"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/middleware"
)

// HandlerOption is a part of a handler: a route, such as [On], or a setting.
type HandlerOption func(*handler)

// Timeout bounds each attempt of this handler.
func Timeout(d time.Duration) HandlerOption { return func(h *handler) { h.spec.Settings.Timeout = d } }

// Retry sets this handler's schedule. Its zero fields keep the service's values.
func Retry(r config.Retry) HandlerOption {
	return func(h *handler) {
		usual := h.spec.Settings.Retry
		h.spec.Settings.Retry = config.Retry{
			QuickAttempts: cmp.Or(r.QuickAttempts, usual.QuickAttempts),
			QuickDelay:    cmp.Or(r.QuickDelay, usual.QuickDelay),
			MaxAttempts:   cmp.Or(r.MaxAttempts, usual.MaxAttempts),
			Delay:         cmp.Or(r.Delay, usual.Delay),
			MaxDelay:      cmp.Or(r.MaxDelay, usual.MaxDelay),
		}
	}
}

// Concurrency lets the handler work on up to n keys of each partition at once.
// Each key stays in order. Partitions always run side by side.
func Concurrency(n int) HandlerOption { return func(h *handler) { h.spec.Concurrency = n } }

// BatchSize is the most messages that share a transaction. It is 1, or 500 for a
// handler with [OnBatch]. It also works for [On], which is then called for each.
// The messages of one transaction all have one route.
func BatchSize(n int) HandlerOption { return func(h *handler) { h.spec.BatchSize = n } }

// Unordered lets a message pass an earlier one of its key that has failed.
func Unordered() HandlerOption { return func(h *handler) { h.spec.Unordered = true } }

// Serializable runs the handler's transactions at that isolation level, and not at
// the database's default. A conflict is tried again like any other error.
func Serializable() HandlerOption { return func(h *handler) { h.spec.Serializable = true } }

// MessageID gives the handler a way to find a message's id, for producers that put
// it in the body. That id alone decides what is a repeat. Where fn returns "", the headers are tried.
func MessageID(fn func(*message.Message) string) HandlerOption {
	return func(h *handler) { h.spec.MessageID = fn }
}

// MessageType gives the handler a way to find a message's type, for producers that name
// it in a place or a way of their own. A type that has no route is skipped. Where fn
// returns "", the usual headers are tried.
func MessageType(fn func(*message.Message) string) HandlerOption {
	return func(h *handler) { h.spec.MessageType = fn }
}

// CopyDeadLetters also publishes each dead letter of the handler to a topic.
func CopyDeadLetters(to middleware.DeadLetters) HandlerOption {
	return func(h *handler) { h.spec.DeadLetters = (*consume.DeadLetters)(&to) }
}

// Middleware wraps the handler's functions in Watermill middleware, the first
// outermost. It runs for each message of each attempt, inside the inbox's transaction.
// A message that it keeps from the function is recorded as applied. Once the function
// or a middleware has failed, so has the attempt, whatever is done with the error.
func Middleware(m ...message.HandlerMiddleware) HandlerOption {
	return func(h *handler) { h.spec.Middleware = append(h.spec.Middleware, m...) }
}

// RenamedFrom says that the handler was known by other names. It keeps its
// offsets, inbox rows and parked messages, and instances with the old name can
// run beside it. Give the handler's own name when it moves to another service, or
// the service is renamed.
func RenamedFrom(names ...string) HandlerOption {
	return func(h *handler) { h.formerNames = append(h.formerNames, names...) }
}

// FromNow makes a new handler skip the records from before its first start. That
// moment is fixed once, so later restarts skip nothing.
func FromNow() HandlerOption { return func(h *handler) { h.fromNow = true } }
