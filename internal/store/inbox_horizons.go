package store

import (
	"context"
	"time"
)

// Horizon is the time before which a handler takes no resent event of a topic: it
// started later, or its inbox rows of that time have expired. Ask after the claim,
// since a row can expire at any moment before it.
func (in *Inbox) Horizon(ctx context.Context, tx Tx, handler int32, topic string) (time.Time, error) {
	var horizon int64
	err := tx.QueryRowContext(ctx, in.db.sql(`SELECT `+micros(`greatest('epoch',
		(SELECT expired_until FROM {schema}.inbox_horizons WHERE handler_id = $1),
		(SELECT start_at FROM {schema}.handler_topics WHERE handler_id = $1 AND topic = $2))`)), handler, topic).Scan(&horizon)
	return time.UnixMicro(horizon), err
}

// ReadHorizon is Horizon in a transaction of its own.
func (in *Inbox) ReadHorizon(ctx context.Context, handler int32, topic string) (horizon time.Time, err error) {
	err = in.db.short(ctx, func(ctx context.Context, tx Tx) error {
		horizon, err = in.Horizon(ctx, tx, handler, topic)
		return err
	})
	return horizon, err
}

// ClaimHorizon is one row: the time, and the latest horizon of a consumer that calls
// the SQL function claim.
func ClaimHorizon() Query {
	return query(`SELECT now(), max(expired_until) AS horizon FROM {schema}.inbox_horizons
		JOIN {schema}.handler_names USING (handler_id) WHERE services[cardinality(services)] = 'tailrace.claim'`)
}
