package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/wait"
)

const (
	pollPause = 200 * time.Millisecond
	// defaultStallTimeout is how long the system may make no progress with nothing broken.
	defaultStallTimeout = 90 * time.Second
	// usualRestAfter is how long the writers go on while the rig waits for the handlers.
	usualRestAfter = 10 * time.Second
)

var errStalled = errors.New("the system has stalled")

// await polls until nothing is left. It gives up only when what is left has not
// shrunk for the stall timeout, so a slow machine does not fail a run.
func (r *rig) await(ctx context.Context, what string, left func(context.Context) (int, error)) error {
	least, progressed, said := math.MaxInt, time.Now(), time.Now()
	for {
		for _, n := range r.nodes() {
			if err := n.alive(); err != nil {
				return err
			}
		}
		bounded, cancel := context.WithTimeout(ctx, 15*time.Second)
		count, err := left(bounded)
		cancel()
		if err == nil && count <= 0 {
			return nil
		}
		if err == nil && count < least {
			least, progressed = count, time.Now()
		}
		state := fmt.Sprint(count, " left")
		if err != nil {
			state = err.Error()
		}
		if time.Since(progressed) > r.stallTimeout {
			return fmt.Errorf("%w: no progress in %s of waiting for %s: %s", errStalled, r.stallTimeout, what, state)
		}
		if time.Since(said) > 10*time.Second {
			r.say("waiting for %s: %s", what, state)
			said = time.Now()
		}
		if !wait.Sleep(ctx, pollPause) {
			return context.Cause(ctx)
		}
	}
}

// progress follows the handlers' effects during the run. It only paces the rig:
// the verdict comes from a fresh read at the end.
type progress struct {
	since string // no transaction below this id has effects that are yet to be seen
	seen  map[string]*bitset
}

type bitset []uint64

func (b *bitset) add(n int64) {
	if missing := int(n/64) + 1 - len(*b); missing > 0 {
		*b = append(*b, make(bitset, missing)...)
	}
	(*b)[n/64] |= 1 << (n % 64)
}

func (b *bitset) has(n int64) bool { return int(n/64) < len(*b) && (*b)[n/64]&(1<<(n%64)) != 0 }

func newProgress() progress {
	p := progress{since: "0", seen: map[string]*bitset{}}
	for handler := range reads {
		p.seen[handler] = &bitset{}
	}
	return p
}

func (r *rig) followEffects(ctx context.Context) error {
	var xmin string
	if err := r.consuming.db.GetContext(ctx, &xmin, `SELECT pg_snapshot_xmin(pg_current_snapshot())::text`); err != nil {
		return err
	}
	effects, err := readEffects(ctx, r.consuming.db, r.applied.since)
	if err != nil {
		return err
	}
	for handler, events := range effects {
		for _, n := range events {
			r.applied.seen[handler].add(n)
		}
	}
	r.applied.since = xmin
	return r.replayDeadLetters(ctx)
}

// replayDeadLetters does an operator's part, so that held keys flow again.
func (r *rig) replayDeadLetters(ctx context.Context) error {
	result, err := r.consuming.operator.Replay(ctx, admin.Filter{State: admin.StateDead}, admin.Change{Actor: "chaos"})
	r.replayed += result.Changed
	return err
}

// awaitFlow waits until every handler has applied something.
func (r *rig) awaitFlow(ctx context.Context) error {
	return r.await(ctx, "the first event at each handler", func(ctx context.Context) (idle int, err error) {
		err = r.followEffects(ctx)
		for _, seen := range r.applied.seen {
			if len(*seen) == 0 {
				idle++
			}
		}
		return idle, err
	})
}

// catchUp waits until every handler has applied every event committed by now. If
// that takes long the writers pause, or on a machine too slow for their rate each
// round would leave a larger backlog than the last.
func (r *rig) catchUp(ctx context.Context) error {
	r.writers.restFrom(time.Now().Add(r.restAfter))
	defer r.writers.restFrom(time.Time{})
	entries, owed := r.ledger.snapshot(), map[string][]int64{}
	for handler, topics := range reads {
		seen := r.applied.seen[handler]
		for n, e := range entries {
			if !seen.has(int64(n)) && e.owedTo(topics) {
				owed[handler] = append(owed[handler], int64(n))
			}
		}
	}
	return r.await(ctx, "the handlers to catch up", func(ctx context.Context) (left int, err error) {
		err = r.followEffects(ctx)
		for handler := range owed {
			owed[handler] = slices.DeleteFunc(owed[handler], r.applied.seen[handler].has)
			left += len(owed[handler])
		}
		return left, err
	})
}

// awaitReplicas waits until Kafka can again afford to lose a broker.
func (r *rig) awaitReplicas(ctx context.Context) error {
	return r.await(ctx, "Kafka's replicas to be in sync", func(ctx context.Context) (behind int, err error) {
		topics, err := r.cluster.ListTopicsWithInternal(ctx)
		for _, topic := range topics {
			for _, p := range topic.Partitions {
				behind += brokerCount - len(p.ISR)
			}
		}
		return behind, errors.Join(err, topics.Error())
	})
}

// awaitStream keeps a run with cdc from passing on the polling that it falls back to.
func (r *rig) awaitStream(ctx context.Context) error {
	if r.source != config.SourceCDC {
		return nil
	}
	return r.awaitCount(ctx, r.db, "exactly one replication slot", `SELECT abs(count(*) - 1) FROM pg_replication_slots`)
}

// awaitRest waits until nothing is on its way, so that no repeat is left to do harm
// after the check.
func (r *rig) awaitRest(ctx context.Context) error {
	for _, d := range []*database{r.database, r.consuming} {
		const unsent = `SELECT (SELECT count(*) FROM tailrace.outbox_events) + (SELECT count(*) FROM tailrace.scheduled_events)`
		if err := r.awaitCount(ctx, d.db, "the "+d.name+"' outbox to empty", unsent); err != nil {
			return err
		}
	}
	err := r.await(ctx, "the consumers to commit their offsets", func(ctx context.Context) (left int, err error) {
		groups, err := r.cluster.Lag(ctx)
		left = max(len(reads)-len(groups), 0)
		for _, group := range groups {
			left += int(group.Lag.Total())
		}
		return left, errors.Join(err, groups.Error())
	})
	if err != nil {
		return err
	}
	return r.awaitCount(ctx, r.consuming.db, "the parked messages", `SELECT count(*) FROM tailrace.inbox WHERE resolved_at IS NULL`)
}

func (r *rig) awaitCount(ctx context.Context, db *sqlx.DB, what, query string, args ...any) error {
	return r.await(ctx, what, func(ctx context.Context) (left int, err error) {
		err = db.GetContext(ctx, &left, query, args...)
		return left, err
	})
}

func (r *rig) activeForwarder(ctx context.Context) (active *node, err error) {
	err = r.await(ctx, "an active forwarder", func(ctx context.Context) (int, error) {
		var holder string
		err := r.db.GetContext(ctx, &holder, `SELECT coalesce(holder, '') FROM tailrace.lease`)
		for _, n := range r.forwarders {
			if strings.Contains(holder, fmt.Sprintf(" pid %d ", n.process.PID())) {
				active = n
				return 0, nil
			}
		}
		return 1, err
	})
	return active, err
}
