package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/lab/servers"
)

// changes are the faults that take an operator several steps. They come one at a time,
// between the rounds, while the writers go on.
var changes = map[string]func(*rig, context.Context) error{
	"delete-groups": (*rig).deleteGroups,
	"deploy":        (*rig).deployRoute,
	"failover":      (*rig).failOver,
	"restore":       (*rig).restoreBackup,
	"switchover":    (*rig).switchOver,
}

const changesPerRound = 2

func changeNames() []string { return slices.Sorted(maps.Keys(changes)) }

// change makes the next change, and waits until events flow again.
func (s *schedule) change(ctx context.Context, r *rig) error {
	name := changeNames()[s.changes.next(s.dice, len(changes))]
	if len(r.only) > 0 {
		name = r.only[s.changed%len(r.only)]
	}
	s.changed++
	// A change waits several times, and on a slow machine each wait would add a backlog.
	r.restAfter = 2 * time.Second
	defer func() { r.restAfter = usualRestAfter }()
	// A handler that reads again from before a switch gets a moved key from two partitions at once.
	if err := r.awaitSwitches(ctx); err != nil {
		return err
	}
	if err := changes[name](r, ctx); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return r.recover(ctx)
}

// awaitNewEvents waits until every handler has applied events that are yet to be
// written. Unlike catchUp, it does not pass while the writers are stuck.
func (r *rig) awaitNewEvents(ctx context.Context) error {
	const enough = 40
	from := len(r.ledger.snapshot())
	err := r.await(ctx, "the writers to commit", func(context.Context) (int, error) {
		left := enough
		for _, e := range r.ledger.snapshot()[from:] {
			if e.owedTo([]string{topicShared}) {
				left--
			}
		}
		return left, nil
	})
	if err != nil {
		return err
	}
	return r.catchUp(ctx)
}

// staleDNS is how long new connections still reach the demoted primary.
const staleDNS = 3 * time.Second

// switchOver moves both databases to standbys, and loses no commit. The former primaries
// stay up as standbys, with the connections that they get, until events flow again.
func (r *rig) switchOver(ctx context.Context) error {
	r.announce("both PostgreSQL servers: switch over to a standby")
	var both errgroup.Group
	former := make([]*servers.Postgres, 2)
	for i, d := range []*database{r.database, r.consuming} {
		both.Go(func() (err error) {
			if former[i], err = d.postgres.StartStandby(ctx, "standby"); err != nil {
				return err
			}
			if err := d.postgres.SwitchOver(ctx, former[i]); err != nil {
				return err
			}
			wait.Sleep(ctx, staleDNS)
			former[i] = d.moveTo(former[i])
			return nil
		})
	}
	err := both.Wait()
	for _, spare := range former {
		if spare != nil {
			defer spare.Stop()
		}
	}
	if err != nil {
		return err
	}
	return r.awaitNewEvents(ctx)
}
