package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/lib/pq"

	"github.com/tailrace-go/tailrace/internal/wait"
)

// Undo is the way back for one table.
//
// Invariant: the old relay gets the table back only when Tailrace has none of its events,
// or the two would overtake each other. An unsent event goes back to its row. One that
// has no row must have been sent.
type Undo struct {
	a *Adoptions
	*Plan
}

// Undo prepares it. unmark may be "", for the stored one or else the columns' defaults.
func (a *Adoptions) Undo(t ForeignTable, adopted *Adoption, unmark string) (*Undo, error) {
	p := a.planFor(t, adopted.Mapping, adopted)
	if unmark != "" {
		p.Unmark = unmark
	}
	if p.Unmark == "" && p.Mark != "" && !p.Deletes() {
		marks, err := t.assignmentsOf(p.Mark)
		if err != nil {
			return nil, err
		}
		var defaults []string
		for _, mark := range marks {
			defaults = append(defaults, mark.Column.Quoted()+" = DEFAULT")
		}
		p.Unmark = strings.Join(defaults, ", ")
	}
	return &Undo{a, p}, nil
}

// owned is true of the table's events in the outbox.
func (u *Undo) owned() string {
	return fmt.Sprintf(`adopted_row IS NOT NULL AND source = (SELECT source FROM %s.adoptions WHERE name = '%s')`, u.Schema, u.Name)
}

// hasRow is true of an event e that can go back.
func (u *Undo) hasRow() string {
	if u.Unmark == "" {
		return "false"
	}
	return fmt.Sprintf(`EXISTS (SELECT FROM %s, %s AS tailrace_row WHERE %s)`, u.keyOf("e.adopted_row"), u.Table, u.KeyMatch())
}

func (u *Undo) keyOf(object string) string {
	return fmt.Sprintf(`ROWS FROM (jsonb_to_record(%s) AS (%s)) AS keys (%s)`, object, u.KeyDefinitions(), u.KeyAliases())
}

// Holdings is what Tailrace has of a table's events.
type Holdings struct {
	Events int64
	// Rowless counts those in the outbox that cannot go back, and Queued those in the takeover's queue.
	Rowless, Queued int64
	// LastRowless is the highest number among the former.
	LastRowless int64 `db:"last_rowless"`
}

// Held counts them.
func (u *Undo) Held(ctx context.Context) (h Holdings, err error) {
	err = u.a.long(ctx, func(tx Tx) error {
		return tx.GetContext(ctx, &h, fmt.Sprintf(`
			SELECT count(*) AS events, count(seq) FILTER (WHERE rowless) AS rowless, count(*) FILTER (WHERE rowless AND seq IS NULL) AS queued,
				coalesce(max(seq) FILTER (WHERE rowless), 0) AS last_rowless
			FROM (SELECT seq, NOT %s AS rowless FROM (
				SELECT seq, adopted_row FROM %[2]s.outbox_events WHERE %[3]s
				UNION ALL SELECT NULL, adopted_row FROM %[2]s.adoption_queue WHERE adoption = '%[4]s') e OFFSET 0) held`, u.hasRow(), u.Schema, u.owned(), u.Name))
	})
	return h, err
}

// UnsentUpTo counts the table's events in the outbox that are numbered seq or lower.
func (u *Undo) UnsentUpTo(ctx context.Context, seq int64) (n int64, err error) {
	err = u.a.long(ctx, func(tx Tx) error {
		return tx.GetContext(ctx, &n, fmt.Sprintf(`SELECT count(*) FROM %s.outbox_events WHERE seq <= $1 AND %s`, u.Schema, u.owned()), seq)
	})
	return n, err
}

// waitingFor ends an attempt that may succeed later.
type waitingFor string

func (w waitingFor) Error() string { return string(w) }

// Run gives the table back in one transaction, and counts the rows that are unsent
// again. If it cannot yet, it changes nothing and says what it waits for.
func (u *Undo) Run(ctx context.Context, entry AuditEntry) (given int64, waiting string, err error) {
	// No event up to finalSeq can still commit. So the last pass, for which the writers wait, reads only later ones.
	var finalSeq int64
	err = u.a.long(ctx, func(tx Tx) error {
		if err := u.lockWriters(ctx, tx, "SHARE ROW EXCLUSIVE"); err != nil {
			return err
		}
		return tx.GetContext(ctx, &finalSeq, `SELECT last_value - (NOT is_called)::integer FROM `+u.Schema+`.outbox_seq`)
	})
	if err == nil {
		err = u.a.long(ctx, func(tx Tx) error {
			if given, err = u.giveAllBack(ctx, tx, finalSeq); err != nil {
				return err
			}
			if _, err := tx.ExecContext(ctx, u.removal()); err != nil {
				return err
			}
			return u.a.db.audit(ctx, tx, entry)
		})
	}
	if w, ok := errors.AsType[waitingFor](err); ok {
		return 0, string(w), nil
	}
	if code := SQLState(err); code == lockNotAvailable || code == deadlockDetected {
		return 0, "locks of the forwarder, or of the table's users", nil
	}
	return given, "", err
}

