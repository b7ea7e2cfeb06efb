package main

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"
)

func groupNames() (names []string) {
	for handler := range reads {
		names = append(names, serviceName+"."+handler)
	}
	return names
}

// deleteGroups takes away Kafka's offsets, and the inbox's rows up to now. So only
// the stored positions keep the handlers from applying everything again.
func (r *rig) deleteGroups(ctx context.Context) error {
	r.announce("consumers: expire their inbox rows, and delete their groups")
	expiry := time.Now()
	if err := r.awaitNoRepeatsOf(ctx, expiry); err != nil {
		return err
	}
	// A process that has only just started would die of the signal.
	if err := r.awaitConsumers(ctx); err != nil {
		return err
	}
	// Kafka deletes only an empty group.
	var stops errgroup.Group
	for _, n := range r.consumers {
		stops.Go(func() error { return n.stop(ctx) })
	}
	if err := stops.Wait(); err != nil {
		return err
	}
	if _, err := r.consuming.db.ExecContext(ctx, `DELETE FROM tailrace.inbox WHERE resolved_at < $1 AND due_at IS NULL`, expiry); err != nil {
		return err
	}
	stopped := r.consumers
	r.consumers = nil // await fails if a node has ended
	err := r.await(ctx, "the groups to be deleted", func(ctx context.Context) (int, error) {
		_, errDelete := r.cluster.DeleteGroups(ctx, groupNames()...)
		groups, err := r.cluster.ListGroups(ctx)
		return len(groups), errors.Join(errDelete, err)
	})
	r.consumers = stopped
	for _, n := range r.consumers {
		err = errors.Join(err, n.start())
	}
	if err != nil {
		return err
	}
	return r.awaitNewEvents(ctx)
}

// awaitNoRepeatsOf waits until every record of an event from before t, and any repeat
// of it, lies before the stored positions. An inbox's retention must outlast that.
func (r *rig) awaitNoRepeatsOf(ctx context.Context, t time.Time) error {
	r.writers.restFrom(time.Now().Add(r.restAfter))
	defer r.writers.restFrom(time.Time{})
	err := r.awaitCount(ctx, r.db, "the older events to leave the outbox", `SELECT count(*) FROM tailrace.outbox_events WHERE created_at < $1`, t)
	if err != nil {
		return err
	}
	endsNow := r.endsOnce(topicBulk, topicShared)
	return r.await(ctx, "the handlers to save their positions", func(ctx context.Context) (left int, err error) {
		ends, err := endsNow(ctx)
		for handler, topics := range reads {
			for _, topic := range topics {
				for _, end := range ends[topic] {
					var next int64
					err = errors.Join(err, r.consuming.db.GetContext(ctx, &next, `
						SELECT coalesce(max(next_offset), 0) FROM tailrace.positions JOIN tailrace.handler_names USING (handler_id)
						WHERE name = $1 AND topic = $2 AND partition = $3`, handler, topic, end.Partition))
					left += int(max(end.Offset-next, 0))
				}
			}
		}
		return left, err
	})
}

// endsOnce returns the topics' end offsets as of the first call that succeeds.
func (r *rig) endsOnce(topics ...string) func(context.Context) (kadm.ListedOffsets, error) {
	var ends kadm.ListedOffsets
	return func(ctx context.Context) (kadm.ListedOffsets, error) {
		if ends == nil {
			listed, err := r.cluster.ListEndOffsets(ctx, topics...)
			if err := errors.Join(err, listed.Error()); err != nil {
				return nil, err
			}
			ends = listed
		}
		return ends, nil
	}
}
