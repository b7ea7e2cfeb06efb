// Package gormtx lets code written with GORM use Tailrace. [Of] publishes in a
// GORM transaction, and [Join] gives Tailrace's transaction to GORM.
package gormtx

import (
	"context"
	"database/sql"
	"fmt"

	"gorm.io/gorm"

	"github.com/tailrace-go/tailrace/outbox"
)

// Of returns the transaction that tx is in, to publish in. That is the argument of
// a function given to Transaction, the result of Begin, or the argument of a hook.
//
// GORM has one type for a pool and a transaction, so a pool is refused only when
// it is published in, with [outbox.ErrRefused].
func Of(tx *gorm.DB) outbox.Tx {
	switch {
	case tx == nil || tx.Statement == nil:
		return refuse("there is no GORM transaction: pass the one that holds your own writes")
	case tx.Error != nil:
		// Not ErrRefused: a deadlock or a lost connection is worth another attempt.
		return refusal{fmt.Errorf("the GORM session has failed: %w", tx.Error)}
	case tx.DryRun:
		return refuse("the GORM session is a dry run, so the event would report writes that were never made")
	}
	pool := tx.Statement.ConnPool
	// An insert's text varies with its events, and would crowd PrepareStmt's cache.
	if prepared, ok := pool.(*gorm.PreparedStmtTX); ok {
		pool = prepared.Tx
	}
	if open, ok := pool.(outbox.Tx); ok {
		return open
	}
	return refuse("the *gorm.DB is not in a transaction, so the event would survive a rollback: " +
		"pass the tx that db.Transaction gives its function")
}

// Join returns a session of db that works in tx, which is an *app.Tx or comes from
// middleware.Tx. Only db's settings, callbacks and plugins are used, not its pool.
// Transaction on the session makes a savepoint.
func Join(ctx context.Context, db *gorm.DB, tx gorm.Tx) *gorm.DB {
	// With a context, the session gets a statement of its own to change.
	session := db.Session(&gorm.Session{Context: ctx, NewDB: true, SkipDefaultTransaction: true})
	session.ConnPool, session.Statement.ConnPool = tx, tx
	return session
}

// refusal is a transaction in which nothing can be done.
type refusal struct{ err error }

func refuse(reason string) refusal { return refusal{fmt.Errorf("%w: %s", outbox.ErrRefused, reason)} }

func (r refusal) ExecContext(context.Context, string, ...any) (sql.Result, error) { return nil, r.err }
func (r refusal) Commit() error                                                   { return r.err }
func (r refusal) Rollback() error                                                 { return r.err }
