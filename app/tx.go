package app

import (
	"context"
	"database/sql"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/outbox"
)

// Tx is an sqlx transaction that can also publish. Tailrace ends it: it commits
// when your function returns nil, and rolls back otherwise.
type Tx struct {
	*sqlx.Tx
	conn      *sql.Conn
	app       *App
	published *atomic.Bool
}

// txOf returns the transaction of a handler's attempt.
func (a *App) txOf(ctx context.Context) *Tx {
	tx := consume.TxFrom(ctx)
	return &Tx{tx.Tx.Tx, tx.Conn.Conn, a, &tx.Published}
}

// Publish stores events, in order, to be sent if the transaction commits. They
// take their correlation, causation and trace from ctx.
func (tx *Tx) Publish(ctx context.Context, events ...outbox.Event) error {
	tx.published.Store(true)
	return tx.app.Publish(ctx, tx.Tx, events...)
}

// Unschedule cancels the event that waits under name, if the transaction commits, and
// reports whether there was one. See [outbox.Outbox.Unschedule].
func (tx *Tx) Unschedule(ctx context.Context, name string) (stopped bool, err error) {
	return tx.app.Unschedule(ctx, tx.Tx, name)
}

// Unschedule is [Tx.Unschedule] in a transaction of the caller's own.
func (a *App) Unschedule(ctx context.Context, tx outbox.Tx, name string) (stopped bool, err error) {
	return a.outbox.Unschedule(ctx, tx, name)
}

// Conn is the connection that the transaction runs on. Its Raw method leads to
// the driver's own connection.
func (tx *Tx) Conn() *sql.Conn { return tx.conn }

// Commit only returns an error: to commit, return nil.
func (*Tx) Commit() error {
	return errors.New("this transaction is Tailrace's to end: return nil to commit")
}

// Rollback only returns an error: to roll back, return one.
func (*Tx) Rollback() error {
	return errors.New("this transaction is Tailrace's to end: return an error to roll back")
}

// InTx runs fn in a transaction at the database's default isolation level. It
// returns fn's error as it is, or the commit's.
//
// It refuses the context of a handler that has a transaction: a second one would
// commit by itself, once for each attempt. Pass the handler's own Tx down.
func (a *App) InTx(ctx context.Context, fn func(*Tx) error) error { return a.inTx(ctx, nil, fn) }

// InSerializableTx is [App.InTx] at the isolation level SERIALIZABLE. When the
// database gives the transaction up for a conflict or a deadlock, fn runs again
// in a new one, so it must have no effect outside tx. After 40 runs, which take
// about two seconds of pauses, the database's error is returned.
func (a *App) InSerializableTx(ctx context.Context, fn func(*Tx) error) error {
	const attempts, serializationFailure, deadlockDetected = 40, "40001", "40P01"
	for attempt := 1; ; attempt++ {
		err := a.inTx(ctx, &sql.TxOptions{Isolation: sql.LevelSerializable}, fn)
		code := store.SQLState(err)
		if code != serializationFailure && code != deadlockDetected || attempt == attempts {
			return err
		}
		if !wait.Sleep(ctx, wait.Backoff(2*time.Millisecond, 50*time.Millisecond, attempt)) {
			return errors.Join(err, ctx.Err())
		}
	}
}

func (a *App) inTx(ctx context.Context, opts *sql.TxOptions, fn func(*Tx) error) error {
	if consume.TxFrom(ctx) != nil {
		return errors.New("a second transaction inside a handler would commit once for each attempt: use the handler's own tx")
	}
	var published atomic.Bool
	err := a.store.InTx(ctx, opts, func(tx store.Tx) error { return fn(&Tx{tx.Tx, tx.Conn.Conn, a, &published}) })
	if err == nil && published.Load() {
		a.nudge()
	}
	return err
}
