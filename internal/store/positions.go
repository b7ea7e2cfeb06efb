package store

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/lib/pq"
)

// Positions is where each handler is in each partition, and the gaps that it has met.
type Positions struct{ db *DB }

// Era is the time in which what a handler has committed is certain to be there still.
// The zero Era is that of a message with no stored position, and is not checked.
type Era struct {
	// Server changes with a restart, a failover or a restore, and differs in a copy.
	Server int64 `db:"server" json:"server"`
	// Generation rises with each seek and rebuild of the handler.
	Generation int64 `db:"generation" json:"generation"`
}

// eraArray is the argument of check_era: null if there is nothing to check.
func eraArray(eras []Era) (array pq.Int64Array) {
	for _, era := range eras {
		if token := era.Server ^ era.Generation; era != (Era{}) && !slices.Contains(array, token) {
			array = append(array, token)
		}
	}
	return array
}

func erasOf(messages []Candidate) pq.Int64Array {
	eras := make([]Era, len(messages))
	for i, m := range messages {
		eras[i] = m.Era
	}
	return eraArray(eras)
}

// EraEnded reports whether a statement was refused for the era of its messages.
func EraEnded(err error) bool { return SQLState(err) == "55T01" }

// checkEras is for a transaction whose own statements do not call check_era.
func (db *DB) checkEras(ctx context.Context, tx Tx, handler int32, eras ...Era) (err error) {
	if array := eraArray(eras); array != nil {
		_, err = db.execIn(ctx, tx, `SELECT {schema}.check_era($1, $2)`, handler, array)
	}
	return err
}

// Position is the next record that a handler needs of a partition.
type Position struct {
	// TopicID is "" where the broker gives none.
	TopicID string `db:"topic_id" json:"topic_id"`
	// Epoch is the leader epoch of the record before Offset, or -1.
	Epoch  int32 `db:"leader_epoch" json:"leader_epoch"`
	Offset int64 `db:"next_offset" json:"next_offset"`
}

// StoredPosition is a row of positions.
type StoredPosition struct {
	Position
	Partition int32 `db:"partition"`
	// Forgotten is set if the inbox no longer goes back to when it was saved, so
	// reading from it would repeat what others have applied since.
	Forgotten bool `db:"forgotten"`
	// A rebuild applies the records before RebuildUntil again.
	RebuildUntil int64 `db:"rebuild_until"`
	// StartMicros is the time from which a handler that skips the past takes records, or 0.
	StartMicros int64 `db:"start_micros"`
}

// Load returns a handler's positions on a topic, and the era in which they hold.
func (p *Positions) Load(ctx context.Context, handler int32, topic string) (era Era, stored []StoredPosition, err error) {
	err = p.db.short(ctx, func(ctx context.Context, tx Tx) error {
		// The era comes first: read second, it could vouch for positions from before a seek.
		_, err := p.db.execIn(ctx, tx, `
			WITH begun AS (INSERT INTO {schema}.era DEFAULT VALUES ON CONFLICT DO NOTHING)
			INSERT INTO {schema}.handler_generations (handler_id) VALUES ($1) ON CONFLICT DO NOTHING`, handler)
		if err != nil {
			return err
		}
		err = tx.GetContext(ctx, &era, p.db.sql(`
			SELECT {schema}.server_era() AS server, generation FROM {schema}.handler_generations WHERE handler_id = $1`), handler)
		if err != nil {
			return err
		}
		return tx.SelectContext(ctx, &stored, p.db.sql(`
			SELECT partition, topic_id, leader_epoch, next_offset, rebuild_until,
				coalesce((SELECT `+micros("start_at")+` FROM {schema}.handler_topics WHERE handler_id = $1 AND topic = $2), 0) AS start_micros,
				coalesce(saved_at < least(now() - interval '1 hour', (SELECT min(resolved_at) FROM {schema}.inbox)), false) AS forgotten
			FROM {schema}.positions WHERE handler_id = $1 AND topic = $2`), handler, topic)
	})
	return era, stored, err
}

// Saved returns a handler's positions on a topic, with nothing that a start needs.
func (p *Positions) Saved(ctx context.Context, handler int32, topic string) (stored []StoredPosition, err error) {
	err = p.db.short(ctx, func(ctx context.Context, tx Tx) error {
		return tx.SelectContext(ctx, &stored, p.db.sql(`
			SELECT partition, topic_id, next_offset FROM {schema}.positions WHERE handler_id = $1 AND topic = $2`), handler, topic)
	})
	return stored, err
}

