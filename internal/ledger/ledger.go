// Package ledger lets a publisher keep state for the length of a forwarder's term,
// and in its database beyond that. Package kafka needs this to repeat nothing.
//
// It travels in the context of PublishBatch, so it also reaches a Kafka broker
// that a user has wrapped in a publisher of their own.
package ledger

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/tailrace-go/tailrace/internal/store"
)

// Ledger is one term of a forwarder, as its publisher sees it.
type Ledger struct {
	Store *store.Store
	// Fence goes with every write, which fails once another term has begun.
	Fence int64
	// InheritedSeq is the highest number that an earlier term can have sent.
	InheritedSeq int64
	// LastSeq is at or above the number of every event that has been read.
	LastSeq atomic.Int64
	// Go runs fn in the background. Its context ends with the term, which waits for it.
	Go func(fn func(context.Context))
	// ReportRepeats tells operators why events can be sent twice. There is one
	// reason for each cause, and "" withdraws it.
	ReportRepeats func(cause, reason string)
	// State holds what each publisher remembers in this term, under its own key.
	State sync.Map
}

// Send is one call of PublishBatch.
type Send struct {
	Ledger *Ledger
	// Progress is set by the publisher. It is stored once the call's acks have been moved.
	Progress atomic.Pointer[store.Progress]
	// Moved is closed when the acks of this call, and of all that returned before
	// it, are in history.
	Moved chan struct{}
}

// Starter is a publisher that has work to do in a term even if nothing is sent.
type Starter interface {
	// StartTerm takes a context from [With].
	StartTerm(ctx context.Context)
}

type sendKey struct{}

// With returns the context for one call of the publisher.
func With(ctx context.Context, l *Ledger) (context.Context, *Send) {
	send := &Send{Ledger: l, Moved: make(chan struct{})}
	return context.WithValue(ctx, sendKey{}, send), send
}

// From returns the call that ctx is for, or nil if no forwarder made it.
func From(ctx context.Context) *Send {
	send, _ := ctx.Value(sendKey{}).(*Send)
	return send
}
