package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/lib/pq"

	"github.com/tailrace-go/tailrace/internal/text"
)

// Invariant of a lane: among its rows that are unresolved or still have a due_at,
// the first is dead or has a due_at, and no row behind an unresolved one is parked
// with a due_at. So a take finds only first rows, and a lane is never left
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
	// Quiet is set for a row that was taken, if a rebuild applies its message again.
	Quiet bool `db:"quiet"`
	// PublishTopic is where a user's own router sends what the handler returns.
	PublishTopic string      `db:"publish_topic"`
	Fingerprint  Fingerprint `db:"fingerprint"`
	// OwnKey is set if its outside call has the handler's own idempotency key.
	OwnKey bool `db:"own_key"`
	// Type is stored so that reports can tell the row's route. It is not read back.
	Type string `db:"-"`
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
	return f.Join(Failures{{At: time.Now().UTC(), Error: text.Clip(err.Error(), maxErrorBytes)}})
}

// Join returns f and then later.
func (f Failures) Join(later Failures) Failures {
	f = slices.Concat(f, later)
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

// Parking is a message that was not applied, and what comes next for it.
type Parking struct {
	Parked
	// Hold is set for a message that was taken from the inbox. Its failure is refused
	// once the hold is another's.
	Hold *Hold
	// Era is that in which a new message was read.
	Era Era
	// Delay is the time to its next attempt.
	Delay time.Duration
	// Dead makes it a dead letter instead, and puts Copy, if any, in the outbox.
	Dead bool
	Copy *Event
	// Stored is the result. It is false if another had dealt with the message.
	Stored bool
}

// Park stores new messages whole, in order, each behind the unresolved rows of its
// lane. Of those that were taken from the inbox, it stores the attempts and errors.
// A new message's ID becomes a variant if a different message has it.
func (in *Inbox) Park(ctx context.Context, handler int32, messages []*Parking) error {
	return in.untilIDsAreFree(ctx, func(ctx context.Context, tx Tx) error { return in.park(ctx, tx, handler, messages) })
}

func (in *Inbox) park(ctx context.Context, tx Tx, handler int32, messages []*Parking) error {
	eras := make([]Era, len(messages))
	for i, m := range messages {
		eras[i] = m.Era
	}
	if err := in.db.checkEras(ctx, tx, handler, eras...); err != nil {
		return err
	}
	columns, lanes, err := parkingColumns(messages)
	if err != nil {
		return err
	}
	if err := in.lockLanes(ctx, tx, lanes); err != nil {
		return err
	}
	// A delay is set here and not by wakeLanes, which would pass over a message
	// behind a resolved one whose hold is yet to be released.
	stored, err := in.idSet(ctx, tx, `
		WITH m AS (
			SELECT * FROM unnest($2::text[], $3::text[], $4::bigint[], $5::float8[], $6::integer[], $7::integer[], $8::jsonb[],
				$9::text[], $10::bigint[], $11::text[], $12::integer[], $13::bigint[], $14::bytea[], $15::bytea[], $16::jsonb[], $17::bytea[], $18::text[],
				$19::bigint[], $20::text[], $21::boolean[])
			WITH ORDINALITY AS m (id, state, lane, delay, attempts, crashes, errors,
				held_id, hold, topic, broker_partition, broker_offset, key, uuid, headers, payload, publish_topic, fingerprint, event_type, own_key, n)),
		added AS (
			INSERT INTO {schema}.inbox (handler_id, message_id, state, seq, lane, parked_at, due_at, attempts, crashes, errors,
				topic, broker_partition, broker_offset, key, uuid, headers, payload, publish_topic, fingerprint, event_type, own_key)
			SELECT $1, id, state, nextval('{schema}.inbox_seq'), nullif(lane, 0), now(),
				CASE WHEN state = 'parked' AND (lane = 0 OR (delay <> 0
					AND (SELECT true FROM {schema}.inbox i WHERE i.lane = m.lane AND resolved_at IS NULL LIMIT 1) IS NULL))
				THEN now() + make_interval(secs => delay) END,
				attempts, nullif(crashes, 0), errors, topic, nullif(broker_partition, -1), nullif(broker_offset, -1),
				key, uuid, headers, payload, nullif(publish_topic, ''), fingerprint, event_type, own_key
			FROM m WHERE hold IS NULL ORDER BY n
			ON CONFLICT DO NOTHING RETURNING message_id),
		held AS MATERIALIZED (
			SELECT message_id, hold FROM {schema}.inbox
			WHERE handler_id = $1 AND message_id = ANY ($9::text[]) AND hold = ANY ($10::bigint[]) FOR UPDATE),
		failed AS (
			UPDATE {schema}.inbox i SET state = m.state, attempts = m.attempts, errors = m.errors, running = NULL, crashes = NULL, hold = NULL,
				due_at = CASE WHEN m.state = 'parked' THEN now() + make_interval(secs => m.delay) END
			FROM m JOIN held ON (held.message_id, held.hold) = (m.held_id, m.hold)
			WHERE i.handler_id = $1 AND i.message_id = ANY ($2::text[]) AND i.message_id = m.id AND i.state = 'parked'
			RETURNING i.message_id)
		SELECT message_id FROM added UNION ALL SELECT message_id FROM failed`, append([]any{handler}, columns...)...)
	if err != nil {
		return err
	}
	var copies []*Event
	var others refused
	for _, m := range messages {
		// A message from the inbox has its id's row, so no new one can have added it.
		m.Stored = stored[m.ID] && (m.Hold != nil || !slices.ContainsFunc(messages, func(o *Parking) bool { return o.Hold != nil && o.ID == m.ID }))
		if m.Stored {
			if stored[m.ID] = false; m.Copy != nil {
				copies = append(copies, m.Copy)
			}
		} else if m.Hold == nil {
			others.add(&m.ID, m.Fingerprint)
		}
	}
	if err := in.renameTaken(ctx, tx, handler, others); err != nil {
		return err
	}
	if err := PublishEvents(ctx, tx, in.db.schema, copies); err != nil {
		return err
	}
	return in.wakeLanes(ctx, tx, lanes)
}

// parkingColumns returns an array for each column of Park's statement.
func parkingColumns(messages []*Parking) (arrays []any, lanes []Lane, err error) {
	var columns [20][]any
	for _, m := range messages {
		failures, err1 := m.Errors.Value()
		headers, err2 := m.Headers.Value()
		if err := errors.Join(err1, err2); err != nil {
			return nil, nil, err
		}
		state := "parked"
		if m.Dead {
			state = "dead"
		}
		row := [len(columns)]any{m.ID, state, int64(m.Lane), m.Delay.Seconds(), m.Attempts, m.Crashes, failures,
			nil, nil, m.Topic, m.Partition, m.Offset, byteaText(m.Key), byteaText(m.UUID), headers, nil, m.PublishTopic, int64(m.Fingerprint), m.Type, m.OwnKey}
		if m.Hold != nil { // its row has the payload
			row[7], row[8] = m.Hold.ID, m.Hold.Token
		} else {
			row[15] = byteaText(m.Payload)
		}
		for i, value := range row {
			columns[i] = append(columns[i], value)
		}
		lanes = append(lanes, m.Lane)
	}
	for _, column := range columns {
		arrays = append(arrays, pq.GenericArray{A: column})
	}
	return arrays, lanes, nil
}

// byteaText keeps a null apart from empty bytes, which lib/pq's arrays do not.
func byteaText(b []byte) sql.NullString {
	return sql.NullString{String: `\x` + hex.EncodeToString(b), Valid: b != nil}
}

// lockLanes holds the lanes to the end of tx. It takes one of 64 locks for each,
// in order, so that any number of lanes fits the server's lock table. No handler
// ever runs under these locks.
//
// The statements that follow may wait for a handler that is applying one of the
// messages. They get a short timeout, since the locks are shared with other lanes.
func (in *Inbox) lockLanes(ctx context.Context, tx Tx, lanes []Lane) error {
	_, err := tx.ExecContext(ctx, `
		SELECT set_config('lock_timeout', '500ms', true), count(locked) FROM (
			SELECT pg_advisory_xact_lock(hashtext('tailrace lane ' || $1), stripe) AS locked FROM (
				SELECT DISTINCT ((lane >> 1) & 63)::integer AS stripe FROM unnest($2::bigint[]) AS lane WHERE lane <> 0 ORDER BY 1) stripes) locks`,
		in.db.schema, laneArray(lanes))
	return err
}

// wakeLanes makes the first row of each lane due, if it is waiting for its turn. As
// a statement after lockLanes, it sees all that came before.
func (in *Inbox) wakeLanes(ctx context.Context, tx Tx, lanes []Lane) error {
	_, err := in.db.execIn(ctx, tx, `
		UPDATE {schema}.inbox i SET due_at = now()
		FROM (SELECT DISTINCT unnest($1::bigint[]) AS lane) l, LATERAL (
			SELECT message_id, handler_id FROM {schema}.inbox
			WHERE lane = l.lane AND (resolved_at IS NULL OR due_at IS NOT NULL) ORDER BY seq LIMIT 1) first
		WHERE (i.message_id, i.handler_id) = (first.message_id, first.handler_id) AND i.state = 'parked' AND i.due_at IS NULL`,
		laneArray(lanes))
	return err
}
