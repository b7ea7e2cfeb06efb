package store

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
)

// Range is the sequence numbers from Lo to Hi, both included.
type Range struct{ Lo, Hi int64 }

// Unbounded is the Hi of a range with no end.
const Unbounded = math.MaxInt64

// bounds gives ranges as two parameters, with none reaching past upTo.
func bounds(ranges []Range, upTo int64) (los, his pq.Int64Array) {
	los, his = make(pq.Int64Array, len(ranges)), make(pq.Int64Array, len(ranges))
	for i, span := range ranges {
		los[i], his[i] = span.Lo, min(span.Hi, upTo)
	}
	return los, his
}

// Snapshot says which transactions a view cannot see: those in Running, and
// all from Xmax on.
type Snapshot struct {
	Xmin, Xmax uint64
	Running    []uint64 // ascending
}

func parseSnapshot(s string) (Snapshot, error) {
	var ids []uint64
	for field := range strings.FieldsFuncSeq(s, func(r rune) bool { return r == ':' || r == ',' }) {
		id, err := strconv.ParseUint(field, 10, 64)
		if err != nil {
			return Snapshot{}, err
		}
		ids = append(ids, id)
	}
	if len(ids) < 2 {
		return Snapshot{}, fmt.Errorf("malformed snapshot %q", s)
	}
	return Snapshot{Xmin: ids[0], Xmax: ids[1], Running: ids[2:]}, nil
}

// View is the outbox as one snapshot sees it.
type View struct {
	Snapshot Snapshot
	// LastSeq is the highest number handed out, committed or not.
	LastSeq int64
	// Epoch changes when rows may have appeared where a reader has already
	// looked: the server restarted or was replaced, or held events were released.
	Epoch string

	db     *DB
	tx     Tx
	failed int
}

// Peek returns the LastSeq and Epoch that a view would have. If upcoming is not nil, the
// same round trip fills it as [Scheduled.Next] would for the whole table.
func (o *Outbox) Peek(ctx context.Context, horizon time.Duration, upcoming *Upcoming) (lastSeq int64, epoch string, err error) {
	err = o.db.once(ctx, func(ctx context.Context, q sqlx.ExtContext) error {
		if upcoming == nil {
			return q.QueryRowxContext(ctx, o.db.sql(`SELECT last_seq, epoch FROM {schema}.outbox_view()`)).Scan(&lastSeq, &epoch)
		}
		return q.QueryRowxContext(ctx, o.db.sql(`SELECT last_seq, epoch, n.* FROM {schema}.outbox_view(), {schema}.next_scheduled(0, 0, '{}', `+
			strconv.FormatInt(horizon.Microseconds(), 10)+`) n`)).Scan(&lastSeq, &epoch, &upcoming.Now, &upcoming.Due, &upcoming.InUse)
	})
	return lastSeq, epoch, err
}

// View runs fn on one snapshot of the outbox. The caller bounds the time: a
// read may have to cross any number of dead rows, so no timeout of the server's applies.
func (o *Outbox) View(ctx context.Context, fn func(context.Context, *View) error) error {
	err := o.db.InTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead}, func(tx Tx) error {
		v, snapshot := &View{db: o.db, tx: tx}, ""
		err := tx.QueryRowContext(ctx, o.db.sql(`SELECT snapshot, last_seq, epoch, failed, `+noTimeouts+` FROM {schema}.outbox_view()`)).
			Scan(&snapshot, &v.LastSeq, &v.Epoch, &v.failed, new(string))
		if err != nil {
			return err
		}
		if v.Snapshot, err = parseSnapshot(snapshot); err != nil {
			return err
		}
		return fn(ctx, v)
	})
	// A commit whose wait for a standby is cancelled reports success.
	return cmp.Or(err, ctx.Err())
}

// noTimeouts is an expression that lifts the server's limits on the time of this
// transaction's statements, and of the whole of it from PostgreSQL 17 on.
const noTimeouts = `concat(set_config('statement_timeout', '0', true),
	CASE WHEN current_setting('transaction_timeout', true) <> '0' THEN set_config('transaction_timeout', '0', true) END)`

// FlushOnCommit makes the view's commit wait until all that it sees is durable. Only a
// transaction that has written waits, and the lock on an event that it has read is
// a write which leaves no dead row.
func (v *View) FlushOnCommit(ctx context.Context, seq int64) error {
	_, err := v.db.execIn(ctx, v.tx, `SELECT `+commitDurably+` FROM {schema}.outbox_events WHERE seq = $1 FOR KEY SHARE`, seq)
	return err
}

// Read is what to take from a view: the lowest events in Ranges, leaving out
// failed events and the rest of their keys.
type Read struct {
	Ranges []Range // ascending and apart
	// Only, if set, lists the topics to read. Otherwise Except lists those to leave out.
	Only, Except []string
	// MaxRows and MaxBytes bound the result, which may pass MaxBytes by one event.
	MaxRows, MaxBytes int
}

// passOver bounds the rows that one read looks at and leaves out, so that a
// long run of held events cannot outlast the timeout.
const passOver = 100_000

// notHeld is the condition that leaves out failed events and their keys. A few
// keys are hashed once, which makes a long run of held events several times
// cheaper to cross. Many are looked up, or each read would have to hash them all.
func (v *View) notHeld() string {
	const standing = `(SELECT true FROM {schema}.outbox_events WHERE seq = f.seq)`
	switch {
	case v.failed == 0:
		return ""
	case v.failed < 100: // outbox_view counts no further
		return ` AND CASE WHEN e.aggregate_id IS NULL THEN e.seq NOT IN (SELECT seq FROM {schema}.outbox_failures ORDER BY seq LIMIT 100)
			ELSE (e.topic, e.aggregate_id) NOT IN (SELECT topic, aggregate_id FROM {schema}.outbox_failures f
				WHERE aggregate_id IS NOT NULL AND ` + standing + ` ORDER BY seq LIMIT 100) END`
	}
	return ` AND CASE WHEN e.aggregate_id IS NULL THEN (SELECT true FROM {schema}.outbox_failures f WHERE f.seq = e.seq)
		ELSE (SELECT true FROM {schema}.outbox_failures f
			WHERE f.topic = e.topic AND f.aggregate_id = e.aggregate_id AND ` + standing + ` LIMIT 1) END IS NULL`
}

