package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/internal/text"
)

// Invariant of a lane: among its rows that are unresolved or still have a due_at,
// the first is dead or has a due_at, and no row behind an unresolved one is parked
// with a due_at. So the drainer finds only first rows, and a lane is never left
// waiting for nothing. Whoever could break this locks the lane, makes its change,
// and calls wakeLanes.

// Parked is a message that waits in the inbox.
type Parked struct {
	ID        string   `db:"message_id"`
	Lane      Lane     `db:"lane"`
	Seq       int64    `db:"seq"`
	Topic     string   `db:"topic"`
	Partition int32    `db:"broker_partition"`
	Offset    int64    `db:"broker_offset"`
	Key       []byte   `db:"key"`
	UUID      []byte   `db:"uuid"`
	Headers   Headers  `db:"headers"`
	Payload   []byte   `db:"payload"`
	Attempts  int      `db:"attempts"`
	Crashes   int      `db:"crashes"`
	Errors    Failures `db:"errors"`
	// Resolved is set for a row that was taken only so that its lane moves on.
	Resolved bool `db:"resolved"`
	// HeldUntil tells this take of the row from a later one.
	HeldUntil int64 `db:"held_until"`
}

// Failure is one attempt's error.
type Failure struct {
	At    time.Time `json:"at"`
	Error string    `json:"error"`
}

// Failures is an errors column.
type Failures []Failure

// maxFailures are kept of one message: the first, and the latest.
const maxFailures = 20

// With returns f and one more failure, which happened now.
func (f Failures) With(err error) Failures {
	f = append(slices.Clip(f), Failure{At: time.Now().UTC(), Error: text.Clip(err.Error(), maxErrorBytes)})
	if extra := len(f) - maxFailures; extra > 0 {
		return slices.Delete(f, 1, 1+extra)
	}
	return f
}

// Value implements driver.Valuer.
func (f Failures) Value() (driver.Value, error) {
	if len(f) == 0 {
		return nil, nil
	}
	return jsonValue([]Failure(f))
}

// Scan implements sql.Scanner.
func (f *Failures) Scan(src any) error { return scanJSON(src, f) }

// Next is what becomes of a message that was not applied.
type Next struct {
	// Delay is the time to its next attempt.
	Delay time.Duration
	// Dead makes it a dead letter instead, and puts Copy, if any, in the outbox.
	Dead bool
	Copy *Event
}

func (n Next) state() string {
	if n.Dead {
		return "dead"
	}
	return "parked"
}

// nullIfNil keeps a null apart from empty bytes, which not every driver does.
func nullIfNil(b []byte) sql.Null[[]byte] { return sql.Null[[]byte]{V: b, Valid: b != nil} }

// Park stores messages whole, in order, each behind the unresolved rows of its
// lane. It passes over those that already have a row, and counts the others.
func (in *Inbox) Park(ctx context.Context, handler int32, next Next, messages ...*Parked) (parked int, err error) {
	lanes := make([]Lane, len(messages))
	for i, m := range messages {
		lanes[i] = m.Lane
	}
	err = in.db.short(ctx, func(ctx context.Context, tx Tx) error {
		if err := in.lockLanes(ctx, tx, lanes); err != nil {
			return err
		}
		// An insert waits for whoever is applying that message, and the locks just
		// taken are shared with other lanes. The caller tries again.
		if _, err := tx.ExecContext(ctx, `SET LOCAL lock_timeout = '500ms'`); err != nil {
			return err
		}
		for _, m := range messages {
			// A delay is set here and not by wakeLanes, which would pass over a message
			// behind a resolved one that is yet to be settled.
			n, err := in.db.execIn(ctx, tx, `
				INSERT INTO {schema}.inbox (handler_id, message_id, state, seq, lane, parked_at, due_at, attempts, crashes, errors,
					topic, broker_partition, broker_offset, key, uuid, headers, payload)
				VALUES ($1, $2, $3::text, nextval('{schema}.inbox_seq'), nullif($4::bigint, 0), now(),
					CASE WHEN $3::text = 'parked' AND ($4::bigint = 0 OR ($5::float8 > 0
						AND (SELECT true FROM {schema}.inbox WHERE lane = $4::bigint AND resolved_at IS NULL LIMIT 1) IS NULL))
					THEN now() + make_interval(secs => $5::float8) END,
					$6, nullif($7::integer, 0), $8, $9, nullif($10::integer, -1), nullif($11::bigint, -1), $12, $13, $14, $15)
				ON CONFLICT DO NOTHING`,
				handler, m.ID, next.state(), int64(m.Lane), next.Delay.Seconds(), m.Attempts, m.Crashes, m.Errors,
				m.Topic, m.Partition, m.Offset, nullIfNil(m.Key), nullIfNil(m.UUID), m.Headers, nullIfNil(m.Payload))
			if err != nil {
				return err
			}
			parked += int(n)
		}
		if err := in.insertCopy(ctx, tx, next, parked > 0); err != nil {
			return err
		}
		return in.wakeLanes(ctx, tx, lanes, next.Delay)
	})
	return parked, err
}

