package main

import (
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-go/tailrace/admin"
)

// This file has what each load row does to its service. None waits without a limit.

const (
	usualCall = 100 * time.Millisecond
	usualPace = 200 // events a second
	// window is how long most loads are watched.
	window = 15 * time.Second

	outageLength      = 20 * time.Second
	outageConcurrency = 8
	shortTimeout      = 2 * time.Second
)

// catchUpAfterOutage times from the provider's return until no event has waited for over half a second.
func catchUpAfterOutage(ctx context.Context, tr *traffic) ([]sample, error) {
	tr.keys = 200
	if err := errors.Join(tr.warmUp(ctx), tr.setProvider(providerDown)); err != nil {
		return nil, err
	}
	tr.pace(usualPace)
	_, err := tr.run(ctx, tr.length(outageLength), nil)
	if err := errors.Join(err, tr.setProvider(providerUp)); err != nil {
		return nil, err
	}
	back, oldest := time.Now(), 0
	caughtUp, err := tr.run(ctx, 2*outageLength, func() bool {
		for oldest < len(tr.events) && tr.isHandled(oldest) {
			oldest++
		}
		return oldest == len(tr.events) || time.Since(tr.events[oldest].at) < 500*time.Millisecond
	})
	s := tr.throughput(tr.since(tr.partitions), back)
	s.set(seconds, time.Since(back).Seconds())
	s.set(behind, float64(len(tr.events)-tr.partitions-s.Events))
	s.set(failedCalls, float64(tr.failedCalls))
	toFull, reached := timeToFullSpeed(tr.entries[callEnded], back, float64(tr.partitions*outageConcurrency)/usualCall.Seconds())
	if s.noteUnless(reached, "never reached full speed"); reached {
		s.set(fullSpeed, toFull.Seconds())
	}
	s.noteUnless(caughtUp, "did not catch up")
	return []sample{s}, err
}

// idealCatchUp is the outage's backlog over what the workers can do beyond the traffic.
func idealCatchUp(t *trial) float64 {
	spare := float64(t.partitions*outageConcurrency)/usualCall.Seconds() - usualPace
	return max(t.length(outageLength).Seconds()*usualPace/spare, 0)
}

// besideSlowKeys sends events with a key each, after those of disturb, and measures the ones whose calls are of the usual length.
func besideSlowKeys(perSecond int, length time.Duration, disturb func(context.Context, *traffic)) loadFunc {
	return func(ctx context.Context, tr *traffic) ([]sample, error) {
		if err := tr.warmUp(ctx); err != nil {
			return nil, err
		}
		disturb(ctx, tr)
		first := len(tr.events)
		tr.pace(perSecond)
		if _, err := tr.run(ctx, tr.length(length), nil); err != nil {
			return nil, err
		}
		return tr.awaitDelays(ctx, 0, tr.except(tr.since(first), func(e sentEvent) bool { return e.long }))
	}
}

// awaitDelays ends the traffic, and measures the events once they are handled.
func (tr *traffic) awaitDelays(ctx context.Context, handler int, events span) ([]sample, error) {
	tr.every = 0
	all, err := tr.run(ctx, window, tr.allHandled(events))
	s := tr.delays(handler, events)
	s.noteUnless(all, "some were still waiting")
	return []sample{s}, err
}

func noSlowKey(context.Context, *traffic) {}

func oneHotKey(ctx context.Context, tr *traffic) {
	for range tr.size(400) {
		tr.sendOne(ctx, 0, 0)
	}
}

// someSlowCalls takes one event in 101, since every hundredth would fall on only some of the partitions.
func someSlowCalls(_ context.Context, tr *traffic) {
	tr.takes = func(n int) time.Duration {
		if n%101 == 0 {
			return tr.length(5 * time.Second)
		}
		return 0
	}
}

func oneEndlessCall(ctx context.Context, tr *traffic) { tr.sendOne(ctx, 0, time.Hour) }

