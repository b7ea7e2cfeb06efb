package pgxtx

import (
	"context"
	"database/sql"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/outbox"
)

// Handler makes a function for [app.On] or [app.OnBatch] of one written with pgx.
// What fn writes in tx, the events that it returns and the record of the message
// commit together. The App's pool must be from [OpenDB], or pgx's package stdlib.
func Handler[T any](fn func(ctx context.Context, tx pgx.Tx, value T) ([]outbox.Event, error)) func(context.Context, *app.Tx, T) error {
	return func(ctx context.Context, tx *app.Tx, value T) error {
		var events []outbox.Event
		err := Join(ctx, tx.Conn(), func(joined pgx.Tx) (err error) {
			events, err = fn(ctx, joined, value)
			return err
		})
		if err != nil || len(events) == 0 {
			return err
		}
		return tx.Publish(ctx, events...)
	}
}

// Join gives fn the transaction that is open on conn, which comes from
// [app.Tx.Conn] or middleware.Conn. It is valid until fn returns, and its Commit
// and Rollback only return an error.
func Join(ctx context.Context, conn *sql.Conn, fn func(pgx.Tx) error) error {
	if conn == nil {
		return errNoTransaction
	}
	var native *pgx.Conn
	err := conn.Raw(func(driverConn any) error {
		c, ok := driverConn.(interface{ Conn() *pgx.Conn })
		if !ok {
			return errNotPgx
		}
		native = c.Conn()
		return nil
	})
	if err != nil {
		return err
	}
	// Not inside Raw, whose lock would make a call of the database/sql transaction wait for ever.
	socket := native.PgConn().Conn()
	giveBack, ok := store.Borrow(conn, func() { _ = socket.Close() })
	if !ok {
		return errors.Join(errNoTransaction, ctx.Err())
	}
	defer giveBack()
	const idle = 'I'
	if native.PgConn().TxStatus() == idle { // a write would commit at once
		return errNoTransaction
	}
	// Only pgx can make a whole pgx.Tx, so it is asked to begin with an empty statement.
	tx, err := native.BeginTx(ctx, pgx.TxOptions{BeginQuery: ";"})
	if err != nil {
		return err
	}
	return fn(joined{tx})
}

var (
	errNoTransaction = errors.New("there is no open transaction to join: pass the connection of app.Tx, or middleware.Conn")
	errNotPgx        = errors.New(`the pool is not pgx's: give app.New one from pgxtx.OpenDB, stdlib.OpenDBFromPool or sql.Open("pgx", url)`)
	errNotYours      = errors.New("this transaction is Tailrace's to end: return nil to commit, or an error to roll back")
)

type joined struct{ pgx.Tx }

func (joined) Commit(context.Context) error   { return errNotYours }
func (joined) Rollback(context.Context) error { return errNotYours }
