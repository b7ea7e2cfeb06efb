package adopt

import (
	"database/sql"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// undoMeeting runs an undo, in the middle of which tx runs a statement. It returns once
// the undo is blocked by tx, or has given way.
func (r *rig) undoMeeting(tx *sql.Tx, statement string, args ...any) <-chan error {
	pause := r.begin(sql.LevelDefault)
	testenv.Exec(r.t, pause, `SELECT FROM tailrace.adoptions FOR UPDATE`)
	var gaveWay atomic.Bool
	how, done := options(admin.Mapping{}), make(chan error, 1)
	how.Waiting = func(string) { gaveWay.Store(true) }
	go func() {
		_, err := r.Unadopt(r.ctx, "outbox", how)
		done <- err
	}()
	r.awaitBlockedBy(pause)
	testenv.Exec(r.t, tx, statement, args...)
	require.NoError(r.t, pause.Rollback())
	var pid int
	require.NoError(r.t, tx.QueryRow(`SELECT pg_backend_pid()`).Scan(&pid))
	testenv.Eventually(r.t, "the undo to wait", func() bool { return gaveWay.Load() || testenv.Value[bool](r.t, r.db, blocksAny, pid) })
	return done
}

func TestUndoGivesBackWhatTailraceHasNotSent(t *testing.T) {
	r := newRig(t, springTable).withKafka("orders")
	r.exec(springRows, "a", 1, 2)
	r.install("outbox")
	r.exec(springRows, "a", 3, 3)
	require.EqualValues(t, 1, r.undo("outbox").Unsent, "an unfinished takeover")

	r.adopt("outbox", admin.Mapping{})
	stop := r.serve()
	testenv.Until(t, r.db, `SELECT count(*) = 3 FROM tailrace.outbox_history`)
	require.NoError(t, stop())
	r.exec(springRows, "a", 4, 5)
	r.exec(`INSERT INTO outbox (aggregate_type) VALUES ('not legal'); SELECT tailrace.publish('orders', NULL, NULL, NULL, '{"n": 0}')`)
	require.EqualValues(t, 3, r.undo("outbox").Unsent)
	r.exec(springRows, "a", 7, 7)
	require.Equal(t, []string{"4", "5", "6", "7"}, r.column(`SELECT id FROM outbox WHERE status = 'INIT' AND published_at IS NULL ORDER BY id`))
	require.Equal(t, []string{"0"}, r.steps())
	require.Equal(t, "0", r.value(`SELECT (SELECT count(*) FROM pg_proc WHERE proname LIKE 'tailrace\_%') + (SELECT count(*) FROM tailrace.outbox_failures)`))
	require.False(t, r.undo("outbox").WasAdopted)
}

func TestUndoWaitsForEventsWhoseRowsAreGone(t *testing.T) {
	r := newRig(t, springTable).withKafka("orders")
	r.adopt("outbox", admin.Mapping{})
	r.exec(springRows, "a", 1, 2)
	r.exec(`DELETE FROM outbox WHERE id = 2`)
	how, serving := options(admin.Mapping{}), false
	how.Waiting = func(string) {
		if !serving {
			serving = true
			r.serve()
		}
	}
	_, err := r.Unadopt(r.ctx, "outbox", how)
	require.NoError(t, err)
	require.Equal(t, "2", r.value(`SELECT count(*) FROM tailrace.outbox_history`))
}

func TestUndoKeepsAnEventWhoseRowIsDeletedMeanwhile(t *testing.T) {
	r := newRig(t, springTable).withKafka("orders")
	r.adopt("outbox", admin.Mapping{})
	r.exec(springRows, "a", 1, 2)
	cleaner := r.begin(sql.LevelDefault)
	done := r.undoMeeting(cleaner, `DELETE FROM outbox WHERE status = 'PUBLISHED' AND id = 1`)
	require.NoError(t, cleaner.Commit())

	r.serve()
	require.NoError(t, <-done)
	require.Equal(t, r.upTo(2), r.column(`SELECT convert_from(payload, 'UTF8')::json ->> 'n' FROM tailrace.outbox_history
		UNION SELECT payload ->> 'n' FROM outbox WHERE status = 'INIT' ORDER BY 1`))
}

func TestUndoDoesNotMoveWatermillsRelayPastRowsThatMissedTheTrigger(t *testing.T) {
	r := newRig(t)
	publish, _ := r.watermillOutbox()
	r.adopt("watermill_events", admin.Mapping{})
	r.exec(`ALTER TABLE watermill_events DISABLE TRIGGER USER`)
	publish(message.NewMessage("1", []byte(`{"n": 1}`)))
	// An undo puts the relay at the oldest open transaction, which can be another test's.
	testenv.Until(t, r.db, `SELECT transaction_id < pg_snapshot_xmin(pg_current_snapshot()) FROM watermill_events`)
	const ahead = `SELECT count(*) FROM watermill_events, watermill_offsets_events
		WHERE consumer_group <> 'tailrace-adopted' AND (transaction_id, "offset") > (last_processed_transaction_id, offset_acked)`

	_, err := r.Unadopt(r.ctx, "watermill_events", options(admin.Mapping{}))
	require.ErrorContains(t, err, "adopt it again", "the relay has %s rows to send", r.value(ahead))
	r.adopt("watermill_events", admin.Mapping{})
	r.undo("watermill_events")
	require.Equal(t, "1", r.value(ahead))
}

func TestUndoDoesNotDeadlockWithATransactionThatChangesSeveralRows(t *testing.T) {
	for _, order := range [][2]int{{1, 2}, {2, 1}} {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			r := newRig(t, springTable)
			r.adopt("outbox", admin.Mapping{})
			r.exec(springRows, "a", 1, 2)
			writer := r.begin(sql.LevelDefault)
			const change = `UPDATE outbox SET event_type = 'Changed' WHERE id = $1`
			testenv.Exec(t, writer, `SET LOCAL deadlock_timeout = '1ms'`) // so that it would be the one to fail
			done := r.undoMeeting(writer, change, order[0])
			testenv.Exec(t, writer, change, order[1])
			require.NoError(t, writer.Commit())
			require.NoError(t, <-done)
			require.Equal(t, []string{"Changed INIT", "Changed INIT"}, r.column(`SELECT event_type || ' ' || status FROM outbox`))
		})
	}
}

