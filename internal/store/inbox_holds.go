package store

import (
	"context"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
)

// Hold is a worker's claim on the first row of a lane, and so on the lane. The row's
// due_at says when it runs out. The token tells it from a later hold on the same row.
type Hold struct {
	ID    string `db:"message_id"`
	Lane  Lane   `db:"lane"`
	Token int64  `db:"hold"`
}

// One take returns about this much of first rows, and as much again of those behind them.
const (
	maxTakeBytes  = 4 << 20
	maxTakeRows   = 2000
	maxRowsOfLane = 200
)

const parkedColumns = `message_id, coalesce(lane, 0) AS lane, seq, topic, coalesce(broker_partition, -1) AS broker_partition,
	coalesce(broker_offset, -1) AS broker_offset, key, uuid, headers, payload, attempts, coalesce(crashes, 0) AS crashes, errors,
	resolved_at IS NOT NULL AS resolved, coalesce(publish_topic, '') AS publish_topic, coalesce(fingerprint, 0) AS fingerprint,
	own_key IS TRUE AS own_key, {schema}.is_quiet(handler_id, topic, broker_partition, broker_offset) AS quiet`

// Take is how to take parked work.
type Take struct {
	Token int64
	// For is how long others leave it alone.
	For time.Duration
	// Awaited, if set, takes the rows that wait for this route, and not those that are due.
	Awaited *Awaited
	Filter  RouteFilter
	// From leaves out the rows that were due before it.
	From DueFrom
	// Keys bounds the lanes taken.
	Keys int
	// A message that LastTryAt processes have died with is taken only if LastTry is
	// set, and then only one.
	LastTryAt int
	LastTry   bool
}

// Take holds the lanes that have been due longest. For each it returns the first row,
// followed by some that wait behind it. The caller must release each hold.
func (in *Inbox) Take(ctx context.Context, handler int32, take Take) (runs [][]*Parked, err error) {
	const (
		awaited = never + ` + make_interval(secs => $8::bigint)`
		isDue   = `due_at BETWEEN coalesce(` + awaited + `, to_timestamp($11::bigint)) AND coalesce(` + awaited + `, now())`
		due     = ` FROM {schema}.inbox WHERE handler_id = $1 AND ` + isDue + ` AND ` + passesFilter + ` `
		crashes = `coalesce(crashes, 0) + (running IS TRUE)::integer`
	)
	var code *int64
	if take.Awaited != nil {
		code = &take.Awaited.Code
	}
	err = in.db.short(ctx, func(ctx context.Context, tx Tx) error {
		var first []*Parked
		// The idle timeout does not cover a server that is stuck sending to a frozen client.
		err := tx.SelectContext(ctx, &first, in.db.sql(`
			WITH usual AS (
				SELECT message_id, due_at, coalesce(octet_length(payload), 0) AS bytes`+due+`AND `+crashes+` < $5
				ORDER BY due_at LIMIT $4 FOR UPDATE SKIP LOCKED),
			last_try AS (
				SELECT message_id FROM {schema}.inbox
				WHERE $6 AND handler_id = $1 AND message_id = ANY (ARRAY (SELECT message_id`+due+`ORDER BY due_at LIMIT $4))
					AND (`+isDue+` AND `+crashes+` >= $5) IS TRUE LIMIT 1 FOR UPDATE SKIP LOCKED)
			UPDATE {schema}.inbox SET due_at = now() + make_interval(secs => $3), hold = $2,
				running = nullif(state = 'parked', false), crashes = nullif(`+crashes+`, 0)
			WHERE handler_id = $1 AND (SELECT set_config('tcp_user_timeout', '10s', true)) IS NOT NULL AND message_id = ANY (ARRAY (
				SELECT message_id FROM (SELECT message_id, sum(bytes) OVER (ORDER BY due_at, message_id) - bytes AS before FROM usual) sized
				WHERE before < $7 UNION ALL SELECT message_id FROM last_try))
			RETURNING `+parkedColumns), handler, take.Token, take.For.Seconds(), take.Keys, take.LastTryAt, take.LastTry, maxTakeBytes, code,
			routeNames(take.Filter.Left), routeNames(take.Filter.Taken), int64(take.From))
		if err != nil {
			return err
		}
		runs, err = in.withRowsBehind(ctx, tx, first)
		return err
	})
	if err != nil {
		return nil, err
	}
	return runs, nil
}

