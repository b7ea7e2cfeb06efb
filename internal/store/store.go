// Package store holds all of Tailrace's SQL, a file for each table.
//
// It keeps no state on a connection, and runs every statement in an explicit
// transaction. So it works behind a pooler in transaction mode, where lib/pq's
// two-step statements could otherwise be split between server connections, and
// whatever isolation level the database has by default.
package store

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
)

// Timeout bounds each of the store's own short transactions.
const Timeout = 15 * time.Second

// Store is Tailrace's schema in one database.
type Store struct {
	db      *sqlx.DB
	schema  string
	queries sync.Map // from the text with {schema} to the text without
}

// New returns the store in schema. It does not connect.
func New(db *sql.DB, schema string) *Store {
	return &Store{db: sqlx.NewDb(db, "postgres"), schema: schema}
}

// inSchema fills in the {schema} marks of a statement.
func inSchema(schema, query string) string {
	return strings.ReplaceAll(query, "{schema}", pq.QuoteIdentifier(schema))
}

// sql is inSchema, remembered. The query must be one of a fixed set.
func (s *Store) sql(query string) string {
	known, ok := s.queries.Load(query)
	if !ok {
		known, _ = s.queries.LoadOrStore(query, inSchema(s.schema, query))
	}
	return known.(string)
}

// Tx is an open transaction, with the connection that it runs on.
type Tx struct {
	*sqlx.Tx
	Conn *sqlx.Conn
}

// InTx runs fn in a transaction, and commits if fn returns nil. A panic or a
// cancelled context rolls back. With nil options the database's defaults apply.
func (s *Store) InTx(ctx context.Context, opts *sql.TxOptions, fn func(Tx) error) error {
	tx, err := s.begin(ctx, opts)
	if err != nil {
		return fmt.Errorf("begin: %w", err)
	}
	defer func() {
		_ = tx.Rollback() // fails after a commit, or on a connection that is gone anyway
		_ = tx.Conn.Close()
	}()
	if err := fn(tx); err != nil {
		return err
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
// does and sql.Conn.BeginTx cannot.
func (s *Store) begin(ctx context.Context, opts *sql.TxOptions) (Tx, error) {
	for spare := -1; ; spare-- {
		conn, err := s.db.Connx(ctx)
		if err != nil {
			return Tx{}, err
		}
		tx, err := conn.BeginTxx(ctx, opts)
		if err == nil {
			return Tx{tx, conn}, nil
		}
		_ = conn.Close()
		if spare < 0 {
			spare = s.db.Stats().Idle + 1
		}
		if spare == 0 || ctx.Err() != nil {
			return Tx{}, err
		}
	}
}

// guards opens each of the store's own transactions. The idle timeout frees the
// locks of a process that froze in one. The rest keeps plans on the indexes:
// these tables swing between empty and huge faster than their statistics do.
const guards = `SET LOCAL idle_in_transaction_session_timeout = '5s'; SET LOCAL enable_seqscan = off;
	SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off; `

// short runs fn in a guarded READ COMMITTED transaction, within Timeout.
func (s *Store) short(ctx context.Context, fn func(context.Context, Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	return s.InTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, func(tx Tx) error {
		if _, err := tx.ExecContext(ctx, guards); err != nil {
			return err
		}
		return fn(ctx, tx)
	})
}

// exec runs one statement as a short transaction, and counts the rows it changed.
func (s *Store) exec(ctx context.Context, query string, args ...any) (n int64, err error) {
	err = s.short(ctx, func(ctx context.Context, tx Tx) error {
		n, err = s.execIn(ctx, tx, query, args...)
		return err
	})
	return n, err
}

func (s *Store) execIn(ctx context.Context, tx Tx, query string, args ...any) (int64, error) {
	result, err := tx.ExecContext(ctx, s.sql(query), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// get runs a query of one row as a short transaction.
func get[T any](ctx context.Context, s *Store, query string, args ...any) (row T, err error) {
	err = s.short(ctx, func(ctx context.Context, tx Tx) error {
		return tx.GetContext(ctx, &row, s.sql(query), args...)
	})
	return row, err
}

// micros is the SQL for a time in microseconds since 1970, which reads the same in
// every date style and is cheap to parse.
func micros(time string) string { return `(date_part('epoch', ` + time + `) * 1e6)::bigint` }

// Ping reports whether the database answers.
func (s *Store) Ping(ctx context.Context) error {
	return s.short(ctx, func(context.Context, Tx) error { return nil })
}