func (u *Undo) lockWriters(ctx context.Context, tx Tx, mode string) error {
	var waiting nullable
	if err := tx.GetContext(ctx, &waiting, `SELECT `+u.Schema+`.lock_writers($1::text::regclass, $2)`, u.Table, mode); err != nil || waiting == "" {
		return err
	}
	return waitingFor(waiting)
}

// giveWay ends the attempt if a user of the table waits for one of its rows. To ask for the table
// would then be a deadlock, which could fail that user. One who starts to wait later looks for a
// deadlock after a second, when the request has been given up: so the lock that can take longer comes first.
func (u *Undo) giveWay(ctx context.Context, tx Tx) error {
	if _, err := tx.ExecContext(ctx, `LOCK TABLE `+u.Table+` IN SHARE UPDATE EXCLUSIVE MODE`); err != nil {
		return err
	}
	var blocks bool
	err := tx.GetContext(ctx, &blocks, `
		SELECT EXISTS (SELECT FROM pg_locks WHERE granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))
			AND relation = ANY (ARRAY(SELECT relid FROM pg_partition_tree($1::text::regclass)) || $1::text::regclass))`, u.Table)
	if err != nil || !blocks {
		return err
	}
	return u.rowsInUse()
}

func (u *Undo) rowsInUse() error {
	return waitingFor("transactions that change the rows of " + u.Table)
}

func (u *Undo) giveAllBack(ctx context.Context, tx Tx, finalSeq int64) (given int64, err error) {
	begin := fmt.Sprintf(`SET LOCAL lock_timeout = '3s'; SET LOCAL tailrace.adopting = on; SELECT FROM %s.adoptions WHERE name = '%s' FOR UPDATE;`, u.Schema, u.Name)
	if u.Unmark != "" { // stop the forwarder's moves, which would deadlock with this, and have it forget what it has read
		begin += fmt.Sprintf(`SELECT FROM %[1]s.lease FOR UPDATE; UPDATE %[1]s.lease SET rewinds = rewinds + 1;`, u.Schema)
	}
	if u.Offsets != "" { // every row that is yet to be written lies past this
		begin += fmt.Sprintf(`UPDATE %s SET last_processed_transaction_id = pg_snapshot_xmin(pg_current_snapshot()), offset_acked = 0 WHERE consumer_group = %s`, u.Offsets, savedGroup)
	}
	if _, err := tx.ExecContext(ctx, begin); err != nil {
		return 0, err
	}
	for pass, span := range []Range{{-Unbounded, finalSeq}, {finalSeq + 1, Unbounded}, {finalSeq + 1, Unbounded}} {
		if pass == 2 {
			if err := u.giveWay(ctx, tx); err != nil {
				return 0, err
			}
			if err := u.lockWriters(ctx, tx, "ACCESS EXCLUSIVE"); err != nil {
				return 0, err
			}
			if _, err := tx.ExecContext(ctx, `SET LOCAL lock_timeout = '100ms'; SET LOCAL idle_in_transaction_session_timeout = '500ms'; SET LOCAL enable_seqscan = off`); err != nil {
				return 0, err
			}
		}
		n, err := u.giveBack(ctx, tx, span)
		if err != nil {
			return 0, err
		}
		if given += n; pass != 1 {
			if err := u.awaitSent(ctx, tx, span); err != nil {
				return 0, err
			}
		}
	}
	return given, nil
}