func (in *Inbox) withRowsBehind(ctx context.Context, tx Tx, first []*Parked) ([][]*Parked, error) {
	runs, runOf := make([][]*Parked, len(first)), map[Lane]int{}
	var lanes, seqs pq.Int64Array
	for i, row := range first {
		if runs[i] = []*Parked{row}; row.Lane != 0 && !row.Resolved && row.Crashes == 0 {
			runOf[row.Lane], lanes, seqs = i, append(lanes, int64(row.Lane)), append(seqs, row.Seq)
		}
	}
	if len(lanes) == 0 {
		return runs, nil
	}
	var behind []*Parked
	err := tx.SelectContext(ctx, &behind, in.db.sql(`
		SELECT `+parkedColumns+` FROM unnest($1::bigint[], $2::bigint[]) AS f (first_lane, first_seq), LATERAL (
			SELECT *, sum(coalesce(octet_length(payload), 0)) OVER w AS bytes,
				bool_and(state = 'parked' AND crashes IS NULL AND due_at IS NULL) OVER w AS plain
			FROM {schema}.inbox WHERE lane = first_lane AND seq > first_seq AND resolved_at IS NULL
			WINDOW w AS (ORDER BY seq) ORDER BY seq LIMIT $3) behind
		WHERE plain AND bytes <= $4 ORDER BY seq`), lanes, seqs, min(maxTakeRows/len(lanes), maxRowsOfLane), maxTakeBytes/len(lanes))
	for _, row := range behind {
		runs[runOf[row.Lane]] = append(runs[runOf[row.Lane]], row)
	}
	return runs, err
}

// stillHeld is true of the rows of handler $1 that are under the holds $2 and $3.
const stillHeld = `handler_id = $1 AND message_id = ANY ($2::text[]) AND (running OR resolved_at IS NOT NULL)
	AND (message_id, hold) IN (SELECT * FROM unnest($2::text[], $3::bigint[]))`

func holdColumns(holds []Hold) (ids pq.StringArray, tokens pq.Int64Array, lanes []Lane) {
	for _, h := range holds {
		ids, tokens, lanes = append(ids, h.ID), append(tokens, h.Token), append(lanes, h.Lane)
	}
	return ids, tokens, lanes
}

// Renew makes holds last for d from now, and returns those that it did. It skips a
// row that a handler's transaction has locked, which nobody can take either.
func (in *Inbox) Renew(ctx context.Context, handler int32, holds []Hold, d time.Duration) ([]Hold, error) {
	return in.renew(ctx, handler, holds, d, `SKIP LOCKED`)
}

// RenewAfterRollback is Renew for holds whose rows were locked by a transaction that
// has failed. It waits for the locks, since the server may not have ended that yet.
func (in *Inbox) RenewAfterRollback(ctx context.Context, handler int32, holds []Hold, d time.Duration) ([]Hold, error) {
	return in.renew(ctx, handler, holds, d, ``)
}

func (in *Inbox) renew(ctx context.Context, handler int32, holds []Hold, d time.Duration, ifLocked string) (renewed []Hold, err error) {
	ids, tokens, _ := holdColumns(holds)
	err = in.db.short(ctx, func(ctx context.Context, tx Tx) error {
		return tx.SelectContext(ctx, &renewed, in.db.sql(`
			UPDATE {schema}.inbox SET due_at = now() + make_interval(secs => $4)
			WHERE handler_id = $1 AND message_id = ANY (ARRAY (SELECT message_id FROM {schema}.inbox WHERE `+stillHeld+` FOR UPDATE `+ifLocked+`))
			RETURNING message_id, coalesce(lane, 0) AS lane, hold`), handler, ids, tokens, d.Seconds())
	})
	if err != nil {
		return nil, err
	}
	return renewed, nil
}

