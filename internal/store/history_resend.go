package store

import (
	"context"
	"errors"
	"time"

	"github.com/lib/pq"

	"github.com/tailrace-go/tailrace/internal/header"
)

// ErrOutboxBusy means that an open transaction has written to the outbox.
var ErrOutboxBusy = errors.New("a transaction that has published stays open")

// marked is true for a copy from a resend that named no ids.
const marked = `(headers ->> '` + header.Resent + `' IS NOT DISTINCT FROM id)`

// Resend copies rows of history into the outbox, in the order given, and returns
// their ids. A copy keeps all but its number, and has the header Resent if mark is set.
func (h *History) Resend(ctx context.Context, tx Tx, ids []string, seqs []int64, mark bool) (copied []string, err error) {
	const columns = `created_at, id, topic, aggregate_type, aggregate_id, event_type, source, content_type,
		correlation_id, causation_id, traceparent, payload`
	err = tx.SelectContext(ctx, &copied, h.db.sql(`
		INSERT INTO {schema}.outbox_events (`+columns+`, headers)
		SELECT h.* FROM unnest($1::text[], $2::bigint[]) WITH ORDINALITY AS a (a_id, a_seq, n), LATERAL (
			SELECT `+columns+`,
				CASE WHEN $3 THEN coalesce(headers, '{}') || jsonb_build_object($4::text, id) ELSE nullif(headers - $4::text, '{}') END
			FROM {schema}.outbox_history WHERE id = a_id AND seq = a_seq AND NOT erased LIMIT 1) h
		ORDER BY n RETURNING id`), pq.StringArray(ids), pq.Int64Array(seqs), mark, header.Resent)
	return copied, err
}

// TopicKey is a key of a topic.
type TopicKey struct {
	Topic string `db:"topic" json:"topic"`
	Key   string `db:"key" json:"key"`
}

func keyColumns(keys []TopicKey) (topics, names pq.StringArray) {
	for _, k := range keys {
		topics, names = append(topics, k.Topic), append(names, k.Key)
	}
	return topics, names
}

// LatestOf gives the id of the latest event of each key, unless the key has an unsent one.
//
// That is the one that was first sent last, since a late commit can be sent after an
// event that was created later. A row that may be a copy, whose original has expired,
// counts by its creation.
func LatestOf(keys []TopicKey) Query {
	topics, names := keyColumns(keys)
	return query(`
		SELECT k.topic, k.key, (
			SELECT id FROM (
				SELECT DISTINCT ON (id) id, seq, broker_offset,
					CASE WHEN `+marked+` THEN created_at ELSE least(finished_at, created_at + interval '1 hour') END AS sent
				FROM {schema}.outbox_history WHERE aggregate_id = k.key AND topic = k.topic AND NOT discarded ORDER BY id, seq) firsts
			ORDER BY sent DESC, broker_offset DESC NULLS LAST, seq DESC LIMIT 1) AS id
		FROM (SELECT topic COLLATE "C", key COLLATE "C" FROM unnest($1::text[], $2::text[]) AS given (topic, key)
			EXCEPT SELECT topic, aggregate_id FROM {schema}.outbox_events WHERE NOT `+marked+`) k`, topics, names)
}

// KeyWatch finds the keys that have had an event since a report was made.
type KeyWatch struct {
	db      *DB
	since   time.Time
	seq     int64 // the outbox has been read up to here
	Changed map[TopicKey]bool
}

// WatchKeys starts from the time of a report's transaction. It records only the keys in wanted.
func (h *History) WatchKeys(since time.Time, wanted []TopicKey) *KeyWatch {
	w := &KeyWatch{db: h.db, since: since, Changed: make(map[TopicKey]bool, len(wanted))}
	for _, key := range wanted {
		w.Changed[key] = false
	}
	return w
}

// Lock keeps all others from writing to the outbox until tx ends, and brings Changed
// up to date for keys. So every event is either found, or sent after those of tx.
// Publishers queue behind a request for the lock, so it soon gives up, with ErrOutboxBusy.
func (w *KeyWatch) Lock(ctx context.Context, tx Tx, keys []TopicKey) error {
	_, err := tx.ExecContext(ctx, w.db.sql(`SET LOCAL lock_timeout = '100ms'; LOCK TABLE {schema}.outbox_events IN SHARE ROW EXCLUSIVE MODE`))
	if SQLState(err) == lockNotAvailable {
		return ErrOutboxBusy
	}
	if err != nil {
		return err
	}
	var found []struct {
		TopicKey
		Seq int64 `db:"seq"`
	}
	topics, names := keyColumns(keys)
	err = tx.SelectContext(ctx, &found, w.db.sql(`
		SELECT topic, CASE WHEN `+marked+` THEN '' ELSE coalesce(aggregate_id, '') END AS key, max(seq) AS seq
		FROM {schema}.outbox_events WHERE seq > $1 GROUP BY 1, 2
		UNION ALL
		SELECT k.topic, k.key, 0 FROM unnest($2::text[], $3::text[]) AS k (topic, key)
		WHERE (SELECT true FROM {schema}.outbox_history WHERE aggregate_id = k.key AND topic = k.topic
			AND finished_at >= $4::text::timestamptz AND NOT discarded AND NOT `+marked+` LIMIT 1)`), w.seq, topics, names, instant(w.since))
	if err != nil {
		return err
	}
	for _, f := range found {
		w.seq = max(w.seq, f.Seq)
		if _, wanted := w.Changed[f.TopicKey]; wanted {
			w.Changed[f.TopicKey] = true
		}
	}
	return nil
}