func (in *Inbox) insertCopy(ctx context.Context, tx Tx, next Next, died bool) error {
	if !died || next.Copy == nil {
		return nil
	}
	query, args, err := InsertEvents(in.db.schema, []*Event{next.Copy})
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, query, args...)
	return err
}

// lockLanes holds the lanes to the end of tx. It takes one of 64 locks for each,
// in order, so that any number of lanes fits the server's lock table. No handler
// ever runs under these locks.
func (in *Inbox) lockLanes(ctx context.Context, tx Tx, lanes []Lane) error {
	_, err := tx.ExecContext(ctx, `
		SELECT pg_advisory_xact_lock(hashtext('tailrace lane ' || $1), stripe) FROM (
			SELECT DISTINCT ((lane >> 1) & 63)::integer AS stripe FROM unnest($2::bigint[]) AS lane WHERE lane <> 0 ORDER BY 1) stripes`,
		in.db.schema, laneArray(lanes))
	return err
}

// wakeLanes makes the first row of each lane due after delay, if it is waiting
// for its turn. As a statement after lockLanes, it sees all that came before.
func (in *Inbox) wakeLanes(ctx context.Context, tx Tx, lanes []Lane, delay time.Duration) error {
	_, err := in.db.execIn(ctx, tx, `
		UPDATE {schema}.inbox i SET due_at = now() + make_interval(secs => $2)
		FROM (SELECT DISTINCT unnest($1::bigint[]) AS lane) l, LATERAL (
			SELECT message_id, handler_id FROM {schema}.inbox
			WHERE lane = l.lane AND (resolved_at IS NULL OR due_at IS NOT NULL) ORDER BY seq LIMIT 1) first
		WHERE (i.message_id, i.handler_id) = (first.message_id, first.handler_id) AND i.state = 'parked' AND i.due_at IS NULL`,
		laneArray(lanes), delay.Seconds())
	return err
}

var parkedColumns = `message_id, coalesce(lane, 0) AS lane, seq, topic, coalesce(broker_partition, -1) AS broker_partition,
	coalesce(broker_offset, -1) AS broker_offset, key, uuid, headers, payload, attempts, coalesce(crashes, 0) AS crashes, errors,
	resolved_at IS NOT NULL AS resolved, coalesce(` + micros("due_at") + `, 0) AS held_until`

// Take is how to take parked work.
type Take struct {
	// For is how long other drainers leave it alone.
	For time.Duration
	// Suspects admits messages that a process has died with.
	Suspects bool
	// Most bounds the messages taken.
	Most int
}

