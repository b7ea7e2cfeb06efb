package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"
)

// A report's rows arrive as JSON objects, named by their columns. So they decode
// straight into the results of package admin, and no setting of the database
// changes how a time or an array is spelled. Bytes come in base64.

// Query is one question of a report.
type Query struct {
	text string
	args []any
	plan plan
}

// plan steers the planner, whose statistics call the outbox empty long after a
// backlog has filled it.
type plan string

const (
	byIndex plan = `SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = on`
	// byScan reads a whole table, where no index can answer.
	byScan plan = `SET LOCAL enable_seqscan = on; SET LOCAL enable_sort = on`
	// byTally is a scan that groups its rows as they come.
	byTally plan = `SET LOCAL enable_seqscan = on; SET LOCAL enable_sort = off`
)

func query(text string, args ...any) Query { return Query{text, args, byIndex} }

func (q Query) by(p plan) Query {
	q.plan = p
	return q
}

// Report is one snapshot of the database, in which an event that is moving to
// history is seen exactly once.
type Report struct {
	db   *DB
	tx   Tx
	plan plan
}

// Report runs fn on a read-only snapshot, within timeout.
func (db *DB) Report(ctx context.Context, timeout time.Duration, fn func(context.Context, *Report) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return db.InTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true}, func(tx Tx) error {
		// The server's own timeout also holds where a pooler loses the cancellation.
		settings := fmt.Sprintf(`SET LOCAL enable_bitmapscan = on; SET LOCAL enable_mergejoin = off;
			SET LOCAL plan_cache_mode = force_custom_plan; SET LOCAL timezone = 'UTC';
			SET LOCAL statement_timeout = %d; SET LOCAL idle_in_transaction_session_timeout = %[1]d`, timeout.Milliseconds())
		if _, err := tx.ExecContext(ctx, guards+settings); err != nil {
			return err
		}
		return fn(ctx, &Report{db, tx, byIndex})
	})
}

// Rows answers q. The result is never nil, so that it is a list in JSON too.
func Rows[T any](ctx context.Context, r *Report, q Query) ([]T, error) {
	if q.plan != r.plan {
		if _, err := r.tx.ExecContext(ctx, string(q.plan)); err != nil {
			return nil, err
		}
		r.plan = q.plan
	}
	rows, err := r.tx.QueryContext(ctx, r.db.sql(`SELECT to_json(answer) FROM (`+q.text+`) answer`), q.args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := []T{}
	for rows.Next() {
		var encoded []byte
		var row T
		if err := rows.Scan(&encoded); err != nil {
			return nil, err
		}
		if err := json.Unmarshal(encoded, &row); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// Row answers q with its first row, or the zero T.
func Row[T any](ctx context.Context, r *Report, q Query) (row T, err error) {
	rows, err := Rows[T](ctx, r, q)
	if len(rows) > 0 {
		row = rows[0]
	}
	return row, err
}

// Ask answers q in a report of its own.
func Ask[T any](ctx context.Context, s *Store, timeout time.Duration, q Query) (rows []T, err error) {
	err = s.Report(ctx, timeout, func(ctx context.Context, r *Report) error {
		rows, err = Rows[T](ctx, r, q)
		return err
	})
	return rows, err
}

// instant passes a time as text, which every driver sends alike. Zero is null.
func instant(t time.Time) sql.NullString {
	return sql.NullString{String: t.UTC().Format(time.RFC3339Nano), Valid: !t.IsZero()}
}
