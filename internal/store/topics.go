package store

import (
	"context"
	"encoding/json"

	"github.com/lib/pq"

	"github.com/tailrace-go/tailrace/internal/text"
)

// Topics is the table of the Kafka topics that have been sent to.
type Topics struct {
	db    *DB
	lease *Lease
}

// Placement is how many partitions a topic's keys are spread over.
type Placement struct {
	Topic      string `db:"topic" json:"topic"`
	TopicID    string `db:"topic_id" json:"topic_id"`
	Partitions int    `db:"partitions" json:"partitions"`
	// Boundary is where the partitions ended when their number last rose, or "".
	Boundary string `db:"boundary" json:"boundary"`
	// Compacted is whether the topic was then.
	Compacted bool `db:"compacted" json:"compacted"`
}

// Topic is a row of topics.
type Topic struct {
	Placement
	MovedOffsets pq.Int64Array `db:"moved_offsets"`
	// GrownTo is 0 unless the topic has partitions that are not in use yet.
	GrownTo int `db:"grown_to"`
}

// Progress says that every event which a topic holds below these offsets, one for
// each partition, has been acknowledged to the forwarder.
type Progress struct {
	Topic   string  `json:"topic"`
	TopicID string  `json:"topic_id"`
	Offsets []int64 `json:"offsets"`
}

// All returns every row.
func (t *Topics) All(ctx context.Context) (all []Topic, err error) {
	err = t.db.short(ctx, func(ctx context.Context, tx Tx) error {
		return tx.SelectContext(ctx, &all, t.db.sql(`
			SELECT topic, topic_id, partitions, boundary, compacted, moved_offsets, coalesce(grown_to, 0) AS grown_to FROM {schema}.topics ORDER BY topic`))
	})
	return all, err
}

// Place stores placements, and ends any wait for more partitions. A topic must
// not be named twice.
func (t *Topics) Place(ctx context.Context, fence int64, placements ...Placement) error {
	rows, err := json.Marshal(placements)
	if err != nil {
		return err
	}
	return t.lease.fencedDurably(ctx, fence, func(ctx context.Context, tx Tx) error {
		_, err := t.db.execIn(ctx, tx, `
			INSERT INTO {schema}.topics AS old (topic, topic_id, partitions, boundary, compacted)
			SELECT * FROM json_to_recordset($1::text::json) AS given (topic text, topic_id text, partitions integer, boundary text, compacted boolean)
			ORDER BY topic COLLATE "C"
			ON CONFLICT (topic) DO UPDATE SET topic_id = excluded.topic_id, partitions = excluded.partitions,
				boundary = excluded.boundary, compacted = excluded.compacted,
				moved_offsets = CASE WHEN old.topic_id = excluded.topic_id AND old.partitions <= excluded.partitions THEN old.moved_offsets ELSE '{}' END,
				grown_to = NULL, grown_at = NULL, waiting_for = NULL, forced = false`, string(rows))
		return err
	})
}

// saveProgress must commit with or after the move of the events that it covers.
func (t *Topics) saveProgress(ctx context.Context, tx Tx, progress []Progress) error {
	if len(progress) == 0 {
		return nil
	}
	rows, err := json.Marshal(progress)
	if err != nil {
		return err
	}
	_, err = t.db.execIn(ctx, tx, `
		UPDATE {schema}.topics t SET moved_offsets = given.offsets
		FROM json_to_recordset($1::text::json) AS given (topic text, topic_id text, offsets bigint[])
		WHERE t.topic = given.topic AND t.topic_id = given.topic_id`, string(rows))
	return err
}

// Wait records that a topic has grown, and what the use of its new partitions waits for.
func (t *Topics) Wait(ctx context.Context, fence int64, topic string, grownTo int, waitingFor string) error {
	return t.lease.fenced(ctx, fence, func(ctx context.Context, tx Tx) error {
		_, err := t.db.execIn(ctx, tx, `
			UPDATE {schema}.topics SET grown_to = $2, grown_at = coalesce(grown_at, now()), waiting_for = $3 WHERE topic = $1`,
			topic, grownTo, text.Clip(waitingFor, maxErrorBytes))
		return err
	})
}

// Force tells the forwarder to stop waiting. It counts the topics that it changed.
func (t *Topics) Force(ctx context.Context, tx Tx, topic string) (int64, error) {
	return t.db.execIn(ctx, tx, `UPDATE {schema}.topics SET forced = true WHERE topic = $1 AND grown_to IS NOT NULL AND NOT forced`, topic)
}

// Forced reports whether an operator has ended the topic's wait.
func (t *Topics) Forced(ctx context.Context, topic string) (bool, error) {
	return get[bool](ctx, t.db, `SELECT EXISTS (SELECT FROM {schema}.topics WHERE topic = $1 AND forced)`, topic)
}

// GrownTopics lists the topics that have partitions which are not in use yet.
func GrownTopics() Query {
	return query(`
		SELECT topic, partitions AS partitions_in_use, grown_to AS partitions, grown_at AS since, waiting_for, forced
		FROM {schema}.topics WHERE grown_to IS NOT NULL ORDER BY topic`)
}