func TestUndoGivesWayToAWriterThatWaitsForOneOfItsRows(t *testing.T) {
	r := newRig(t, springTable)
	r.adopt("outbox", admin.Mapping{})
	r.exec(springRows, "a", 1, 1)
	first, second := r.begin(sql.LevelDefault), r.begin(sql.LevelDefault)
	testenv.Exec(t, first, `SELECT FROM tailrace.adoptions FOR UPDATE`)
	undone, written := make(chan error, 1), make(chan error, 1)
	go func() {
		_, err := r.Unadopt(r.ctx, "outbox", options(admin.Mapping{}))
		undone <- err
	}()
	r.awaitBlockedBy(first)
	testenv.Exec(t, second, `LOCK TABLE outbox IN SHARE UPDATE EXCLUSIVE MODE`)
	require.NoError(t, first.Rollback())
	r.awaitBlockedBy(second) // it has the row, and is about to lock the table
	go func() {
		_, err := r.db.ExecContext(r.ctx, `UPDATE outbox SET event_type = 'Changed'`)
		written <- err
	}()
	// The undo goes on when the writer is about to look for a deadlock, which it does once.
	testenv.Exec(t, second, `DO $$ BEGIN
		WHILE NOT EXISTS (SELECT FROM outbox WHERE event_type = 'Changed') AND NOT EXISTS (
			SELECT FROM pg_locks JOIN pg_locks held USING (pid) WHERE held.relation = 'outbox'::regclass AND pg_locks.locktype = 'transactionid'
				AND clock_timestamp() > pg_locks.waitstart + current_setting('deadlock_timeout')::interval - interval '90 ms')
		LOOP PERFORM pg_sleep(0.005); END LOOP; END $$; ROLLBACK; BEGIN`)
	require.NoError(t, <-written)
	require.NoError(t, <-undone)
	require.Equal(t, "Changed INIT", r.value(`SELECT event_type || ' ' || status FROM outbox`))
}