// Reached is a position that a handler has reached in an era.
type Reached struct {
	Handler   int32  `json:"handler_id"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Position
	Era
}

// Save stores positions, of any handlers. It passes over one whose era has ended, which
// may cover lost commits, and one that is behind, as that of a partition's last owner is.
func (p *Positions) Save(ctx context.Context, progress []Reached) error {
	rows, err := json.Marshal(progress)
	if err != nil {
		return err
	}
	// In order, so that two instances cannot deadlock.
	_, err = p.db.exec(ctx, `
		INSERT INTO {schema}.positions AS p (handler_id, topic, partition, topic_id, leader_epoch, next_offset, generation, saved_at)
		SELECT handler_id, topic, partition, topic_id, leader_epoch, next_offset, generation, now() FROM (
			SELECT DISTINCT ON (handler_id, topic, partition) * FROM jsonb_to_recordset($1::jsonb) AS r (handler_id integer, topic text,
				partition integer, topic_id text, leader_epoch integer, next_offset bigint, server bigint, generation bigint)
			WHERE server = (SELECT {schema}.server_era())
			ORDER BY handler_id, topic, partition, generation DESC, next_offset DESC) latest
		ON CONFLICT (handler_id, topic, partition) DO UPDATE
		SET topic_id = excluded.topic_id, leader_epoch = excluded.leader_epoch, next_offset = excluded.next_offset, saved_at = now()
		WHERE p.generation <= excluded.generation AND p.next_offset <= excluded.next_offset
			AND (p.topic_id IN ('', excluded.topic_id) OR excluded.topic_id = '')`, string(rows))
	return err
}

// GapCause is why a handler may have missed records.
type GapCause string

// The causes.
const (
	// GapExpired records were deleted before the handler read them.
	GapExpired GapCause = "expired"
	// GapTruncated is a log that lost its end: the gap's offsets, and any that followed them.
	GapTruncated GapCause = "truncated"
	// GapReplaced is a topic that was deleted and made again, with whatever followed the position.
	GapReplaced GapCause = "replaced"
)

// Gap is the offsets from From to just before To.
type Gap struct {
	Cause GapCause
	// TopicID is that of the log in which the offsets were.
	TopicID  string
	From, To int64
}

// RecordGap stores a gap. Unless records have only expired, the stored position is
// void, and the one in next takes its place.
func (p *Positions) RecordGap(ctx context.Context, gap Gap, next Reached) error {
	return p.db.short(ctx, func(ctx context.Context, tx Tx) error {
		if err := p.db.checkEras(ctx, tx, next.Handler, next.Era); err != nil {
			return err
		}
		_, err := p.db.execIn(ctx, tx, `
			INSERT INTO {schema}.gaps AS g (handler_id, topic, partition, topic_id, cause, from_offset, to_offset)
			VALUES ($1, $2, $3, $4, $5, $6, $7)
			ON CONFLICT (handler_id, topic, partition, topic_id, cause, from_offset) DO UPDATE
			SET to_offset = greatest(g.to_offset, excluded.to_offset), found_at = now(), accepted_at = NULL
			WHERE excluded.to_offset > g.to_offset OR excluded.cause = 'truncated'`,
			next.Handler, next.Topic, next.Partition, gap.TopicID, gap.Cause, gap.From, gap.To)
		if err != nil || gap.Cause == GapExpired {
			return err
		}
		// What comes at these offsets now is new, so no rebuild covers it.
		_, err = p.db.execIn(ctx, tx, `
			INSERT INTO {schema}.positions AS p (handler_id, topic, partition, topic_id, leader_epoch, next_offset, saved_at)
			VALUES ($1, $2, $3, $4, $5, $6, now())
			ON CONFLICT (handler_id, topic, partition) DO UPDATE SET topic_id = $4, leader_epoch = $5, next_offset = $6, saved_at = now(),
				rebuild_until = least(p.rebuild_until, $6), quiet_until = least(p.quiet_until, $6)`,
			next.Handler, next.Topic, next.Partition, next.TopicID, next.Epoch, next.Offset)
		return err
	})
}
