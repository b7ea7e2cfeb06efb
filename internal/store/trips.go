package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
)

// Through database/sql, BEGIN is a round trip of its own, and lib/pq takes two for a
// statement with parameters. The pools that Tailrace opens do better where the store
// asks, through the context. Any other pool ignores that, and only takes longer.

// Pipeliner marks the driver of a pool that sends each of the store's statements whole.
// Outside a transaction, a pooler could split any other between two server connections.
type Pipeliner interface{ PipelinesStatements() }

type ownStatementKey struct{}

// asOwn marks a statement as the store's, whose []byte arguments are all of type bytea.
func asOwn(ctx context.Context) context.Context {
	return context.WithValue(ctx, ownStatementKey{}, true)
}

// once runs fn's one statement in one round trip where the pool can, and otherwise in a short
// transaction. So the statement must be right at any isolation level, and without the guards.
func (db *DB) once(ctx context.Context, fn func(context.Context, sqlx.ExtContext) error) error {
	if _, pipelines := db.pool.Driver().(Pipeliner); !pipelines {
		return db.short(ctx, func(ctx context.Context, tx Tx) error { return fn(ctx, tx.Tx) })
	}
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	conn, err := db.pool.Connx(ctx)
	if err != nil {
		return err
	}
	err = fn(asOwn(ctx), connExt{conn, db.pool})
	db.release(ctx, conn, err)
	return err
}

// connExt gives a connection the methods that it lacks of sqlx.ExtContext.
type connExt struct {
	*sqlx.Conn
	pool *sqlx.DB
}

func (c connExt) DriverName() string { return c.pool.DriverName() }

func (c connExt) BindNamed(query string, arg any) (string, []any, error) {
	return c.pool.BindNamed(query, arg)
}

// Opening is a transaction's first statement, to be sent together with BEGIN. Its values
// are in its text, which the server may log, so it must hold no payload.
type Opening struct {
	statement func() string
	sent      atomic.Bool
	result    []byte
	err       error
}

type openingKey struct{}

// OpeningOf returns what a driver's BeginTx should send, or nil.
func OpeningOf(ctx context.Context) *Opening {
	o, _ := ctx.Value(openingKey{}).(*Opening)
	return o
}

// SQL is the driver's usual BEGIN and then the statement, as one simple query.
func (o *Opening) SQL(begin string, opts driver.TxOptions) string {
	if level := sql.IsolationLevel(opts.Isolation); level != sql.LevelDefault {
		begin += " ISOLATION LEVEL " + level.String()
	}
	return begin + "; " + o.statement()
}

// Answer takes the first value that the statement returned, or its error. It returns the
// error for BeginTx: nil if the transaction has begun, even though the statement failed.
func (o *Opening) Answer(result []byte, err error) error {
	const queryCanceled = "57014"
	code := SQLState(err)
	if err != nil && code != queryCanceled && (code == "" || slices.Contains([]string{"08", "0A", "25", "57"}, code[:2])) {
		return err
	}
	o.result, o.err = result, err
	o.sent.Store(true)
	return nil
}

// first returns the answer to tx's opening. If the driver did not send that, or it has
// been used, it runs the query.
func (tx Tx) first(ctx context.Context, query string, args ...any) (result []byte, err error) {
	if o := tx.opening; o != nil && o.sent.Swap(false) {
		return o.result, o.err
	}
	err = tx.QueryRowContext(asOwn(ctx), query, args...).Scan(&result)
	return result, err
}

// opening writes args into the query, as literals for $1, $2 and so on. The schema's name is already filled in
// by then, and has no dollar sign, so no value is ever searched for marks.
func (db *DB) opening(query string, args ...any) *Opening {
	return &Opening{statement: func() string {
		literals := make([]string, len(args))
		for i, arg := range args {
			if array, ok := arg.(driver.Valuer); ok {
				arg, _ = array.Value() // lib/pq's typed arrays never fail
			}
			if literals[i] = "NULL"; arg != nil {
				literals[i] = pq.QuoteLiteral(fmt.Sprint(arg))
			}
		}
		parts := strings.Split(db.sql(query), "$")
		for i, part := range parts[1:] {
			rest := strings.TrimLeft(part, "0123456789")
			n, _ := strconv.Atoi(part[:len(part)-len(rest)])
			parts[i+1] = literals[n-1] + rest
		}
		return strings.Join(parts, "")
	}}
}
