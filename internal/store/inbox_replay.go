package store

import (
	"context"

	"github.com/lib/pq"
)

// This file has the changes that an operator can make to stuck messages. Each
// runs in the caller's READ COMMITTED transaction, and returns the ids it changed.

// Replay gives a handler's dead letters a new round of attempts, and
// brings forward the next attempt of those that are parked.
func (in *Inbox) Replay(ctx context.Context, tx Tx, handler int32, ids []string) (changed []string, err error) {
	var lanes []Lane
	err = tx.SelectContext(ctx, &lanes, in.db.sql(`
		SELECT DISTINCT lane FROM {schema}.inbox WHERE handler_id = $1 AND message_id = ANY ($2) AND lane IS NOT NULL`),
		handler, pq.StringArray(ids))
	if err != nil {
		return nil, err
	}
	if err := in.lockLanes(ctx, tx, lanes); err != nil {
		return nil, err
	}
	// An operator's change may wait for a handler, as long as its context allows.
	if _, err := tx.ExecContext(ctx, `SET LOCAL lock_timeout = DEFAULT`); err != nil {
		return nil, err
	}
	err = tx.SelectContext(ctx, &changed, in.db.sql(`
		UPDATE {schema}.inbox SET state = 'parked', crashes = NULL, attempts = CASE WHEN state = 'dead' THEN 0 ELSE attempts END,
			due_at = CASE WHEN lane IS NULL OR state = 'parked' THEN now() END
		WHERE handler_id = $1 AND message_id = ANY ($2)
			AND (state = 'dead' OR (state = 'parked' AND due_at IS NOT NULL AND running IS NULL))
		RETURNING message_id`), handler, pq.StringArray(ids))
	if err != nil {
		return nil, err
	}
	return changed, in.wakeLanes(ctx, tx, lanes)
}

// Discard gives up on a handler's dead or parked messages. Each keeps its
// bytes until its row expires. The due_at has a worker move its lane on. One that
// is being tried is left, as its outside call may be about to succeed. So are the
// held ones of its lane, which its worker goes on to before it releases the first.
// A handler's open transaction keeps a hold from being renewed, but has the row locked.
func (in *Inbox) Discard(ctx context.Context, tx Tx, handler int32, ids []string) (changed []string, err error) {
	err = tx.SelectContext(ctx, &changed, in.db.sql(`
		UPDATE {schema}.inbox SET state = 'discarded', resolved_at = now(), running = NULL, crashes = NULL,
			due_at = CASE WHEN lane IS NOT NULL THEN now() END
		WHERE handler_id = $1 AND message_id = ANY (ARRAY (
			SELECT message_id FROM {schema}.inbox
			WHERE handler_id = $1 AND message_id = ANY ($2) AND resolved_at IS NULL AND (running AND due_at > now()) IS NOT TRUE
				AND (state = 'dead' OR (lane = ANY (ARRAY (
					SELECT lane FROM {schema}.inbox
					WHERE handler_id = $1 AND due_at > statement_timestamp() AND (running OR resolved_at IS NOT NULL)))) IS NOT TRUE)
			FOR UPDATE SKIP LOCKED))
		RETURNING message_id`), handler, pq.StringArray(ids))
	return changed, err
}
