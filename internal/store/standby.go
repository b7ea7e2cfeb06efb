package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/jmoiron/sqlx"
)

// During a failover an address can lead to the demoted primary for a while. The
// connections made then stay healthy, so a pool would hand them out for ever.

// ErrStandby means that a connection led to a server that takes no writes.
var ErrStandby = errors.New("the database's address leads to a standby: if no failover is under way, point it at the primary")

// standbyCheckInterval bounds the cost of checking after errors that have no code,
// and the time for which Open's pool keeps a connection to a standby.
const standbyCheckInterval = time.Second

// obeyReadOnly undoes lib/pq's BEGIN READ WRITE on a server that has been demoted by a
// setting. A forwarder would otherwise go on there, beside the one on its successor.
const obeyReadOnly = `SELECT set_config('transaction_read_only', 'on', true) WHERE current_setting('default_transaction_read_only')::boolean`

// release returns conn to the pool after a transaction that ended with err. If it
// leads to a standby, it is dropped, and so are the idle ones that do.
func (db *DB) release(ctx context.Context, conn *sqlx.Conn, err error) {
	suspect := err != nil && ctx.Err() == nil && db.suggestsStandby(err)
	if !suspect {
		_ = conn.Close()
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	// A server can also be demoted by a setting. So can a role that only reads,
	// which is why the setting counts only once it has stopped a write.
	readOnly := SQLState(err) == readOnlySQLTransaction
	if !dropIfStandby(ctx, conn, readOnly) {
		_ = conn.Close()
		return
	}
	// Good ones are held to the end, or the pool would hand out the same one again.
	for idle := db.pool.Stats().Idle; idle > 0 && db.pool.Stats().Idle > 0; idle-- {
		other, err := db.pool.Connx(ctx)
		if err != nil {
			return
		}
		defer other.Close()
		dropIfStandby(ctx, other, readOnly)
	}
}

func (db *DB) suggestsStandby(err error) bool {
	switch SQLState(err) {
	case readOnlySQLTransaction, featureNotSupported, objectNotInPrerequisiteState:
		return true
	case "":
		// The caller's function may have replaced the server's error with its own.
		last, now := db.standbyChecked.Load(), time.Now()
		due := last == nil || now.Sub(*last) > standbyCheckInterval
		return errors.Is(err, ErrStandby) || due && db.standbyChecked.CompareAndSwap(last, &now)
	}
	return false
}

// dropIfStandby has the server end the session. Closing it here would not do:
// pgxpool or a pooler can lie below database/sql, and would keep it.
func dropIfStandby(ctx context.Context, conn *sqlx.Conn, orReadOnly bool) (dropped bool) {
	statement := `SELECT pg_terminate_backend(pg_backend_pid()) WHERE pg_is_in_recovery()`
	if orReadOnly {
		statement += ` OR current_setting('default_transaction_read_only')::boolean`
	}
	if err := conn.GetContext(ctx, new(bool), statement); errors.Is(err, sql.ErrNoRows) {
		return false
	}
	_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // which closes it
	return true
}

// explainBegin names the cause of the one refusal that BEGIN gets from a standby.
func explainBegin(err error) error {
	if SQLState(err) == featureNotSupported {
		return fmt.Errorf("%w: %w", err, ErrStandby)
	}
	return err
}

// Ping reports whether the database answers, and is no standby.
func (db *DB) Ping(ctx context.Context) error {
	return db.short(ctx, func(ctx context.Context, tx Tx) error {
		var standby bool
		if err := tx.GetContext(ctx, &standby, `SELECT pg_is_in_recovery()`); err != nil || !standby {
			return err
		}
		return ErrStandby
	})
}

// noteStandby limits the life of a new connection that leads to a standby. That
// also covers the statements that a service runs on the pool by itself.
func (c *boundedConn) noteStandby(ctx context.Context) error {
	result, err := c.ExecContext(ctx, `SELECT WHERE pg_is_in_recovery()`, nil)
	if err != nil {
		return err
	}
	n, err := result.RowsAffected()
	if n > 0 {
		c.retireAt = time.Now().Add(standbyCheckInterval)
	}
	return err
}

// ResetSession is called before each reuse.
func (c *boundedConn) ResetSession(ctx context.Context) error {
	if !c.retireAt.IsZero() && time.Now().After(c.retireAt) {
		return driver.ErrBadConn
	}
	return c.pqConn.ResetSession(ctx)
}
