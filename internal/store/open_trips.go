package store

import (
	"bytes"
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"reflect"
	"sync"

	"github.com/lib/pq"
)

// This file is how the connections of [Open] save round trips; see trips.go.

type pipeliningDriver struct{ pq.Driver }

func (pipeliningDriver) PipelinesStatements() {}

// wholeStatements switches lib/pq's binary_parameters, with which it sends a statement
// whole. That stays off for users' statements, where it would break JSON passed as
// []byte. lib/pq has it only for a whole connection, so this reaches into that.
type wholeStatements struct {
	on    *bool
	usual bool

	mu sync.Mutex
	// lib/pq copies its settings, from another goroutine, when a context ends. They are
	// left alone from then on; the connection is not used again.
	frozen bool
}

func (w *wholeStatements) attach(conn driver.Conn) error {
	settings := reflect.Indirect(reflect.ValueOf(conn)).FieldByName("cfg")
	if !settings.IsValid() || settings.Type() != reflect.TypeFor[pq.Config]() {
		return errors.New("this version of lib/pq does not work with app.Open: upgrade Tailrace, or give app.New a pool of your own")
	}
	w.on = &(*pq.Config)(settings.Addr().UnsafePointer()).BinaryParameters
	w.usual = *w.on
	return nil
}

func (w *wholeStatements) set(ctx context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if on := w.usual || ctx.Value(ownStatementKey{}) != nil; !w.frozen && *w.on != on {
		*w.on = on
	}
}

// watched returns ctx as lib/pq is to watch it for the length of a transaction.
func (w *wholeStatements) watched(ctx context.Context) (_ context.Context, release func()) {
	inner, cancel := context.WithCancel(context.WithoutCancel(ctx))
	unwatch := context.AfterFunc(ctx, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.frozen = true
		cancel()
	})
	return inner, func() { unwatch() }
}

// BeginTx watches ctx during BEGIN itself, which lib/pq does not.
func (c *boundedConn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	if opening := OpeningOf(ctx); opening != nil {
		return c.beginWith(ctx, opts, opening)
	}
	defer context.AfterFunc(ctx, c.sock.expire)()
	watched, release := c.whole.watched(ctx)
	tx, err := c.pqConn.BeginTx(watched, opts)
	if err != nil {
		release()
		return nil, err
	}
	return endingTx{tx, release}, nil
}

func (c *boundedConn) beginWith(ctx context.Context, opts driver.TxOptions, opening *Opening) (driver.Tx, error) {
	unwatch := context.AfterFunc(ctx, c.sock.expire)
	if err := opening.Answer(firstValue(c.pqConn.QueryContext(ctx, opening.SQL("BEGIN READ WRITE", opts), nil))); err != nil {
		unwatch()
		c.sock.expire() // a transaction may be open on it
		return nil, err
	}
	c.txCtx = ctx
	return endingTx{openedTx{c.pqConn}, func() { unwatch(); c.txCtx = nil }}, nil
}

func firstValue(rows driver.Rows, err error) (value []byte, _ error) {
	if err != nil {
		return nil, err
	}
	row := make([]driver.Value, len(rows.Columns()))
	if err = rows.Next(row); err == nil {
		switch first := row[0].(type) {
		case []byte:
			value = bytes.Clone(first)
		case string:
			value = []byte(first)
		}
	} else if errors.Is(err, io.EOF) {
		err = nil
	}
	return value, errors.Join(err, rows.Close())
}

// openedTx is a transaction that lib/pq does not know of.
type openedTx struct{ conn pqConn }

func (tx openedTx) Commit() error {
	rows, err := tx.conn.QueryContext(context.Background(), "COMMIT", nil)
	if err != nil {
		return err
	}
	if rows.(interface{ Tag() string }).Tag() != "COMMIT" {
		err = pq.ErrInFailedTransaction
	}
	return errors.Join(err, rows.Close())
}

func (tx openedTx) Rollback() error {
	_, err := tx.conn.ExecContext(context.Background(), "ROLLBACK", nil)
	return err
}

// endingTx calls ended after its commit or rollback.
type endingTx struct {
	driver.Tx
	ended func()
}

func (tx endingTx) Commit() error {
	defer tx.ended()
	return tx.Tx.Commit()
}

func (tx endingTx) Rollback() error {
	defer tx.ended()
	return tx.Tx.Rollback()
}

// statementContext has a statement with no context of its own cancelled with its transaction.
func (c *boundedConn) statementContext(ctx context.Context) context.Context {
	if c.pqConn.IsValid() { // or lib/pq is cancelling an earlier statement, and reads its settings
		c.whole.set(ctx)
	}
	if c.txCtx != nil && ctx.Done() == nil {
		return c.txCtx
	}
	return ctx
}

func (c *boundedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	return c.pqConn.ExecContext(c.statementContext(ctx), query, args)
}

func (c *boundedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return c.pqConn.QueryContext(c.statementContext(ctx), query, args)
}

// CheckNamedValue comes before each statement with arguments, and depends on the setting too.
func (c *boundedConn) CheckNamedValue(value *driver.NamedValue) error {
	c.statementContext(context.Background())
	return c.pqConn.CheckNamedValue(value)
}
