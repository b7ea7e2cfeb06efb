package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/lib/pq"
)

// Sagas is the state of each saga.
//
// Invariant: whatever runs for a saga holds its row's lock, and a start inserts the row
// before it runs. So two events of one id never run at once.
type Sagas struct{ db *DB }

// Of one saga, this many steps are listed, and this many keys other than its id lead to it.
const (
	maxSagaSteps = 50
	maxSagaKeys  = 50
)

// SagaKey names one saga.
type SagaKey struct {
	Handler int32
	ID      string
}

// Lane is where the saga's steps wait, whatever their topics. No topic has a space.
func (k SagaKey) Lane() Lane { return LaneOf(k.Handler, " saga", []byte(k.ID)) }

// Saga is a locked row. That of an id which has none is zero.
type Saga struct {
	Started bool `db:"started"`
	Ended   bool `db:"ended"`
	// Awaited is set if a step has ever had to wait in its lane.
	Awaited bool `db:"awaited"`
	// Data is nil before the start, and once it is erased.
	Data      []byte        `db:"data"`
	Deadlines SagaDeadlines `db:"deadlines"`
	Steps     int64         `db:"step_count"`
}

// SagaDeadline is a deadline that still counts.
type SagaDeadline struct {
	// Token is in its event, and tells that from the events of those that it has replaced.
	Token string `json:"token"`
	// Schedule is the name of its scheduled event.
	Schedule string `json:"schedule"`
}

// SagaDeadlines is a deadlines column, by name.
type SagaDeadlines map[string]SagaDeadline

// Value implements driver.Valuer.
func (d SagaDeadlines) Value() (driver.Value, error) {
	if len(d) == 0 {
		return nil, nil
	}
	return jsonValue(map[string]SagaDeadline(d))
}

// Scan implements sql.Scanner.
func (d *SagaDeadlines) Scan(src any) error { return scanJSON(src, d) }

const (
	sagaEnded   = `started_at IS NOT NULL AND closed_at IS NOT NULL`
	sagaColumns = `started_at IS NOT NULL AS started, ` + sagaEnded + ` AS ended, lane IS NOT NULL AS awaited, data::text AS data, deadlines, step_count`
)

// Lock returns a saga's row, locked to the end of tx.
func (s *Sagas) Lock(ctx context.Context, tx Tx, key SagaKey) (saga Saga, err error) {
	err = tx.GetContext(ctx, &saga, s.db.sql(`SELECT `+sagaColumns+` FROM {schema}.sagas WHERE handler_id = $1 AND id = $2 FOR UPDATE`),
		key.Handler, key.ID)
	if errors.Is(err, sql.ErrNoRows) {
		return Saga{}, nil
	}
	return saga, err
}

// LockToStart is Lock that makes the row if there is none.
func (s *Sagas) LockToStart(ctx context.Context, tx Tx, key SagaKey) (saga Saga, err error) {
	err = tx.GetContext(ctx, &saga, s.db.sql(`
		INSERT INTO {schema}.sagas AS s (handler_id, id) VALUES ($1, $2)
		ON CONFLICT (id, handler_id) DO UPDATE SET lane = s.lane RETURNING `+sagaColumns), key.Handler, key.ID)
	return saga, err
}

// SagaStep is a message that has run for a saga.
type SagaStep struct {
	ID, Topic, Type string
	// Key and AggregateType are empty if it has none.
	Key, AggregateType string
}

// Save stores what a step has made of a locked saga.
func (s *Sagas) Save(ctx context.Context, tx Tx, key SagaKey, saga Saga, step SagaStep) error {
	_, err := s.db.execIn(ctx, tx, `
		UPDATE {schema}.sagas SET data = $3::text::json, deadlines = $4::jsonb, started_at = coalesce(started_at, now()),
			closed_at = CASE WHEN NOT $5::boolean THEN NULL WHEN `+sagaEnded+` THEN closed_at ELSE now() END,
			aggregate_type = CASE WHEN started_at IS NULL AND $9::text = id THEN nullif($10::text, '') ELSE aggregate_type END,
			other_keys = CASE WHEN $9::text IN ('', id) OR $9::text = ANY (other_keys) OR cardinality(other_keys) >= $11::integer
				THEN other_keys ELSE other_keys || $9::text END,
			steps = CASE WHEN step_count < $12::integer THEN steps ELSE steps - 1 END
				|| jsonb_build_object('id', $6::text, 'topic', $7::text, 'type', $8::text, 'at', clock_timestamp()),
			step_count = step_count + 1
		WHERE handler_id = $1 AND id = $2`, key.Handler, key.ID, string(saga.Data), saga.Deadlines, saga.Ended,
		step.ID, step.Topic, step.Type, step.Key, step.AggregateType, maxSagaKeys, maxSagaSteps)
	return err
}

// Group returns the consumer group of the handler that has one of names, or else the one
// that its registration will give it under the first.
func (s *Sagas) Group(ctx context.Context, service string, names []string) (string, error) {
	return get[string](ctx, s.db, `
		SELECT coalesce(min(consumer_group), coalesce(nullif($1, ''), {schema}.default_service()) || '.' || ($2::text[])[1])
		FROM {schema}.handlers WHERE id IN (SELECT handler_id FROM {schema}.handler_names WHERE name = ANY ($2::text[]))`,
		service, pq.StringArray(names))
}

// Expire deletes up to most sagas that were closed at or after from, and longer than keep
// ago. One stays while a step waits in its lane.
func (s *Sagas) Expire(ctx context.Context, keep time.Duration, from time.Time, most int) (Expired, error) {
	return get[Expired](ctx, s.db, `
		WITH gone AS (
			DELETE FROM {schema}.sagas WHERE ctid = ANY (ARRAY (
				SELECT ctid FROM {schema}.sagas s WHERE closed_at >= $2 AND closed_at < now() - make_interval(secs => $1)
					AND (SELECT true FROM {schema}.inbox i WHERE i.lane = s.lane AND resolved_at IS NULL LIMIT 1) IS NULL
				ORDER BY closed_at LIMIT $3 FOR UPDATE SKIP LOCKED))
			RETURNING closed_at)
		SELECT count(*) AS rows, coalesce(max(closed_at), $2) AS last FROM gone`, keep.Seconds(), from, most)
}

// End ends an open saga in an operator's transaction, and cancels its deadlines. It returns
// 0 if the saga was not open, or mayEnd refuses its number of steps.
func (s *Sagas) End(ctx context.Context, tx Tx, key SagaKey, mayEnd func(steps int64) bool) (int64, error) {
	saga, err := s.Lock(ctx, tx, key)
	if err != nil || !saga.Started || saga.Ended || !mayEnd(saga.Steps) {
		return 0, err
	}
	return s.db.execIn(ctx, tx, `
		WITH cancelled AS (
			DELETE FROM {schema}.scheduled_events WHERE name = ANY (ARRAY (SELECT value ->> 'schedule' FROM jsonb_each($3::jsonb))))
		UPDATE {schema}.sagas SET closed_at = now(), deadlines = NULL WHERE handler_id = $1 AND id = $2`, key.Handler, key.ID, saga.Deadlines)
}
