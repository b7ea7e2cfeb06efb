package store

import (
	"context"
	"errors"
	"time"

	"github.com/lib/pq"
)

// A day in this file is a UTC date, written as 2006-01-02.

// Reasons why a day of history stays.
var (
	ErrHistoryInUse = errors.New("another transaction is using history")
	ErrNotArchived  = errors.New("the day has no current archive")
)

// ExpiredDays lists the days of history that ended longer than keep ago, by the
// database's clock, the oldest first.
func (h *History) ExpiredDays(ctx context.Context, keep time.Duration) ([]string, error) {
	return get[pq.StringArray](ctx, h.db, `
		SELECT array_agg(to_char(day, 'YYYY-MM-DD') ORDER BY day)
		FROM {schema}.kept_days() AS day WHERE (day + 1)::timestamp AT TIME ZONE 'UTC' <= now() - make_interval(secs => $1)`, keep.Seconds())
}

// DropDay drops a past day of history, or returns ErrHistoryInUse or ErrNotArchived.
func (h *History) DropDay(ctx context.Context, day string) error {
	for { // a day with no partition of its own goes in batches
		if err := h.dropBatch(ctx, day); err != nil {
			return err
		}
		left, err := get[bool](ctx, h.db, `SELECT EXISTS (SELECT FROM {schema}.kept_days() AS day WHERE day = $1::text::date)`, day)
		if err != nil || !left {
			return err
		}
	}
}

func (h *History) dropBatch(ctx context.Context, day string) error {
	err := h.db.short(ctx, func(ctx context.Context, tx Tx) error {
		// The commit travels with the call, so that the server never holds the lock
		// on history while it waits for this process. That rules out a parameter.
		_, err := tx.ExecContext(ctx, h.db.sql(`SELECT {schema}.drop_history(`)+pq.QuoteLiteral(day)+`); COMMIT AND CHAIN`)
		return err
	})
	switch SQLState(err) {
	case lockNotAvailable, deadlockDetected:
		return ErrHistoryInUse
	case objectNotInPrerequisiteState:
		return ErrNotArchived
	}
	return err
}

// DayState is how a day of history stands with its archive.
type DayState struct {
	// Outbox is a name that no other outbox has.
	Outbox string `db:"outbox"`
	// Revision grows with each erase from the day.
	Revision int64 `db:"revision"`
	// Archived is set if this revision has a complete archive.
	Archived bool `db:"archived"`
}

// BeginArchive notes that the day is about to leave the database, and returns its state.
func (h *History) BeginArchive(ctx context.Context, day string) (DayState, error) {
	return get[DayState](ctx, h.db, `
		INSERT INTO {schema}.history_days AS d (day, archive_begun_at) VALUES ($1::text::date, now())
		ON CONFLICT (day) DO UPDATE SET archive_begun_at = coalesce(d.archive_begun_at, now())
		RETURNING {schema}.default_service() AS outbox, revision, emptied OR archived_revision IS NOT DISTINCT FROM revision AS archived`, day)
}

// DayUnchanged reports whether the day is still in history, at this revision.
func (h *History) DayUnchanged(ctx context.Context, day string, revision int64) (bool, error) {
	return get[bool](ctx, h.db, `
		SELECT EXISTS (
			SELECT FROM {schema}.history_days WHERE day = $1::text::date AND revision = $2
				AND NOT emptied AND day IN (SELECT {schema}.kept_days()))`, day, revision)
}

// FinishArchive records that a durable archive holds this revision of the day.
func (h *History) FinishArchive(ctx context.Context, day string, revision int64) error {
	_, err := h.db.exec(ctx, `UPDATE {schema}.history_days SET archived_revision = $2 WHERE day = $1::text::date`, day, revision)
	return err
}

// ArchivedEvent is a whole row of history. Its JSON is a line of an archive.
type ArchivedEvent struct {
	ID            string    `db:"id" json:"id"`
	Seq           int64     `db:"seq" json:"seq"`
	Topic         string    `db:"topic" json:"topic"`
	AggregateType *string   `db:"aggregate_type" json:"aggregate_type"`
	AggregateID   *string   `db:"aggregate_id" json:"aggregate_id"`
	EventType     *string   `db:"event_type" json:"event_type"`
	Source        string    `db:"source" json:"source"`
	ContentType   *string   `db:"content_type" json:"content_type"`
	CorrelationID *string   `db:"correlation_id" json:"correlation_id"`
	CausationID   *string   `db:"causation_id" json:"causation_id"`
	Traceparent   *string   `db:"traceparent" json:"traceparent"`
	CreatedAt     time.Time `db:"created_at" json:"created_at"`
	FinishedAt    time.Time `db:"finished_at" json:"finished_at"`
	Discarded     bool      `db:"discarded" json:"discarded"`
	Error         *string   `db:"error" json:"error"`
	Partition     *int32    `db:"broker_partition" json:"partition"`
	Offset        *int64    `db:"broker_offset" json:"offset"`
	Erased        bool      `db:"erased" json:"erased"`
	Headers       rawJSON   `db:"headers" json:"headers"`
	Payload       []byte    `db:"payload" json:"payload"`
}

// rawJSON is a jsonb column that is passed on as it is stored.
type rawJSON string

func (r rawJSON) MarshalJSON() ([]byte, error) { return []byte(r), nil }

// ReadDay returns the day's next events after the given one, in the order of id
// and number: up to 1,000, and no more once they come to 4 MiB. The id has the
// only index that covers every row.
func (h *History) ReadDay(ctx context.Context, day string, after ArchivedEvent) (page []ArchivedEvent, err error) {
	start, err := time.Parse(time.DateOnly, day)
	if err != nil {
		return nil, err
	}
	err = h.db.short(ctx, func(ctx context.Context, tx Tx) error {
		return tx.SelectContext(ctx, &page, h.db.sql(`
			SELECT id, seq, topic, aggregate_type, aggregate_id, event_type, source, content_type, correlation_id, causation_id,
				traceparent, created_at AT TIME ZONE 'UTC' AS created_at, finished_at AT TIME ZONE 'UTC' AS finished_at,
				discarded, error, broker_partition, broker_offset, erased, coalesce(headers::text, 'null') AS headers, payload
			FROM (
				SELECT *, sum(coalesce(octet_length(payload), 0) + coalesce(octet_length(headers::text), 0))
					OVER (ORDER BY id, seq ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS bytes_before
				FROM (
					SELECT * FROM {schema}.outbox_history
					WHERE finished_at >= $1 AND finished_at < $2 AND id >= $3 AND (id > $3 OR seq > $4)
					ORDER BY id, seq LIMIT 1000) candidates) sized
			WHERE coalesce(bytes_before, 0) < 4194304 ORDER BY id, seq`), start, start.AddDate(0, 0, 1), after.ID, after.Seq)
	})
	return page, err
}