// giveBack makes rows unsent again, and removes their events. The queue's positions come from the outbox's sequence.
// It waits for no row: whoever has one may want another next, and could fail in the deadlock.
func (u *Undo) giveBack(ctx context.Context, tx Tx, span Range) (given int64, err error) {
	if u.Unmark == "" {
		return 0, nil
	}
	unsent := u.Unsent
	if u.Offsets != "" {
		unsent = "true"
	}
	var stillSent, wanted int64
	err = tx.QueryRowContext(ctx, fmt.Sprintf(`
		WITH tailrace_events AS (
			DELETE FROM %[1]s.outbox_events e WHERE seq BETWEEN $1 AND $2 AND %[2]s AND %[3]s RETURNING seq, adopted_row),
		tailrace_queued AS (
			DELETE FROM %[1]s.adoption_queue e WHERE adoption = '%[4]s' AND position BETWEEN $1 AND $2 AND %[3]s RETURNING adopted_row),
		tailrace_failures AS (DELETE FROM %[1]s.outbox_failures WHERE seq IN (SELECT seq FROM tailrace_events)),
		tailrace_held (tailrace_key) AS (SELECT adopted_row FROM tailrace_events UNION ALL TABLE tailrace_queued),
		tailrace_locked AS MATERIALIZED (
			SELECT tailrace_key FROM %[5]s AS tailrace_row, tailrace_held, %[7]s WHERE %[8]s FOR NO KEY UPDATE OF tailrace_row SKIP LOCKED),
		tailrace_unmarked AS (
			UPDATE %[5]s AS tailrace_row SET %[6]s
			FROM tailrace_locked, %[7]s
			WHERE %[8]s RETURNING (%[9]s) AS unsent)
		SELECT count(*), count(*) FILTER (WHERE unsent IS NOT TRUE), (SELECT count(*) FROM (SELECT DISTINCT keys.* FROM tailrace_held, %[7]s) wanted)
		FROM tailrace_unmarked`,
		u.Schema, u.owned(), u.hasRow(), u.Name, u.Table, u.Unmark, u.keyOf("tailrace_key"), u.KeyMatch(), unsent), span.Lo, span.Hi).Scan(&given, &stillSent, &wanted)
	if stillSent > 0 {
		return 0, mistake("%q does not make a row unsent: say what does with --unmark", u.Unmark)
	}
	if given < wanted { // a row is locked, or was deleted after the statement's snapshot, so its event must stay
		return 0, u.rowsInUse()
	}
	return given, blame("--unmark", err)
}

// awaitSent gives the forwarder a moment for the events that are left.
func (u *Undo) awaitSent(ctx context.Context, tx Tx, span Range) error {
	for deadline := time.Now().Add(300 * time.Millisecond); ; {
		var left bool
		err := tx.GetContext(ctx, &left, fmt.Sprintf(`
			SELECT EXISTS (SELECT FROM %[1]s.outbox_events WHERE seq BETWEEN $1 AND $2 AND %[2]s)
				OR EXISTS (SELECT FROM %[1]s.adoption_queue WHERE adoption = '%[3]s' AND position BETWEEN $1 AND $2)`, u.Schema, u.owned(), u.Name), span.Lo, span.Hi)
		if err != nil || !left {
			return err
		}
		if u.Unmark != "" || time.Now().After(deadline) || !wait.Sleep(ctx, 10*time.Millisecond) {
			return waitingFor("the forwarder to send the events that have no row to go back to")
		}
	}
}

func (u *Undo) removal() string {
	sql := dropAdoption(u.Plan)
	if u.Offsets != "" { // not before the table is locked: the old relay would wait for this row, and keep that lock from us
		sql += fmt.Sprintf(`
			WITH saved AS (DELETE FROM %[1]s WHERE consumer_group = %[2]s RETURNING *)
			UPDATE %[1]s AS o SET last_processed_transaction_id = saved.last_processed_transaction_id, offset_acked = saved.offset_acked
			FROM saved WHERE o.consumer_group = %[3]s`, u.Offsets, savedGroup, pq.QuoteLiteral(u.Group))
	}
	return sql
}

func dropAdoption(p *Plan) string {
	return fmt.Sprintf(`DROP FUNCTION IF EXISTS %s CASCADE; DELETE FROM %[2]s.adoption_batches WHERE adoption = '%[3]s';
		DELETE FROM %[2]s.adoptions WHERE name = '%[3]s';`, p.Functions(), p.Schema, p.Name)
}

// Forget removes the adoption of a table that was dropped. Events that were still in its queue go to the outbox.
func (a *Adoptions) Forget(ctx context.Context, adopted *Adoption, entry AuditEntry) error {
	p := a.planFor(ForeignTable{}, adopted.Mapping, adopted)
	return a.long(ctx, func(tx Tx) error {
		_, err := tx.ExecContext(ctx, fmt.Sprintf(`SELECT %[1]s.release_adopted(a, 2147483647) FROM %[1]s.adoptions a WHERE name = '%[2]s';`, p.Schema, p.Name)+dropAdoption(p))
		if err != nil {
			return err
		}
		return a.db.audit(ctx, tx, entry)
	})
}
