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
	Label       Label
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
		var live []*Call
		parked := pq.StringArray{}
		for _, c := range calls {
			if c.Parked {
				parked = append(parked, c.ID)
			} else {
				live = append(live, c)
			}
		}
		insert, args := insertCalls([]any{handler, parked}, handler, live)
		recorded, err := in.idSet(ctx, tx, `
			WITH live AS (`+insert+` ON CONFLICT DO NOTHING RETURNING message_id),
			parked AS (`+applyParked+` RETURNING message_id)
			SELECT message_id FROM live UNION ALL SELECT message_id FROM parked`, args...)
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
	var events []*Event
	for _, c := range calls {
		events = append(events, c.Events...)
	}
	if slices.ContainsFunc(calls, func(c *Call) bool { return c.Parked }) || !fitOneStatement(events) {
		return false, nil
	}
	err = in.db.once(ctx, func(ctx context.Context, q sqlx.ExtContext) error {
		record := func(ctx context.Context, before string, args ...any) (sql.Result, error) {
			insert, args := insertCalls(args, handler, calls)
			return q.ExecContext(ctx, before+in.db.sql(insert), args...)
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

// insertCalls returns the insert of the calls' rows, with its arguments added to args. It goes
// in order, so that two instances with the same messages cannot deadlock.
func insertCalls(args []any, handler int32, calls []*Call) (string, []any) {
	ids, fingerprints := make(pq.StringArray, len(calls)), make(pq.Int64Array, len(calls))
	for i, c := range calls {
		ids[i], fingerprints[i] = c.ID, int64(c.Fingerprint)
	}
	n := len(args)
	args = slices.Concat(args, []any{handler, ids, fingerprints}, labelArrays(len(calls), func(i int) Label { return calls[i].Label }))
	return fmt.Sprintf(`
		INSERT INTO {schema}.inbox (handler_id, resolved_at, message_id, state, fingerprint, `+labelColumns+`)
		SELECT $%d::integer, now(), id, 'applied', fingerprint, coalesce(topic, ($%[4]d::text[])[1]), coalesce(type, ($%[5]d::text[])[1]),
			nullif(coalesce(aggregate_type, ($%[6]d::text[])[1]), ''), nullif(key, '')
		FROM unnest($%[2]d::text[], $%d::bigint[], $%d::text[], $%d::text[], $%d::text[], $%d::text[])
			WITH ORDINALITY AS m (id, fingerprint, topic, type, aggregate_type, key, n) ORDER BY id, n`, n+1, n+2, n+3, n+4, n+5, n+6, n+7), args
}