// Release ends holds. The lane of a resolved row moves on, and a row whose attempt
// came to nothing is due again.
func (in *Inbox) Release(ctx context.Context, handler int32, holds []Hold) error {
	ids, tokens, lanes := holdColumns(holds)
	return in.db.short(ctx, func(ctx context.Context, tx Tx) error {
		if err := in.lockLanes(ctx, tx, lanes); err != nil {
			return err
		}
		_, err := in.db.execIn(ctx, tx, `
			UPDATE {schema}.inbox SET running = NULL, hold = NULL, due_at = CASE WHEN resolved_at IS NULL THEN now() END
			WHERE `+stillHeld, handler, ids, tokens)
		if err != nil {
			return err
		}
		return in.wakeLanes(ctx, tx, lanes)
	})
}

// DueFrom is where a search for due rows starts, in Unix seconds by the server's clock.
// Zero finds them all, but crosses every dead index entry that an old snapshot keeps.
type DueFrom int64

// Due is a handler's parked work.
type Due struct {
	// In is the time until a row is due, a second at most.
	In time.Duration
	// From is where the next search can start. Before it, a row can appear only if the
	// transaction that makes it due takes over a second, or the server's clock goes back.
	From    DueFrom
	Awaited awaitedList
	// Era comes along, which saves an idle process a statement.
	Era Era
}

// NextDue returns the parked work of each handler, from its element of from. It looks
// only a second ahead, since each hold that was released leaves dead entries further on.
func (in *Inbox) NextDue(ctx context.Context, handlers []int32, from []DueFrom) (map[int32]Due, error) {
	var rows []struct {
		Handler int32
		Seconds float64
		From    DueFrom `db:"due_from"`
		Awaited awaitedList
		Era
	}
	err := in.db.once(ctx, func(ctx context.Context, q sqlx.ExtContext) error {
		return sqlx.SelectContext(ctx, q, &rows, in.db.sql(`
			SELECT handler, least(date_part('epoch', due_at - now()), 1) AS seconds, `+awaitedRoutes+` AS awaited,
				floor(date_part('epoch', least(due_at, now() - interval '1 second')))::bigint AS due_from,
				(SELECT coalesce({schema}.server_era(), 0)) AS server,
				coalesce((SELECT generation FROM {schema}.handler_generations WHERE handler_id = handler), 0) AS generation
			FROM unnest($1::integer[], $2::bigint[]) AS h (handler, start) LEFT JOIN LATERAL (
				SELECT due_at FROM {schema}.inbox WHERE handler_id = handler AND due_at BETWEEN to_timestamp(start) AND now() + interval '1 second'
				ORDER BY due_at LIMIT 1) first ON true`),
			pq.Int32Array(handlers), pq.GenericArray{A: from})
	})
	due := make(map[int32]Due, len(rows))
	for _, row := range rows {
		due[row.Handler] = Due{time.Duration(row.Seconds * float64(time.Second)), row.From, row.Awaited, row.Era}
	}
	return due, err
}

// Hurry makes parked messages due now, if they wait for their next attempt.
func (in *Inbox) Hurry(ctx context.Context, handler int32, ids []string) error {
	_, err := in.db.exec(ctx, `
		UPDATE {schema}.inbox SET due_at = now() WHERE handler_id = $1 AND message_id = ANY (ARRAY (
			SELECT message_id FROM {schema}.inbox
			WHERE handler_id = $1 AND message_id = ANY ($2) AND (state = 'parked' AND running IS NULL AND due_at > now()) IS TRUE
			FOR UPDATE SKIP LOCKED))`, handler, pq.StringArray(ids))
	return err
}
