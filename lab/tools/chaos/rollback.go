package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/lab/servers"
)

// restoreBackup puts a dump in the place of the consumers' database, under running consumers.
func (r *rig) restoreBackup(ctx context.Context) error {
	d, dump := r.consuming, filepath.Join(r.logs, "backup.dump")
	r.announce("the consumers' PostgreSQL: restore a backup")
	if err := d.runProgram(ctx, "pg_dump", "--format=custom", "--compress=0", "--file", dump, d.postgres.URL(databaseName)); err != nil {
		return err
	}
	defer os.Remove(dump)
	return r.loseCommits(ctx, func() error {
		if err := d.runProgram(ctx, "dropdb", "--force", "--maintenance-db", d.postgres.URL("postgres"), databaseName); err != nil {
			return err
		}
		return d.runProgram(ctx, "pg_restore", "--create", "--exit-on-error", "--dbname", d.postgres.URL("postgres"), dump)
	})
}

// failOver promotes an asynchronous standby that has fallen behind, under running consumers.
func (r *rig) failOver(ctx context.Context) error {
	d := r.consuming
	r.announce("the consumers' PostgreSQL: promote a standby that lacks the last commits")
	spare, err := d.postgres.StartStandby(ctx, "standby")
	if err != nil {
		return err
	}
	defer func() { spare.Stop() }()
	spare.Crash() // a frozen one would get the log from its socket later
	return r.loseCommits(ctx, func() error {
		d.postgres.Crash()
		spare = d.moveTo(spare)
		if err := d.postgres.Start(ctx); err != nil {
			return err
		}
		return d.postgres.Promote(ctx)
	})
}

// loseCommits lets the consumers go on until Kafka's offsets have moved, and then
// calls goBack, which gives their database an earlier state.
func (r *rig) loseCommits(ctx context.Context, goBack func() error) error {
	d := r.consuming
	if err := errors.Join(r.awaitNewEvents(ctx), r.awaitOffsets(ctx)); err != nil {
		return err
	}
	d.eachLink((*servers.Proxy).Refuse)
	defer d.eachLink((*servers.Proxy).Heal)
	// A commit that is under way must not follow the read.
	err := r.awaitCount(ctx, d.db, "the consumers' sessions to end", `SELECT count(*) FROM pg_stat_activity
		WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()`)
	if err != nil {
		return err
	}
	before, err := r.readSentIDs(ctx)
	if err != nil {
		return err
	}
	if err := goBack(); err != nil {
		return err
	}
	after, err := r.readSentIDs(ctx)
	if err != nil {
		return err
	}
	if len(after) >= len(before) {
		return errors.New("no commit was lost, so the fault shows nothing")
	}
	for id := range before {
		if !after[id] {
			r.undone[id] = true
		}
	}
	r.applied = newProgress()
	r.say("the commits of the ordinary handler's last %d events are lost", len(before)-len(after))
	return nil
}

// awaitOffsets waits until Kafka's offsets have passed all that topicShared has now.
func (r *rig) awaitOffsets(ctx context.Context) error {
	r.writers.restFrom(time.Now().Add(r.restAfter))
	defer r.writers.restFrom(time.Time{})
	ends := r.endsOnce(topicShared)
	return r.await(ctx, "the consumers to commit their offsets", func(ctx context.Context) (left int, err error) {
		wanted, err := ends(ctx)
		committed := r.cluster.FetchManyOffsets(ctx, groupNames()...)
		for _, group := range committed {
			for _, end := range wanted[topicShared] {
				at, _ := group.Fetched.Lookup(topicShared, end.Partition)
				left += int(max(end.Offset-max(at.At, 0), 0))
			}
		}
		return left, errors.Join(err, committed.Error())
	})
}

// readSentIDs returns the ids of the events that have entered the consumers' outbox.
func (r *rig) readSentIDs(ctx context.Context) (map[string]bool, error) {
	var ids []string
	if err := r.consuming.db.SelectContext(ctx, &ids, `SELECT id FROM tailrace.events WHERE status <> 'SCHEDULED'`); err != nil {
		return nil, fmt.Errorf("read the ids of the handler's events: %w", err)
	}
	set := make(map[string]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set, nil
}

// withoutUndone leaves out the events of the commits that were lost on purpose. Kafka
// keeps those that were sent, and the handler publishes each again under a new id.
func withoutUndone(records []record, undone map[string]bool) []record {
	return slices.DeleteFunc(records, func(rec record) bool { return rec.topic == topicEchoes && undone[rec.id] })
}
