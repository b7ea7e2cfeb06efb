package store

import (
	"context"
	"database/sql"
	"fmt"
	"slices"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
)

// Call is an outside call that has been made, and the events that follow from it.
type Call struct {
	// ID becomes a variant if a different message has it.
	ID          string
	Fingerprint Fingerprint
	// Parked is set if the message came from the inbox.
	Parked bool
	Events []*Event
	// Recorded is the result. It is false if another had dealt with the message.
	Recorded bool
}

// RecordCalls records messages as applied, each together with its events.
func (in *Inbox) RecordCalls(ctx context.Context, handler int32, calls []*Call) error {
	if recorded, err := in.recordNewCalls(ctx, handler, calls); recorded || err != nil {
		return err
	}
	return in.untilIDsAreFree(ctx, func(ctx context.Context, tx Tx) error {
		live, fingerprints, parked := pq.StringArray{}, pq.Int64Array{}, pq.StringArray{}
		for _, c := range calls {
			if c.Parked {
				parked = append(parked, c.ID)
			} else {
				live, fingerprints = append(live, c.ID), append(fingerprints, int64(c.Fingerprint))
			}
		}
		// In order, so that two instances with the same messages cannot deadlock.
		recorded, err := in.idSet(ctx, tx, `
			WITH live AS (
				INSERT INTO {schema}.inbox (handler_id, resolved_at, message_id, state, fingerprint)
				SELECT $1, now(), id, 'applied', fingerprint
				FROM unnest($3::text[], $4::bigint[]) WITH ORDINALITY AS m (id, fingerprint, n) ORDER BY id, n
				ON CONFLICT DO NOTHING RETURNING message_id),
			parked AS (`+applyParked+` RETURNING message_id)
			SELECT message_id FROM live UNION ALL SELECT message_id FROM parked`, handler, parked, live, fingerprints)
		if err != nil {
			return err
		}
		var events []*Event
		var others refused
		for _, c := range calls {
			// A parked message has its id's row, so no live one can have added it.
			if c.Recorded = recorded[c.ID] && (c.Parked || !slices.Contains(parked, c.ID)); c.Recorded {
				events, recorded[c.ID] = append(events, c.Events...), false // a repeat can be among them
			} else if !c.Parked {
				others.add(&c.ID, c.Fingerprint)
			}
		}
		if err := in.renameTaken(ctx, tx, handler, others); err != nil {
			return err
		}
		return PublishEvents(ctx, tx, in.db.schema, events)
	})
}

// recordNewCalls is the usual case, in one statement: every message is live, and has no row
// yet. Otherwise the primary key refuses the whole, and it reports false.
func (in *Inbox) recordNewCalls(ctx context.Context, handler int32, calls []*Call) (recorded bool, err error) {
	var ids pq.StringArray
	var fingerprints pq.Int64Array
	var events []*Event
	for _, c := range calls {
		ids, fingerprints, events = append(ids, c.ID), append(fingerprints, int64(c.Fingerprint)), append(events, c.Events...)
	}
	if slices.ContainsFunc(calls, func(c *Call) bool { return c.Parked }) || !fitOneStatement(events) {
		return false, nil
	}
	err = in.db.once(ctx, func(ctx context.Context, q sqlx.ExtContext) error {
		record := func(ctx context.Context, before string, args ...any) (sql.Result, error) {
			n := len(args)
			return q.ExecContext(ctx, before+in.db.sql(`INSERT INTO {schema}.inbox (handler_id, resolved_at, message_id, state, fingerprint)`)+
				fmt.Sprintf(` SELECT $%d::integer, now(), id, 'applied', fingerprint FROM unnest($%d::text[], $%d::bigint[]) AS m (id, fingerprint) ORDER BY id`, n+1, n+2, n+3),
				append(args, handler, ids, fingerprints)...)
		}
		if len(events) == 0 {
			_, err := record(ctx, "")
			return err
		}
		return PublishEvents(ctx, execFunc(func(ctx context.Context, insert string, args ...any) (sql.Result, error) {
			return record(ctx, `WITH events AS (`+insert+`) `, args...)
		}), in.db.schema, events)
	})
	const uniqueViolation = "23505"
	if SQLState(err) == uniqueViolation {
		return false, nil
	}
	for _, c := range calls {
		c.Recorded = err == nil
	}
	return err == nil, err
}
