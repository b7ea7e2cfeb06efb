package middleware

import (
	"context"
	"database/sql"

	"github.com/jmoiron/sqlx"

	"github.com/tailrace-go/tailrace/internal/consume"
)

// Tx returns the transaction that [Inbox.Dedup] opened for the message of ctx, or
// nil. Do the handler's writes in it, and leave its commit to Dedup.
func Tx(ctx context.Context) *sqlx.Tx {
	if tx := consume.TxFrom(ctx); tx != nil {
		return tx.Tx.Tx
	}
	return nil
}

// Conn returns the connection that [Tx] runs on, or nil. Its Raw method leads to
// the driver's own connection.
func Conn(ctx context.Context) *sql.Conn {
	if tx := consume.TxFrom(ctx); tx != nil {
		return tx.Conn.Conn
	}
	return nil
}
