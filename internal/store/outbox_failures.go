package store

import (
	"context"

	"github.com/lib/pq"

	"github.com/tailrace-go/tailrace/internal/text"
)

// Invariant: an event is failed while it has a row in outbox_failures. That row
// is made under the event's row lock, and goes no later than the event. A foreign
// key would cost every move, so readers also check that the event is there: a row
// whose event was deleted by hand holds nothing.

// failedEvents is each failure, f, with its event, e. The limit makes the server
// look the event up, whatever it believes of the outbox's size.
const failedEvents = ` {schema}.outbox_failures f, LATERAL (
	SELECT id, event_type, attempts, headers, payload FROM {schema}.outbox_events WHERE seq = f.seq LIMIT 1) e `

// Refusal is the broker's verdict that it will never take an event.
type Refusal struct {
	Event  *Event
	Reason error
}

// Fail records refusals. From the commit on, reads pass over these events and
// every other event of their keys. It counts the events that it found to fail.
func (o *Outbox) Fail(ctx context.Context, fence int64, refusals ...Refusal) (failed int64, err error) {
	var seqs pq.Int64Array
	var ids, reasons pq.StringArray
	for _, r := range refusals {
		seqs, ids, reasons = append(seqs, r.Event.Seq), append(ids, r.Event.ID), append(reasons, text.Clip(r.Reason.Error(), maxErrorBytes))
	}
	err = o.lease.fenced(ctx, fence, func(ctx context.Context, tx Tx) error {
		failed, err = o.db.execIn(ctx, tx, `
			WITH refused AS (
				UPDATE {schema}.outbox_events SET attempts = coalesce(attempts, 0) + 1
				WHERE seq = ANY ($1::bigint[]) AND id = ($2::text[])[array_position($1, seq)]
				RETURNING seq, topic, aggregate_id)
			INSERT INTO {schema}.outbox_failures (seq, topic, aggregate_id, error)
			SELECT seq, topic, aggregate_id, error FROM refused JOIN unnest($1, $3::text[]) AS given (seq, error) USING (seq)
			ON CONFLICT DO NOTHING`, seqs, ids, reasons)
		return err
	})
	return failed, err
}

// Replay lets the failed events with these numbers be sent again, and their
// keys after them. It runs in the caller's READ COMMITTED transaction, and returns
// the ids that it changed. A malformed row of an adopted table stays failed.
func (o *Outbox) Replay(ctx context.Context, tx Tx, seqs []int64) ([]string, error) {
	return o.release(ctx, tx, "malformed IS NOT TRUE", `
		SELECT id FROM {schema}.outbox_events WHERE seq = ANY (ARRAY (SELECT seq FROM released))`, pq.Int64Array(seqs))
}

// Discard is like Replay, but moves the events to history unsent.
func (o *Outbox) Discard(ctx context.Context, tx Tx, seqs []int64, keepPayloads bool) ([]string, error) {
	return o.release(ctx, tx, "true", `,
		discarded AS (DELETE FROM {schema}.outbox_events WHERE seq = ANY (ARRAY (SELECT seq FROM released)) RETURNING `+eventColumns+`)
		INSERT INTO {schema}.outbox_history (`+eventColumns+`, erased, error, finished_at, discarded)
		SELECT `+historyValues("$2")+`, error, now(), true
		FROM discarded JOIN released USING (seq) RETURNING id`, pq.Int64Array(seqs), keepPayloads)
}

// release deletes the failures numbered $1 that meet condition, and gives them to the rest of
// the statement as "released". It counts a rewind with the change, so that the
// forwarder cannot see a key flow again without going back for the events that
// were held. The lease cannot be renewed from then until tx ends, so end it soon.
func (o *Outbox) release(ctx context.Context, tx Tx, condition, rest string, args ...any) (changed []string, err error) {
	release := `WITH released AS (DELETE FROM {schema}.outbox_failures WHERE seq = ANY ($1) AND ` + condition + ` RETURNING seq, error)`
	if err := tx.SelectContext(ctx, &changed, o.db.sql(release+rest), args...); err != nil || len(changed) == 0 {
		return nil, err
	}
	_, err = o.db.execIn(ctx, tx, `UPDATE {schema}.lease SET rewinds = rewinds + 1`)
	return changed, err
}

// forgetFailures deletes the failures of events that have left the outbox. As a
// statement after the move, it sees one that the move had to wait for.
func (o *Outbox) forgetFailures(ctx context.Context, tx Tx) error {
	_, err := o.db.execIn(ctx, tx, `
		DELETE FROM {schema}.outbox_failures f WHERE (SELECT true FROM {schema}.outbox_events e WHERE e.seq = f.seq) IS NULL`)
	return err
}