// TakeParked returns the message that has been due longest, followed by some that
// are held behind it. The caller must end with Settle on the first. If none is
// due, it returns the time until one is, or an hour.
func (in *Inbox) TakeParked(ctx context.Context, handler int32, take Take) (run []*Parked, idle time.Duration, err error) {
	const candidates = ` FROM {schema}.inbox WHERE handler_id = $1 AND ($2 OR (running IS NULL AND crashes IS NULL)) AND due_at `
	err = in.db.short(ctx, func(ctx context.Context, tx Tx) error {
		// The idle timeout does not cover a server that is stuck sending to a frozen client.
		if _, err := tx.ExecContext(ctx, `SET LOCAL tcp_user_timeout = '10s'`); err != nil {
			return err
		}
		first := &Parked{}
		err := tx.GetContext(ctx, first, in.db.sql(`
			UPDATE {schema}.inbox SET due_at = now() + make_interval(secs => $3), running = nullif(state = 'parked', false),
				crashes = CASE WHEN running THEN coalesce(crashes, 0) + 1 ELSE crashes END
			WHERE handler_id = $1 AND message_id = (SELECT message_id`+candidates+`<= now() ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED)
			RETURNING `+parkedColumns), handler, take.Suspects, take.For.Seconds())
		if errors.Is(err, sql.ErrNoRows) {
			var seconds float64
			err = tx.GetContext(ctx, &seconds, in.db.sql(`SELECT least(date_part('epoch', min(due_at) - now()), 3600)`+candidates+`IS NOT NULL`),
				handler, take.Suspects)
			idle = time.Duration(seconds * float64(time.Second))
			return err
		}
		run = []*Parked{first}
		if err != nil || first.Lane == 0 || first.Resolved || first.Crashes > 0 {
			return err
		}
		var held []*Parked
		err = tx.SelectContext(ctx, &held, in.db.sql(`
			SELECT `+parkedColumns+` FROM (
				SELECT *, sum(coalesce(octet_length(payload), 0)) OVER w AS bytes,
					bool_and(state = 'parked' AND crashes IS NULL) OVER w AS plain
				FROM {schema}.inbox WHERE lane = $1 AND seq > $2 AND resolved_at IS NULL
				WINDOW w AS (ORDER BY seq) ORDER BY seq LIMIT $3) behind
			WHERE plain AND bytes <= 1048576 ORDER BY seq`), int64(first.Lane), first.Seq, take.Most-1)
		run = append(run, held...)
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	return run, idle, nil
}

// RecordFailure stores m's attempts and errors, and what comes next for it. It
// reports false if m is no longer parked.
func (in *Inbox) RecordFailure(ctx context.Context, handler int32, m *Parked, next Next) (recorded bool, err error) {
	err = in.db.short(ctx, func(ctx context.Context, tx Tx) error {
		n, err := in.db.execIn(ctx, tx, `
			UPDATE {schema}.inbox SET state = $3::text, attempts = $4, errors = $5, running = NULL, crashes = NULL,
				due_at = CASE WHEN $3::text = 'parked' THEN now() + make_interval(secs => $6) END
			WHERE handler_id = $1 AND message_id = $2 AND state = 'parked'`,
			handler, m.ID, next.state(), m.Attempts, m.Errors, next.Delay.Seconds())
		if recorded = n > 0; err != nil {
			return err
		}
		return in.insertCopy(ctx, tx, next, recorded)
	})
	return recorded, err
}

// Settle ends the work on a taken message. If it is resolved, its lane moves on.
// If the attempt came to nothing, it is due again after delay.
func (in *Inbox) Settle(ctx context.Context, handler int32, m *Parked, delay time.Duration) error {
	return in.db.short(ctx, func(ctx context.Context, tx Tx) error {
		lanes := []Lane{m.Lane}
		if err := in.lockLanes(ctx, tx, lanes); err != nil {
			return err
		}
		_, err := in.db.execIn(ctx, tx, `
			UPDATE {schema}.inbox SET running = NULL, due_at = CASE WHEN resolved_at IS NULL THEN now() + make_interval(secs => $3) END
			WHERE handler_id = $1 AND message_id = $2 AND (resolved_at IS NOT NULL OR (running AND `+micros("due_at")+` = $4))`,
			handler, m.ID, delay.Seconds(), m.HeldUntil)
		if err != nil {
			return err
		}
		return in.wakeLanes(ctx, tx, lanes, 0)
	})
}
