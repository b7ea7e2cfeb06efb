// Package cqrstx runs a service that is built on Watermill's cqrs on Tailrace. Its
// handlers, and its calls of Publish and Send, stay as they are.
//
// Replace the constructors of the buses and processors with those of this package,
// which take the same configurations. A bus then stores its messages in the
// transaction of their context, and each handler becomes one of [app.App.Handle].
package cqrstx

import (
	"context"
	"errors"
	"fmt"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/outbox"
)

// ErrNoTx is the error of a bus whose context has no transaction. It is also an
// [outbox.ErrRefused].
var ErrNoTx = fmt.Errorf("%w: the context has no transaction: give the bus the context of a handler, of cqrstx.InTx or of cqrstx.WithTx", outbox.ErrRefused)

type txKey struct{}

// InTx is [app.App.InTx] with the transaction in fn's context, for a bus and for [Tx].
// It refuses a context that has one already, since the two would not commit together.
func InTx(ctx context.Context, a *app.App, fn func(ctx context.Context) error) error {
	if ctx.Value(txKey{}) != nil {
		return errors.New("the context has a transaction already, and a second would commit by itself: use cqrstx.Tx(ctx)")
	}
	return a.InTx(ctx, func(tx *app.Tx) error { return fn(WithTx(ctx, tx)) })
}

// WithTx returns a context in which a bus publishes in tx: an [*app.Tx], or a
// transaction of the caller's own.
func WithTx(ctx context.Context, tx outbox.Tx) context.Context {
	return context.WithValue(ctx, txKey{}, tx)
}

// Tx returns the transaction of a processor's handler or of [InTx], or else nil.
func Tx(ctx context.Context) *app.Tx {
	tx, _ := ctx.Value(txKey{}).(*app.Tx)
	return tx
}

// Outbox is an [*app.App], or an [*outbox.Outbox] in a process that has no App.
type Outbox interface {
	Publish(ctx context.Context, tx outbox.Tx, events ...outbox.Event) error
}

// publish stores events in the transaction of ctx.
func publish(ctx context.Context, to Outbox, events ...outbox.Event) error {
	switch tx := ctx.Value(txKey{}).(type) {
	case *app.Tx:
		return tx.Publish(ctx, events...)
	case outbox.Tx:
		return to.Publish(ctx, tx, events...)
	}
	tx := consume.TxFrom(ctx) // of a typed route, or of middleware.Inbox
	if tx == nil {
		return ErrNoTx
	}
	tx.Published.Store(true)
	return to.Publish(ctx, tx.Tx, events...)
}
