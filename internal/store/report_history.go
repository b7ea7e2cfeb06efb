package store

import (
	"time"

	"github.com/lib/pq"
)

// Finished chooses among the rows of history. A zero field matches all.
type Finished struct {
	IDs          []string
	Topic, Key   string
	Since, Until time.Time
	// Discarded admits the events that were never published.
	Discarded bool
}

const finishedRows = ` FROM {schema}.outbox_history
	WHERE (coalesce(cardinality($1::text[]), 0) = 0 OR id = ANY ($1::text[]))
		AND ($2::text = '' OR topic = $2::text) AND ($3::text = '' OR aggregate_id = $3::text)
		AND finished_at >= coalesce($4::text, '-infinity')::timestamptz AND finished_at < coalesce($5::text, 'infinity')::timestamptz
		AND ($6 OR NOT discarded) `

func (f Finished) query(columns, rest string, more ...any) Query {
	q := query(`SELECT `+columns+finishedRows+rest,
		append([]any{pq.StringArray(f.IDs), f.Topic, f.Key, instant(f.Since), instant(f.Until), f.Discarded}, more...)...)
	if len(f.IDs) == 0 && f.Key == "" {
		return q.by(byScan)
	}
	return q
}

// Count is one row: the count of rows, in which an event that was resent has several.
func (f Finished) Count() Query { return f.query(`count(*) AS count`, ``) }

// InOrder lists the rows by creation. That is their keys' order even where an
// event is left only as a resent copy, whose number is a later one.
func (f Finished) InOrder() Query {
	return f.query(`id, seq, topic, aggregate_id AS key, erased, created_at AS created`, `ORDER BY created_at, seq`)
}

// Places lists where the latest copy of each event went, for the ids after one.
func (f Finished) Places(after string, limit int) Query {
	return f.query(`DISTINCT ON (id) id, topic, broker_partition AS partition, broker_offset AS offset`,
		`AND id > $7 ORDER BY id, seq DESC LIMIT $8`, after, limit).by(byIndex) // a scan for each page would be quadratic
}

// RecentTopics lists the topics of the events in history with the highest ids,
// which as a rule are the latest.
func RecentTopics() Query {
	return query(`SELECT DISTINCT topic FROM (SELECT topic, discarded FROM {schema}.outbox_history ORDER BY id DESC LIMIT 20000) recent
		WHERE NOT discarded`)
}
