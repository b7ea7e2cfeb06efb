package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"
)

// Lease is the one row that says which forwarder is active.
type Lease struct{ db *DB }

// ErrDeposed means that the lease is another forwarder's.
var ErrDeposed = errors.New("another forwarder holds the lease")

// LeaseReport is what the active forwarder says of itself, for operators.
type LeaseReport struct {
	// Source is the configured source, and SourceTrouble why it is not working.
	Source        string `json:"source,omitempty"`
	SourceTrouble string `json:"source_trouble,omitempty"`
	// Paused gives the reason for each topic that cannot be sent to.
	Paused map[string]string `json:"paused,omitempty"`
	// Repeats gives the reasons why an event can reach Kafka twice.
	Repeats []string `json:"repeats,omitempty"`
}

// Value implements driver.Valuer.
func (r LeaseReport) Value() (driver.Value, error) { return jsonValue(r) }

// Scan implements sql.Scanner.
func (r *LeaseReport) Scan(src any) error { return scanJSON(src, r) }

// Mark dates the sequence by the transaction counter: every number up to Seq
// was taken by a transaction whose id is below Xid. It comes from a committed
// write, so that not even a crash can hand those numbers out again.
type Mark struct {
	Seq int64
	Xid uint64
	// Rewinds counts the times that held events have been released.
	Rewinds int64
}

// lastSeq selects the highest number handed out, committed or not.
const lastSeq = `SELECT last_value - (NOT is_called)::integer FROM {schema}.outbox_seq`

// Acquire takes the lease if it is free, has run out by the database's
// clock or is holder's already, and returns the new fence. It returns
// ErrDeposed if another holds it.
func (l *Lease) Acquire(ctx context.Context, holder string, ttl time.Duration, report LeaseReport) (int64, Mark, error) {
	return l.write(ctx, `, fence = fence + 1, holder = $3, acquired_at = clock_timestamp()
		WHERE expires_at IS NULL OR expires_at < clock_timestamp() OR holder = $3`, ttl.Seconds(), report, holder)
}

// Renew extends the lease, or returns ErrDeposed.
func (l *Lease) Renew(ctx context.Context, fence int64, ttl time.Duration, report LeaseReport) (Mark, error) {
	_, mark, err := l.write(ctx, ` WHERE fence = $3 AND expires_at IS NOT NULL`, ttl.Seconds(), report, fence)
	return mark, err
}

func (l *Lease) write(ctx context.Context, rest string, args ...any) (fence int64, mark Mark, err error) {
	err = l.db.short(ctx, func(ctx context.Context, tx Tx) error {
		// The sequence is read first; the update then gives this transaction its id.
		if err := tx.QueryRowContext(ctx, l.db.sql(`SELECT (`+lastSeq+`), `+commitDurably)).Scan(&mark.Seq, new(string)); err != nil {
			return err
		}
		return tx.QueryRowContext(ctx, l.db.sql(`
			UPDATE {schema}.lease SET expires_at = clock_timestamp() + make_interval(secs => $1), report = $2`+rest+`
			RETURNING fence, pg_current_xact_id()::text, rewinds`), args...).Scan(&fence, &mark.Xid, &mark.Rewinds)
	})
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrDeposed
	}
	return fence, mark, err
}

// Release frees the lease if fence still holds it.
func (l *Lease) Release(ctx context.Context, fence int64) error {
	_, err := l.db.exec(ctx, `UPDATE {schema}.lease SET holder = NULL, expires_at = NULL, report = jsonb_build_object('released_at', now()) WHERE fence = $1`, fence)
	return err
}

// Check returns ErrDeposed unless fence holds the lease.
func (l *Lease) Check(ctx context.Context, fence int64) error {
	return l.fenced(ctx, fence, func(context.Context, Tx) error { return nil })
}

// fenced runs fn only if fence holds the lease, and keeps a takeover waiting
// until fn's writes have committed.
func (l *Lease) fenced(ctx context.Context, fence int64, fn func(context.Context, Tx) error) error {
	return l.db.short(ctx, func(ctx context.Context, tx Tx) error {
		n, err := l.db.execIn(ctx, tx, `SELECT FROM {schema}.lease WHERE fence = $1 FOR KEY SHARE`, fence)
		if err != nil {
			return err
		}
		if n == 0 {
			return ErrDeposed
		}
		return fn(ctx, tx)
	})
}

// commitDurably is an expression that makes its transaction's commit wait for the
// disk, and for a synchronous standby, where the default is to wait for neither.
const commitDurably = `set_config('synchronous_commit',
	coalesce(nullif(current_setting('synchronous_commit'), 'off'), 'on'), true)`

// fencedDurably is fenced, for a write that a crash must not undo because Kafka
// will have seen its consequences.
func (l *Lease) fencedDurably(ctx context.Context, fence int64, fn func(context.Context, Tx) error) error {
	return l.fenced(ctx, fence, func(ctx context.Context, tx Tx) error {
		if _, err := tx.ExecContext(ctx, `SELECT `+commitDurably); err != nil {
			return err
		}
		return fn(ctx, tx)
	})
}