// Events returns events in order, and the number up to which the ranges have
// been read in full: Unbounded if nothing is left.
func (v *View) Events(ctx context.Context, r Read) (events []*Event, upTo int64, err error) {
	upTo = Unbounded
	args := []any{nil, nil, r.MaxRows}
	filter := ""
	switch {
	case len(r.Only) > 0:
		filter, args = ` AND e.topic = ANY ($4::text[])`, append(args, pq.StringArray(r.Only))
	case len(r.Except) > 0:
		filter, args = ` AND e.topic <> ALL ($4::text[])`, append(args, pq.StringArray(r.Except))
	}
	filter += v.notHeld()
	if last := r.Ranges[len(r.Ranges)-1]; filter != "" && last.Hi == Unbounded {
		if upTo, err = v.window(ctx, last.Lo); err != nil {
			return nil, 0, err
		}
	}
	args[0], args[1] = bounds(r.Ranges, upTo)

	// The lateral join reads range after range, so the rows come in order with no
	// sort, and the outer limit stops it. scanEvents checks that order.
	rows, err := v.tx.QueryContext(ctx, v.db.sql(`
		SELECT e.* FROM unnest($1::bigint[], $2::bigint[]) AS r (lo, hi), LATERAL (
			SELECT seq, `+micros("created_at")+`, id, topic, aggregate_type, aggregate_id, event_type,
				source, content_type, correlation_id, causation_id, traceparent, headers, payload
			FROM {schema}.outbox_events e WHERE seq BETWEEN r.lo AND r.hi`+filter+` ORDER BY seq LIMIT $3) e
		LIMIT $3`), args...)
	if err != nil {
		return nil, 0, err
	}
	defer rows.Close()
	events, full, err := scanEvents(rows, r)
	if full {
		upTo = events[len(events)-1].Seq
	}
	return events, upTo, err
}

// window returns where a filtered read from lo should stop.
func (v *View) window(ctx context.Context, lo int64) (int64, error) {
	if v.LastSeq-lo <= passOver {
		return Unbounded, nil
	}
	var first sql.NullInt64
	err := v.tx.GetContext(ctx, &first, v.db.sql(`SELECT min(seq) FROM {schema}.outbox_events WHERE seq >= $1`), lo)
	if err != nil || !first.Valid {
		return Unbounded, err
	}
	return first.Int64 + passOver, nil
}

func scanEvents(rows *sql.Rows, r Read) (events []*Event, full bool, err error) {
	var e Event
	var slab []Event
	var createdAt int64
	columns := []any{&e.Seq, &createdAt, &e.ID, &e.Topic, (*nullable)(&e.AggregateType), (*nullable)(&e.AggregateID),
		(*nullable)(&e.Type), &e.Source, (*nullable)(&e.ContentType), (*nullable)(&e.CorrelationID),
		(*nullable)(&e.CausationID), (*nullable)(&e.Traceparent), &e.Headers, &e.Payload}
	for size := 0; !full && rows.Next(); {
		previous := e.Seq
		if err := rows.Scan(columns...); err != nil {
			return nil, false, err
		}
		if e.Seq <= previous {
			return nil, false, errors.New("the server returned the outbox out of order")
		}
		e.CreatedAt = time.UnixMicro(createdAt)
		if len(slab) == cap(slab) {
			slab = make([]Event, 0, min(len(events)+1, 128))
		}
		slab = append(slab, e)
		events = append(events, &slab[len(slab)-1])
		size += e.Size()
		full = len(events) == r.MaxRows || size >= r.MaxBytes
	}
	if err := rows.Err(); err != nil {
		return nil, false, err
	}
	return events, full, nil
}

// nullable scans a text column, with null as "".
type nullable string

func (n *nullable) Scan(src any) error {
	s, ok := src.(string)
	if !ok && src != nil {
		return fmt.Errorf("a text column came as %T", src)
	}
	*n = nullable(s)
	return nil
}

// AnySendableBelow reports whether an event below seq, outside the given topics,
// is waiting to be sent. It reads the table from its start.
func (o *Outbox) AnySendableBelow(ctx context.Context, seq int64, except []string) (found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	err = o.View(ctx, func(ctx context.Context, v *View) error {
		return v.tx.GetContext(ctx, &found, o.db.sql(`SELECT EXISTS (SELECT FROM {schema}.outbox_events e
			WHERE seq < $1 AND e.topic <> ALL (coalesce($2::text[], '{}'))`+v.notHeld()+`)`), seq, pq.StringArray(except))
	})
	return found, err
}

// AnySendableOf reports whether an event of the topic, numbered upTo or lower, is
// waiting to be sent. It reads the table from its start.
func (o *Outbox) AnySendableOf(ctx context.Context, topic string, upTo int64) (found bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, 4*Timeout)
	defer cancel()
	err = o.View(ctx, func(ctx context.Context, v *View) error {
		return v.tx.GetContext(ctx, &found, o.db.sql(`SELECT EXISTS (SELECT FROM {schema}.outbox_events e
			WHERE seq <= $1 AND e.topic = $2`+v.notHeld()+`)`), upTo, topic)
	})
	return found, err
}
