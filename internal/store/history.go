package store

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/lib/pq"
)

// History is the events that have left the outbox, in a partition for each day.
type History struct{ db *DB }

// Ack is the broker's word that it has an event. A broker with no partitions or
// offsets gives -1 for them.
type Ack struct {
	Seq       int64
	CreatedAt time.Time
	Partition int32
	Offset    int64
}

// eventColumns are the columns that an event takes along into history.
const (
	eventColumns       = eventColumnsNoBody + `, payload`
	eventColumnsNoBody = `seq, created_at, id, topic, aggregate_type, aggregate_id, event_type, source, content_type,
		correlation_id, causation_id, traceparent, headers`
)

// historyValues selects eventColumns and then erased, for a row of history. The
// parameter named by keep says whether the payload goes along, unless the database
// is set to omit it. A tombstone has none to lose, so it never counts as erased.
func historyValues(keep string) string {
	keep = `(` + keep + ` AND NOT ` + payloadsOmitted + `)`
	return eventColumnsNoBody + `, CASE WHEN ` + keep + ` THEN payload END, NOT ` + keep + ` AND payload IS NOT NULL`
}

// Move is one transaction's worth of acks.
type Move struct {
	Acks         []Ack
	KeepPayloads bool
	// Progress covers no more than these acks and those of earlier moves.
	Progress []Progress
	// Begun, if set, is called once the transaction has a connection and the lease.
	Begun func()
	// BeforeCommit, if set, is called once the rows are moved. An error rolls back.
	BeforeCommit func() error
}

// MoveToHistory takes acknowledged events out of the outbox. A row must match by
// its time of creation as well as by its number: after a failover that lost
// commits, the number may belong to another event.
//
// This is most of the forwarder's cost. Each run of consecutive numbers is one
// index scan, whose rows find their acks by subscript, which takes a quarter less
// time than a join that looks up each row. It sorts acks.
func (o *Outbox) MoveToHistory(ctx context.Context, fence int64, m Move) error {
	acks := m.Acks
	slices.SortFunc(acks, func(a, b Ack) int { return cmp.Compare(a.Seq, b.Seq) })
	los, his, firsts := pq.Int64Array{}, pq.Int64Array{}, pq.Int64Array{}
	created, partitions, offsets := make(pq.Int64Array, len(acks)), make(pq.Int32Array, len(acks)), make(pq.Int64Array, len(acks))
	for i, a := range acks {
		if i == 0 || a.Seq != acks[i-1].Seq+1 {
			los, his, firsts = append(los, a.Seq), append(his, 0), append(firsts, int64(i+1))
		}
		his[len(his)-1], created[i], partitions[i], offsets[i] = a.Seq, a.CreatedAt.UnixMicro(), a.Partition, a.Offset
	}
	return o.lease.fenced(ctx, fence, func(ctx context.Context, tx Tx) error {
		if m.Begun != nil {
			m.Begun()
		}
		err := o.move(ctx, tx, `
			WITH moved AS (
				DELETE FROM {schema}.outbox_events USING unnest($1::bigint[], $2::bigint[], $3::bigint[]) AS run (lo, hi, first)
				WHERE seq BETWEEN run.lo AND run.hi AND `+micros("created_at")+` = ($4::bigint[])[seq - run.lo + run.first]
				RETURNING `+eventColumns+`, seq - run.lo + run.first AS n)
			INSERT INTO {schema}.outbox_history (`+eventColumns+`, erased, finished_at, discarded, broker_partition, broker_offset)
			SELECT `+historyValues("$7")+`,
				now(), false, nullif(($5::integer[])[n], -1), nullif(($6::bigint[])[n], -1) FROM moved`,
			los, his, firsts, created, partitions, offsets, m.KeepPayloads)
		if err == nil && m.BeforeCommit != nil {
			err = m.BeforeCommit()
		}
		if err != nil {
			return err
		}
		return o.topics.saveProgress(ctx, tx, m.Progress) // last, or its locks could stop the move before this one
	})
}

// move runs a statement that takes runs of numbers to history. With the outbox
// held in memory, the server would compare every row of it with every run.
func (o *Outbox) move(ctx context.Context, tx Tx, statement string, args ...any) error {
	if _, err := tx.ExecContext(ctx, `SET LOCAL enable_material = off; SET LOCAL work_mem = '16MB'`); err != nil {
		return err
	}
	_, err := o.db.execIn(ctx, tx, statement, args...)
	return err
}

// Extend makes the partitions for the coming week, and counts the new ones.
func (h *History) Extend(ctx context.Context) (int, error) {
	return get[int](ctx, h.db, `SELECT {schema}.extend_history()`)
}
