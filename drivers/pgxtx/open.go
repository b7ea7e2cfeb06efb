package pgxtx

import (
	"context"
	"database/sql"
	"database/sql/driver"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/tailrace-go/tailrace/internal/store"
)

// OpenDB returns pool as a *sql.DB for app.New. Beside stdlib.OpenDBFromPool it saves
// each message a round trip, and lets the handlers budget by the pool's real size.
// Closing it leaves pool open.
func OpenDB(pool *pgxpool.Pool) *sql.DB {
	db := sql.OpenDB(connector{stdlib.GetPoolConnector(pool), pool.Config().ConnConfig.DefaultQueryExecMode})
	db.SetMaxIdleConns(0) // pool keeps them
	db.SetMaxOpenConns(int(pool.Config().MaxConns))
	return db
}

type connector struct {
	driver.Connector
	mode pgx.QueryExecMode
}

type pipeliningDriver struct{ driver.Driver }

func (pipeliningDriver) PipelinesStatements() {}

func (c connector) Driver() driver.Driver {
	if c.mode == pgx.QueryExecModeDescribeExec { // the one mode that always takes two trips
		return c.Connector.Driver()
	}
	return pipeliningDriver{c.Connector.Driver()}
}

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	inner, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return conn{inner.(*stdlibConn)}, nil
}

// stdlibConn is embedded under this name, so that its method Conn stays reachable.
type stdlibConn = stdlib.Conn

// conn sends a transaction's first statement together with BEGIN.
type conn struct{ *stdlibConn }

func (c conn) BeginTx(ctx context.Context, opts driver.TxOptions) (driver.Tx, error) {
	opening := store.OpeningOf(ctx)
	if opening == nil {
		return c.stdlibConn.BeginTx(ctx, opts)
	}
	results, err := c.Conn().PgConn().Exec(ctx, opening.SQL("BEGIN", opts)).ReadAll()
	var value []byte
	if err == nil && len(results[len(results)-1].Rows) > 0 {
		value = results[len(results)-1].Rows[0][0]
	}
	if err := opening.Answer(value, err); err != nil {
		return nil, err // the pool drops a connection that comes back in a transaction
	}
	return openedTx{ctx, c.Conn()}, nil
}

type openedTx struct {
	ctx  context.Context
	conn *pgx.Conn
}

func (tx openedTx) Commit() error {
	tag, err := tx.conn.Exec(tx.ctx, "COMMIT")
	if err == nil && tag.String() == "ROLLBACK" {
		return pgx.ErrTxCommitRollback
	}
	return err
}

func (tx openedTx) Rollback() error {
	_, err := tx.conn.Exec(tx.ctx, "ROLLBACK")
	return err
}
