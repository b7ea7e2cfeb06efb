package store

import "context"

// A step that comes before its saga's start leaves its key's lane, where the start may be
// behind it, for a lane of the saga's own. Later steps join it there until that lane is
// empty, so the saga gets them in the order in which they came.
//
// Invariant: a row begins to wait only under the lock of a saga that has not started, and
// the start wakes the lane under the same lock. So no step sleeps through the start.

// untilStart is the due_at of the first row in such a lane. It lies past those of routes.
const untilStart = `timestamptz '9900-01-01 00:00+00'`

// ParkForSaga is [Inbox.Park] into a saga's lane.
func (in *Inbox) ParkForSaga(ctx context.Context, key SagaKey, p *Parking) error {
	lane := key.Lane()
	if p.Hold == nil {
		p.Lane = lane
	}
	lanes := []Lane{p.Lane, lane}
	return in.untilIDsAreFree(ctx, func(ctx context.Context, tx Tx) error {
		// It always writes, so that a start with an older snapshot fails and is tried again.
		var started bool
		err := tx.GetContext(ctx, &started, in.db.sql(`
			INSERT INTO {schema}.sagas AS s (handler_id, id, lane, closed_at) VALUES ($1, $2, $3, now())
			ON CONFLICT (id, handler_id) DO UPDATE SET lane = excluded.lane, closed_at = CASE WHEN s.started_at IS NULL THEN now() ELSE s.closed_at END
			RETURNING started_at IS NOT NULL`), key.Handler, key.ID, int64(lane))
		if err != nil {
			return err
		}
		if err := in.lockLanes(ctx, tx, lanes); err != nil {
			return err
		}
		if err := in.park(ctx, tx, key.Handler, []*Parking{p}); err != nil {
			return err
		}
		if p.Stored && p.Lane != lane {
			_, err := in.db.execIn(ctx, tx, `
				UPDATE {schema}.inbox SET lane = $3, seq = nextval('{schema}.inbox_seq'), due_at = NULL WHERE handler_id = $1 AND message_id = $2`,
				key.Handler, p.ID, int64(lane))
			if err != nil {
				return err
			}
			if err := in.wakeLanes(ctx, tx, lanes); err != nil {
				return err
			}
		}
		if !started {
			_, err = in.db.execIn(ctx, tx, `
				UPDATE {schema}.inbox SET due_at = `+untilStart+`
				WHERE handler_id = $1 AND message_id = $2 AND (lane = $3 AND state = 'parked' AND due_at IS NOT NULL AND running IS NULL) IS TRUE`,
				key.Handler, p.ID, int64(lane))
		}
		return err
	})
}

// Wake makes the first step that waits for a saga due, in the transaction of its start.
func (s *Sagas) Wake(ctx context.Context, tx Tx, key SagaKey) error {
	// Not now(): after a slow start, that would lie before where the search for due rows begins.
	_, err := s.db.execIn(ctx, tx, `UPDATE {schema}.inbox SET due_at = clock_timestamp() WHERE lane = $1 AND due_at = `+untilStart, int64(key.Lane()))
	return err
}

// HasWaiting reports whether steps are left in a locked saga's lane.
func (s *Sagas) HasWaiting(ctx context.Context, tx Tx, key SagaKey) (waiting bool, err error) {
	err = tx.GetContext(ctx, &waiting, s.db.sql(`SELECT EXISTS (SELECT FROM {schema}.inbox WHERE lane = $1 AND resolved_at IS NULL)`), int64(key.Lane()))
	return waiting, err
}