// drainBacklog measures the rate at which a running service works off so many events.
func (tr *traffic) drainBacklog(ctx context.Context, count int) (sample, error) {
	began := time.Now()
	backlog := tr.send(ctx, tr.size(count))
	_, err := tr.run(ctx, window, tr.allHandled(backlog))
	return tr.throughput(backlog, began), err
}

// replayDeadLetters measures the handler on live events, and then from the start of a replay.
func replayDeadLetters(name, label string) loadFunc {
	return func(ctx context.Context, tr *traffic) ([]sample, error) {
		dead, err := tr.makeDeadLetters(ctx, tr.size(15_000))
		if err != nil {
			return nil, err
		}
		if err := errors.Join(distantDatabase(ctx, tr.trial), tr.warmUp(ctx)); err != nil {
			return nil, err
		}
		live, err := tr.drainBacklog(ctx, 1800)
		if err != nil {
			return nil, err
		}
		live.Name, live.Label = name+"-live", label+", live"
		if err := tr.await(ctx, "finish the live events", tr.allHandled(tr.since(len(dead)))); err != nil {
			return nil, err
		}

		began := time.Now()
		if _, err := tr.ops.Replay(ctx, admin.Filter{All: true}, admin.Change{Actor: "bench"}); err != nil {
			return nil, err
		}
		_, err = tr.run(ctx, window, tr.allHandled(dead))
		return []sample{live, tr.throughput(dead, began)}, err
	}
}

// makeDeadLetters uses an instance of its own with several workers, to be done sooner.
func (tr *traffic) makeDeadLetters(ctx context.Context, count int) (span, error) {
	defer func(measured service) { tr.service = measured }(tr.service)
	tr.service.Concurrency = 4
	if err := errors.Join(tr.setProvider(providerRefusing), tr.startInstance(ctx)); err != nil {
		return nil, err
	}
	dead, stored := tr.send(ctx, count), tr.stuck(ctx, count)
	err := tr.await(ctx, "store the dead letters", func() bool { return tr.failedCalls >= count && stored() })
	tr.stopInstances()
	return dead, errors.Join(err, tr.setProvider(providerUp))
}

// probeUnderBacklog measures the service's own transactions and /readyz, before a backlog and during it.
func probeUnderBacklog(ctx context.Context, tr *traffic) ([]sample, error) {
	if err := errors.Join(distantDatabase(ctx, tr.trial), tr.warmUp(ctx)); err != nil {
		return nil, err
	}
	quietFrom := time.Now()
	if _, err := tr.run(ctx, 3*time.Second, nil); err != nil {
		return nil, err
	}
	busyFrom := time.Now()
	drained, err := tr.drainBacklog(ctx, 40_000)
	if err != nil {
		return nil, err
	}
	busyTo := time.Now()
	// The slowest of those that began in time are still under way.
	_, err = tr.run(ctx, 3*probeTimeout, nil)
	quiet, busy := tr.probed(quietFrom, busyFrom), tr.probed(busyFrom, busyTo)
	quiet.Name, quiet.Label = "quiet", "with no backlog"
	busy.set(rate, drained.value(rate))
	busy.set(connections, tr.peak(poolPeaked))
	return []sample{quiet, busy}, err
}

// probed sums up the service's own transactions and probes that began between two moments.
func (tr *traffic) probed(from, to time.Time) sample {
	var times []time.Duration
	all, failed := map[entryKind]float64{}, map[entryKind]float64{}
	for _, e := range slices.Concat(tr.entries[ownTxEnded], tr.entries[probeEnded]) {
		if e.Began.Before(from) || e.Began.After(to) {
			continue
		}
		all[e.Kind]++
		if e.Failed {
			failed[e.Kind]++
		}
		if e.Kind == ownTxEnded {
			times = append(times, e.Ended.Sub(e.Began))
		}
	}
	s := percentiles(times)
	s.set(failedProbes, 100*failed[probeEnded]/max(all[probeEnded], 1))
	s.noteUnless(failed[ownTxEnded] == 0, "some transactions failed")
	return s
}

