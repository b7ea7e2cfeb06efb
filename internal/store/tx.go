package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
)

// Tx is an open transaction, with the connection that it runs on.
type Tx struct {
	*sqlx.Tx
	Conn    *sqlx.Conn
	opening *Opening
}

// InTx runs fn in a transaction, and commits if fn returns nil. A panic or a
// cancelled context rolls back. With nil options the database's defaults apply.
func (db *DB) InTx(ctx context.Context, opts *sql.TxOptions, fn func(Tx) error) error {
	return db.inTx(ctx, opts, nil, fn)
}

// inTx is InTx with an opening, which may be nil.
func (db *DB) inTx(ctx context.Context, opts *sql.TxOptions, opening *Opening, fn func(Tx) error) (err error) {
	life := newLifetime(ctx)
	tx, err := db.begin(ctx, context.WithValue(life.ctx, openingKey{}, opening), opts)
	if err != nil {
		life.end(func() {})
		return fmt.Errorf("begin: %w", errors.Join(explainBegin(err), ctx.Err()))
	}
	var published publishing
	lifetimes.Store(tx.Conn.Conn, life)
	publishings.Store(tx.Tx.Tx, &published)
	defer func() {
		publishings.Delete(tx.Tx.Tx)
		lifetimes.Delete(tx.Conn.Conn)
		outcome := err
		life.end(func() {
			_ = tx.Rollback() // fails after a commit, or on a connection that is gone anyway
			db.release(ctx, tx.Conn, outcome)
		})
	}()
	if err := fn(tx); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return fmt.Errorf("commit: %w", err)
	}
	if err := published.keepOrder(ctx, tx); err != nil {
		return fmt.Errorf("put the events in order: %w", errors.Join(err, ctx.Err()))
	}
	switch err := tx.Commit(); {
	case errors.Is(err, pq.ErrInFailedTransaction):
		return fmt.Errorf("commit: %w: an earlier statement failed and its error was ignored, so return that error", err)
	case err != nil:
		// database/sql reports a cancelled context as a finished transaction.
		return fmt.Errorf("commit: %w", errors.Join(err, ctx.Err()))
	}
	return nil
}

// begin passes over pooled connections that died while idle, as sql.DB.BeginTx
// does and sql.Conn.BeginTx cannot. The transaction lasts as long as life.
func (db *DB) begin(ctx, life context.Context, opts *sql.TxOptions) (Tx, error) {
	for spare := -1; ; spare-- {
		conn, err := db.pool.Connx(ctx)
		if err != nil {
			return Tx{}, err
		}
		tx, err := conn.BeginTxx(life, opts)
		if err == nil {
			return Tx{tx, conn, OpeningOf(life)}, nil
		}
		db.release(ctx, conn, err)
		if spare < 0 {
			spare = db.pool.Stats().Idle + 1
		}
		if spare == 0 || ctx.Err() != nil {
			return Tx{}, err
		}
	}
}
