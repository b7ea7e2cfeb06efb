package store

import (
	"context"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
)

// DuePosition is a place in the order of scheduled events. The zero value is before all.
type DuePosition struct {
	Due int64 // in microseconds since 1970
	Seq int64
}

// Before reports whether p comes before q.
func (p DuePosition) Before(q DuePosition) bool {
	return p.Due < q.Due || p.Due == q.Due && p.Seq < q.Seq
}

// Upcoming is the result of a look for the next due time.
type Upcoming struct {
	// Now is the database's clock, in microseconds since 1970. Nothing is due before Due.
	Now, Due int64
	// InUse is false if no event was ever scheduled.
	InUse bool
}

// Wait is how long it is until Due.
func (u Upcoming) Wait() time.Duration { return time.Duration(u.Due-u.Now) * time.Microsecond }

// Next looks for the first due time past a position and outside some topics, up to horizon from now.
func (s *Scheduled) Next(ctx context.Context, after DuePosition, except []string, horizon time.Duration) (u Upcoming, err error) {
	err = s.db.once(ctx, func(ctx context.Context, q sqlx.ExtContext) error {
		return q.QueryRowxContext(ctx, s.db.sql(`SELECT * FROM {schema}.next_scheduled($1, $2, $3::text[], $4)`),
			after.Due, after.Seq, append(pq.StringArray{}, except...), horizon.Microseconds()).Scan(&u.Now, &u.Due, &u.InUse)
	})
	return u, err
}

// Release is which due events to move to the outbox: the first ones past a position.
type Release struct {
	After DuePosition
	// Topics are those to take if Only is set, and otherwise those to leave.
	Topics []string
	Only   bool
	// Held are keys to pass over, from [Released].
	Held []string
	// MaxRows and MaxBytes bound the batch, which may pass MaxBytes by one event.
	MaxRows, MaxBytes int
}

// Released is what a release did.
type Released struct {
	// Last is how far it looked. If Full is set, more may be due past that.
	Last DuePosition
	Full bool
	// Held are the keys whose due events stay behind an earlier one.
	Held   []string
	Topics map[string]ReleasedTopic
}

// ReleasedTopic counts a topic's released events, and gives the last one's number in the outbox.
type ReleasedTopic struct{ Events, LastSeq int64 }

// Release moves due events to the outbox, if fence holds the lease.
func (s *Scheduled) Release(ctx context.Context, fence int64, r Release) (Released, error) {
	done := Released{Topics: map[string]ReleasedTopic{}}
	var topics pq.StringArray
	var counts, newest pq.Int64Array
	err := s.lease.fenced(ctx, fence, func(ctx context.Context, tx Tx) error {
		return tx.QueryRowContext(asOwn(ctx), s.db.sql(`SELECT * FROM {schema}.release_scheduled($1, $2, $3::text[], $4, $5::text[], $6, $7)`),
			r.After.Due, r.After.Seq, append(pq.StringArray{}, r.Topics...), r.Only, append(pq.StringArray{}, r.Held...), r.MaxRows, r.MaxBytes).
			Scan(&done.Last.Due, &done.Last.Seq, &done.Full, (*pq.StringArray)(&done.Held), &topics, &counts, &newest)
	})
	for i, topic := range topics {
		done.Topics[topic] = ReleasedTopic{counts[i], newest[i]}
	}
	return done, err
}
