package store

import (
	"context"
	"time"

	"github.com/tailrace-go/tailrace/internal/text"
)

// Housekeeping is the one row that says who cleans up, and whether history is archived.
type Housekeeping struct{ db *DB }

// Hold takes or extends the right to do housekeeping, and reports
// false if it is another's.
func (h *Housekeeping) Hold(ctx context.Context, holder string, ttl time.Duration) (bool, error) {
	n, err := h.db.exec(ctx, `
		UPDATE {schema}.housekeeping SET holder = $1, expires_at = clock_timestamp() + make_interval(secs => $2)
		WHERE holder IS NULL OR holder = $1 OR expires_at < clock_timestamp()`, holder, ttl.Seconds())
	return n > 0, err
}

// Release frees the right if it is still holder's.
func (h *Housekeeping) Release(ctx context.Context, holder string) error {
	_, err := h.db.exec(ctx, `UPDATE {schema}.housekeeping SET holder = NULL, expires_at = NULL WHERE holder = $1`, holder)
	return err
}

// Report tells operators how a pass has ended. cause is nil for a success.
func (h *Housekeeping) Report(ctx context.Context, cause error) (err error) {
	if cause == nil {
		_, err = h.db.exec(ctx, `UPDATE {schema}.housekeeping SET failing_since = NULL, failure = NULL WHERE failing_since IS NOT NULL`)
	} else {
		_, err = h.db.exec(ctx, `UPDATE {schema}.housekeeping SET failing_since = coalesce(failing_since, now()), failure = $1`, text.Clip(cause.Error(), maxErrorBytes))
	}
	return err
}

// StartArchiving makes a day of history need an archive to be dropped.
func (h *Housekeeping) StartArchiving(ctx context.Context) error {
	_, err := h.db.exec(ctx, `UPDATE {schema}.housekeeping SET archiving = true WHERE NOT archiving`)
	return err
}

// StopArchiving undoes StartArchiving in tx, and returns 1 if that was a change.
func (h *Housekeeping) StopArchiving(ctx context.Context, tx Tx) (int, error) {
	n, err := h.db.execIn(ctx, tx, `UPDATE {schema}.housekeeping SET archiving = false WHERE archiving`)
	return int(n), err
}

// Expired is one batch of expired inbox rows.
type Expired struct {
	Rows int `db:"rows"`
	// Last is where the next batch starts. While an old snapshot is open, a batch
	// that started from the beginning would pass over all the deleted rows again.
	Last time.Time `db:"last"`
}

// Expire deletes up to most rows that were resolved at or after from, and
// longer than keep ago. A row with a due_at stays while its lane has a message
// that it has yet to release. A row whose id has variants is renewed instead.
func (in *Inbox) Expire(ctx context.Context, keep time.Duration, from time.Time, most int) (Expired, error) {
	return get[Expired](ctx, in.db, `
		WITH old AS MATERIALIZED (
			SELECT ctid AS place, resolved_at,
				(SELECT true FROM {schema}.inbox v WHERE `+variantOf("i.message_id")+` AND v.handler_id = i.handler_id LIMIT 1) AS shared
			FROM {schema}.inbox i
			WHERE resolved_at >= $2 AND resolved_at < now() - make_interval(secs => $1) AND (due_at IS NULL
				OR (SELECT true FROM {schema}.inbox o WHERE o.lane = i.lane AND o.resolved_at IS NULL LIMIT 1) IS NULL)
			ORDER BY resolved_at LIMIT $3 FOR UPDATE SKIP LOCKED),
		renewed AS (UPDATE {schema}.inbox SET resolved_at = now() WHERE ctid = ANY (ARRAY (SELECT place FROM old WHERE shared))),
		gone AS (DELETE FROM {schema}.inbox WHERE ctid = ANY (ARRAY (SELECT place FROM old WHERE shared IS NULL)))
		SELECT count(*) AS rows, coalesce(max(resolved_at), $2) AS last FROM old`, keep.Seconds(), from, most)
}

// ExpireProbation deletes the marks that were last set longer than keep ago.
func (in *Inbox) ExpireProbation(ctx context.Context, keep time.Duration) (int, error) {
	n, err := in.db.exec(ctx, `DELETE FROM {schema}.inbox_probation WHERE started_at < now() - make_interval(secs => $1)`, keep.Seconds())
	return int(n), err
}
