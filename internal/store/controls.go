package store

import (
	"context"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"

	"github.com/tailrace-go/tailrace/internal/text"
)

// Controls is what holds each handler back: pauses, breakers and rate limits.
type Controls struct{ db *DB }

// Pauses returns how long each handler stays paused, a day at most, for those that are.
func (c *Controls) Pauses(ctx context.Context, handlers []int32) (map[int32]time.Duration, error) {
	return c.db.secondsByHandler(ctx, `
		SELECT handler, seconds FROM (
			SELECT handler_id AS handler, date_part('epoch', least(now() + interval '1 day', greatest(now(), throttled_until,
				CASE WHEN paused_at IS NOT NULL THEN coalesce(paused_until, 'infinity') END)) - now()) AS seconds
			FROM {schema}.handler_controls WHERE handler_id = ANY ($1::integer[])) pauses
		WHERE seconds > 0`, handlers)
}

// secondsByHandler runs a query with the columns handler and seconds.
func (db *DB) secondsByHandler(ctx context.Context, query string, handlers []int32) (map[int32]time.Duration, error) {
	var rows []struct {
		Handler int32
		Seconds float64
	}
	err := db.once(ctx, func(ctx context.Context, q sqlx.ExtContext) error {
		return sqlx.SelectContext(ctx, q, &rows, db.sql(query), pq.Int32Array(handlers))
	})
	times := make(map[int32]time.Duration, len(rows))
	for _, row := range rows {
		times[row.Handler] = time.Duration(row.Seconds * float64(time.Second))
	}
	return times, err
}

// isPaused is true of a row of handler_controls, called c, under an operator's pause.
const isPaused = `(c.paused_at IS NOT NULL AND coalesce(c.paused_until, 'infinity') > now())`

// PauseVersion is one row: a version, which is "" if no operator has paused the handler,
// and another for each pause.
func PauseVersion(handler int32) Query {
	return query(`SELECT coalesce((
		SELECT concat_ws(' ', `+micros("paused_at")+`, `+micros("paused_until")+`, paused_by, pause_reason)
		FROM {schema}.handler_controls c WHERE handler_id = $1 AND `+isPaused+`), '') AS version`, handler)
}

// PauseVersion answers the query of that name in tx.
func (c *Controls) PauseVersion(ctx context.Context, tx Tx, handler int32) (version string, err error) {
	err = tx.GetContext(ctx, &version, c.db.sql(PauseVersion(handler).text), handler)
	return version, err
}

// Pause stores an operator's pause for d, or with no end if that is zero.
func (c *Controls) Pause(ctx context.Context, tx Tx, handler int32, d time.Duration, by, reason string) (int64, error) {
	return c.db.execIn(ctx, tx, `
		INSERT INTO {schema}.handler_controls AS c (handler_id, paused_at, paused_until, paused_by, pause_reason)
		VALUES ($1, now(), now() + make_interval(secs => nullif($2::float8, 0)), $3, $4)
		ON CONFLICT (handler_id) DO UPDATE SET paused_until = excluded.paused_until, paused_by = $3, pause_reason = $4,
			paused_at = CASE WHEN `+isPaused+` THEN c.paused_at ELSE now() END`, handler, d.Seconds(), by, reason)
}

// Resume ends both kinds of pause. It returns 0 if the handler had neither.
func (c *Controls) Resume(ctx context.Context, tx Tx, handler int32) (int64, error) {
	return c.db.execIn(ctx, tx, `
		UPDATE {schema}.handler_controls c SET paused_at = NULL, paused_until = NULL, paused_by = NULL, pause_reason = NULL,
			throttled_at = NULL, throttled_until = NULL, throttle_error = NULL
		WHERE handler_id = $1 AND (`+isPaused+` OR throttled_until > now())`, handler)
}

// HandlerBlocks lists the pauses and the open breakers.
func HandlerBlocks() Query {
	return query(`
		SELECT h.name AS handler, b.kind, b.since, b.until, b.by, b.reason
		FROM {schema}.handler_controls c JOIN {schema}.handlers h ON h.id = c.handler_id, LATERAL (VALUES
			(1, 'pause', ` + isPaused + `, paused_at, paused_until, paused_by, pause_reason),
			(2, 'error_pause', throttled_until > now(), throttled_at, throttled_until, NULL, throttle_error),
			(3, 'breaker', breaker_until > now(), breaker_since, NULL, NULL, breaker_error)
		) b (rank, kind, applies, since, until, by, reason)
		WHERE b.applies ORDER BY h.name, b.rank`)
}

// Throttle pauses a handler for d, unless its own errors have asked for longer.
func (c *Controls) Throttle(ctx context.Context, handler int32, d time.Duration, cause error) error {
	_, err := c.db.exec(ctx, `
		INSERT INTO {schema}.handler_controls AS c (handler_id, throttled_at, throttled_until, throttle_error)
		VALUES ($1, now(), now() + make_interval(secs => $2), $3)
		ON CONFLICT (handler_id) DO UPDATE SET throttled_until = greatest(c.throttled_until, excluded.throttled_until), throttle_error = $3,
			throttled_at = CASE WHEN c.throttled_until > now() THEN c.throttled_at ELSE now() END`,
		handler, d.Seconds(), text.Clip(cause.Error(), maxErrorBytes))
	return err
}

// ReportBreaker says for the next d that an instance's breaker is open. Zero says that it has closed.
func (c *Controls) ReportBreaker(ctx context.Context, handler int32, d time.Duration, cause string) error {
	_, err := c.db.exec(ctx, `
		INSERT INTO {schema}.handler_controls AS c (handler_id, breaker_since, breaker_until, breaker_error)
		VALUES ($1, now(), now() + make_interval(secs => $2), $3)
		ON CONFLICT (handler_id) DO UPDATE SET breaker_until = excluded.breaker_until, breaker_error = $3,
			breaker_since = CASE WHEN c.breaker_until > now() THEN c.breaker_since ELSE now() END`,
		handler, d.Seconds(), text.Clip(cause, maxErrorBytes))
	return err
}

// Reservation asks for a stretch of a handler's rate limit.
type Reservation struct {
	Stretch time.Duration
	// Within is how soon it must begin to be made: one that is never used is lost to all.
	Within time.Duration
	// Longest is the most that this limit reserves. Anything beyond is from a lower limit.
	Longest time.Duration
}

// Reserve returns the time until the next free start, and whether that is now the caller's.
func (c *Controls) Reserve(ctx context.Context, handler int32, r Reservation) (in time.Duration, made bool, err error) {
	// Lost in a crash, a reservation would be over before the server was back.
	seconds, err := get[float64](ctx, c.db, `
		WITH was AS (
			SELECT least(greatest(date_part('epoch', next_start_at - clock_timestamp()), 0), $4) AS wait
			FROM {schema}.handler_controls WHERE handler_id = $1 FOR UPDATE),
		added AS (
			INSERT INTO {schema}.handler_controls (handler_id) SELECT $1 WHERE NOT EXISTS (TABLE was) ON CONFLICT DO NOTHING),
		reserved AS (
			UPDATE {schema}.handler_controls
			SET next_start_at = clock_timestamp() + make_interval(secs => wait + CASE WHEN wait <= $3 THEN $2::float8 ELSE 0 END)
			FROM was, set_config('synchronous_commit', 'off', true) WHERE handler_id = $1)
		SELECT coalesce((TABLE was), -1)`, handler, r.Stretch.Seconds(), r.Within.Seconds(), r.Longest.Seconds())
	return time.Duration(max(seconds, 0) * float64(time.Second)), seconds >= 0 && seconds <= r.Within.Seconds(), err
}
