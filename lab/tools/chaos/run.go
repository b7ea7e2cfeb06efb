package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"time"
)

// run makes one run, prints its report, and fails unless the outcome is the wanted one.
func run(ctx context.Context, o options, out io.Writer) error {
	logs, err := os.MkdirTemp("", "tailrace-chaos-")
	if err != nil {
		return err
	}
	r := &rig{options: o, out: out, logs: logs, began: time.Now(), applied: newProgress(), undone: map[string]bool{}, restAfter: usualRestAfter}
	err = r.run(ctx)
	r.stop()
	if err != nil {
		return fmt.Errorf("%w\nthe logs are in %s", err, logs)
	}
	return os.RemoveAll(logs)
}

func (r *rig) run(ctx context.Context) error {
	if err := r.start(ctx); err != nil {
		return err
	}
	unfinished := r.exercise(ctx)
	if ctx.Err() != nil {
		return errors.New("the run was interrupted")
	}
	if unfinished != nil {
		r.say("%v", unfinished)
		for _, n := range r.nodes() {
			n.dump(ctx)
		}
	}
	r.say("checking the whole history")
	h, err := r.readHistory(ctx)
	if err != nil {
		return errors.Join(unfinished, err)
	}
	v := check(h)
	r.report(v)
	if err := judge(v, r.sabotage, unfinished); err != nil {
		return err
	}
	if r.sabotage != "" {
		fmt.Fprintf(r.out, "PASS: the checker caught the sabotage %q\n", r.sabotage)
	} else {
		fmt.Fprintln(r.out, "PASS")
	}
	return nil
}

// exercise writes and injects faults, and then brings the system to a clean stop.
func (r *rig) exercise(ctx context.Context) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	stop, stopped := make(chan struct{}), make(chan error, 1)
	go func() {
		err := r.writers.run(ctx, stop, r.seed)
		if err != nil {
			abort(err)
		}
		stopped <- err
	}()
	err := r.torment(ctx)
	close(stop)
	if err := errors.Join(err, <-stopped); err != nil {
		return err
	}

	r.say("the writers have stopped at %d events", r.ledger.events())
	if r.sabotage != "" {
		r.stallTimeout = 10 * time.Second // what is lost never comes
	}
	for _, stage := range []func(context.Context) error{r.catchUp, r.awaitRest} {
		if err := stage(ctx); err != nil {
			return err
		}
	}
	for _, n := range r.nodes() {
		if err := n.stop(ctx); err != nil {
			return err
		}
	}
	return nil
}

// torment injects rounds of faults until there have been enough, and enough events.
// The system must recover from each round by itself: were the next to come sooner,
// its kills could free a process that is stuck.
func (r *rig) torment(ctx context.Context) error {
	if err := r.awaitFlow(ctx); err != nil {
		return err
	}
	r.say("events are flowing, by %s; seed %d", r.source, r.seed)
	if r.sabotage != "" {
		if err := r.awaitReplicas(ctx); err != nil {
			return err
		}
		return sabotages[r.sabotage].provoke(ctx, r)
	}
	plan := &schedule{dice: rand.New(rand.NewPCG(r.seed, 0)), pauses: pauser{dice: rand.New(rand.NewPCG(r.seed, 2))}}
	for {
		for _, stage := range []func(context.Context) error{r.awaitReplicas, r.awaitStream} {
			if err := stage(ctx); err != nil {
				return err
			}
		}
		if r.injected.Load() >= int64(r.faults) && r.ledger.events() >= r.events && (len(r.only) > 0 || plan.changed >= len(changes)) {
			return r.awaitSwitches(ctx)
		}
		if err := plan.next(ctx, r); err != nil {
			return err
		}
	}
}

// recover waits for the handlers after faults have been fixed.
func (r *rig) recover(ctx context.Context) error {
	fixed := time.Now()
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	recovery := time.Since(fixed)
	r.longestRecovery = max(r.longestRecovery, recovery)
	r.say("recovered in %.1fs; %d of %d events, %d of %d faults", recovery.Seconds(), r.ledger.events(), r.events, r.injected.Load(), r.faults)
	return nil
}
