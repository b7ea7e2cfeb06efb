// Package store holds all of Tailrace's SQL, a type for each table.
//
// It keeps no state on a connection, and runs each statement in an explicit transaction
// or sends it whole. So it works behind a pooler in transaction mode, where lib/pq's
// two-step statements could otherwise be split between server connections, and
// whatever isolation level the database has by default.
package store

import (
	"context"
	"database/sql"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
)

// Timeout bounds each of the store's own short transactions.
const Timeout = 15 * time.Second

// Store is Tailrace's schema in one database: a field for each table.
type Store struct {
	*DB
	Outbox       *Outbox
	Scheduled    *Scheduled
	History      *History
	Lease        *Lease
	Producers    *Producers
	Topics       *Topics
	Inbox        *Inbox
	Handlers     *Handlers
	Sagas        *Sagas
	Controls     *Controls
	Instances    *Instances
	Routes       *Routes
	Positions    *Positions
	Audit        *Audit
	Debezium     *Debezium
	Replication  *Replication
	Housekeeping *Housekeeping
	Retention    *Retention
	Migrations   *Migrations
	Adoptions    *Adoptions
}

// New returns the store in schema. It does not connect.
func New(pool *sql.DB, schema string) *Store {
	db := &DB{pool: sqlx.NewDb(pool, "postgres"), schema: schema}
	lease := &Lease{db}
	topics := &Topics{db, lease}
	return &Store{
		DB:           db,
		Outbox:       &Outbox{db, lease, topics},
		Scheduled:    &Scheduled{db, lease},
		History:      &History{db},
		Lease:        lease,
		Producers:    &Producers{db, lease},
		Topics:       topics,
		Inbox:        &Inbox{db},
		Handlers:     &Handlers{db},
		Sagas:        &Sagas{db},
		Controls:     &Controls{db},
		Instances:    &Instances{db},
		Routes:       &Routes{db},
		Positions:    &Positions{db},
		Audit:        &Audit{db},
		Debezium:     &Debezium{db},
		Replication:  &Replication{db},
		Housekeeping: &Housekeeping{db},
		Retention:    &Retention{db},
		Migrations:   &Migrations{db},
		Adoptions:    &Adoptions{db},
	}
}

// DB runs the tables' transactions and statements.
type DB struct {
	pool    *sqlx.DB
	schema  string
	queries sync.Map // from the text with {schema} to the text without

	standbyChecked atomic.Pointer[time.Time]
}

// Schema returns the name of the schema.
func (db *DB) Schema() string { return db.schema }

// inSchema fills in the {schema} marks of a statement.
func inSchema(schema, query string) string {
	return strings.ReplaceAll(query, "{schema}", pq.QuoteIdentifier(schema))
}

// sql is inSchema, remembered. The query must be one of a fixed set.
func (db *DB) sql(query string) string {
	known, ok := db.queries.Load(query)
	if !ok {
		known, _ = db.queries.LoadOrStore(query, inSchema(db.schema, query))
	}
	return known.(string)
}

// guards opens each of the store's own transactions. The idle timeout frees the
// locks of a process that froze in one. Under a shorter statement timeout than ours,
// a full batch might never be moved. The rest keeps plans on the indexes:
// these tables swing between empty and huge faster than their statistics do.
const guards = `SET LOCAL idle_in_transaction_session_timeout = '5s'; SET LOCAL statement_timeout = '15s';
	SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off; `

// short runs fn in a guarded READ COMMITTED transaction, within Timeout.
func (db *DB) short(ctx context.Context, fn func(context.Context, Tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	opening := &Opening{statement: func() string { return guards + obeyReadOnly }}
	return db.inTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted}, opening, func(tx Tx) error {
		if !opening.sent.Swap(false) {
			_, opening.err = tx.ExecContext(ctx, guards+obeyReadOnly)
		}
		if opening.err != nil {
			return opening.err
		}
		return fn(ctx, tx)
	})
}

// exec runs one statement as a short transaction, and counts the rows it changed.
func (db *DB) exec(ctx context.Context, query string, args ...any) (n int64, err error) {
	err = db.short(ctx, func(ctx context.Context, tx Tx) error {
		n, err = db.execIn(ctx, tx, query, args...)
		return err
	})
	return n, err
}

func (db *DB) execIn(ctx context.Context, tx Tx, query string, args ...any) (int64, error) {
	result, err := tx.ExecContext(asOwn(ctx), db.sql(query), args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// get runs a query of one row as a short transaction.
func get[T any](ctx context.Context, db *DB, query string, args ...any) (row T, err error) {
	err = db.short(ctx, func(ctx context.Context, tx Tx) error {
		return tx.GetContext(asOwn(ctx), &row, db.sql(query), args...)
	})
	return row, err
}

// micros is the SQL for a time in microseconds since 1970, which reads the same in
// every date style and is cheap to parse.
func micros(time string) string { return `(date_part('epoch', ` + time + `) * 1e6)::bigint` }