func busyHandler(ctx context.Context, tr *traffic) ([]sample, error) {
	if err := tr.warmUp(ctx); err != nil {
		return nil, err
	}
	s, err := tr.drainBacklog(ctx, 1800)
	s.set(connections, tr.peak(poolPeaked))
	return []sample{s}, err
}

// heapUnderBacklog starts the service on a backlog that is far more than it handles in the time.
func heapUnderBacklog(payloadBytes int) loadFunc {
	return func(ctx context.Context, tr *traffic) ([]sample, error) {
		tr.bytes = payloadBytes
		backlog := tr.send(ctx, tr.size(2400))
		if err := errors.Join(tr.producer.Flush(ctx), tr.startInstance(ctx)); err != nil {
			return nil, err
		}
		if err := tr.await(ctx, "handle its first event", tr.allHandled(backlog[:1])); err != nil {
			return nil, err
		}
		s := sample{Events: len(backlog)}
		_, err := tr.run(ctx, tr.length(10*time.Second), nil)
		s.set(heap, tr.peak(heapPeaked)/1e6)
		return []sample{s}, err
	}
}

// stopDuringCall stops one of two instances as its first handler begins a call, and measures the second handler.
func stopDuringCall(takes time.Duration) loadFunc {
	return func(ctx context.Context, tr *traffic) ([]sample, error) {
		if err := errors.Join(tr.startInstance(ctx), tr.warmUp(ctx)); err != nil {
			return nil, err
		}
		tr.pace(usualPace / 2)
		if err := tr.await(ctx, "share its partitions", tr.allInstancesAtWork); err != nil {
			return nil, err
		}
		if err := tr.await(ctx, "catch up", tr.allHandled(tr.since(0))); err != nil {
			return nil, err
		}
		tr.sendOne(ctx, 0, tr.length(takes))
		if err := tr.await(ctx, "begin the call", func() bool { return len(tr.entries[longCallBegan]) > 0 }); err != nil {
			return nil, err
		}
		pid, first := tr.entries[longCallBegan][0].PID, len(tr.events)
		tr.instances[pid].Signal(syscall.SIGTERM)
		delete(tr.instances, pid)
		if _, err := tr.run(ctx, tr.length(takes)+5*time.Second, nil); err != nil {
			return nil, err
		}
		return tr.awaitDelays(ctx, 1, tr.since(first))
	}
}

// allInstancesAtWork reports whether each handler of each instance made one of the latest calls.
func (tr *traffic) allInstancesAtWork() bool {
	calls, working := tr.entries[callEnded], map[[2]int]bool{}
	for _, e := range calls[max(len(calls)-100, 0):] {
		working[[2]int{e.PID, e.Handler}] = true
	}
	return len(working) == len(tr.instances)*tr.service.Handlers
}

// startWithoutLeaders times from the service's start until it has handled a short backlog on the other partitions.
func startWithoutLeaders(leaderless ...int32) loadFunc {
	return func(ctx context.Context, tr *traffic) ([]sample, error) {
		backlog := tr.send(ctx, tr.size(20)*tr.partitions)
		others := tr.except(backlog, func(e sentEvent) bool { return slices.Contains(leaderless, int32(e.partition)) })
		if err := tr.producer.Flush(ctx); err != nil {
			return nil, err
		}
		for _, partition := range leaderless {
			metadata := kfake.Fault{Topic: tr.service.topic(0), Partitions: []int32{partition}, Count: -1}
			reads := metadata
			metadata.Keys, metadata.Err = []kmsg.Key{kmsg.Metadata}, kerr.LeaderNotAvailable
			reads.Keys, reads.Err = []kmsg.Key{kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch}, kerr.NotLeaderForPartition
			defer tr.fakeKafka.Fault(metadata, reads).Remove()
		}
		if err := tr.startInstance(ctx); err != nil {
			return nil, err
		}
		began := time.Now()
		flowed, err := tr.run(ctx, window, tr.allHandled(others))
		s := sample{Events: len(others)}
		s.set(seconds, time.Since(began).Seconds())
		s.set(behind, float64(len(others)-tr.throughput(others, began).Events))
		s.noteUnless(flowed, "did not flow")
		return []sample{s}, err
	}
}
