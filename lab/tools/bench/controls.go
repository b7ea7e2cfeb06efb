package main

import (
	"context"
	"slices"
	"time"
)

const (
	providerLimit = 20 // calls a second
	limitedCalls  = 400
	badMessages   = 2000
)

// controlRows measure the rate limit and the breaker.
func controlRows() []row {
	limited := service{Takes: usualCall, Concurrency: 4, RateLimit: providerLimit}
	plain := service{Takes: usualCall}
	return []row{
		{
			name: "rate-limit", title: "400 calls of 100 ms to a provider that allows 20 in any second, with RateLimit(20, time.Second)",
			contenders: []contender{
				{"ideal", "the limit (computed)", computed(seconds, func(t *trial) float64 { return float64(t.size(limitedCalls)) / providerLimit })},
				{"one", "one instance", underLoad(limited, callAtTheLimit(1))},
				{"three", "three instances", underLoad(limited, callAtTheLimit(3))},
			},
			comparisons: []comparison{{Metric: seconds, Of: "one", Over: "ideal"}, {Metric: seconds, Of: "three", Over: "ideal"}},
		},
		{
			name: "bad-messages", title: "Until 60 good messages are done, behind 2,000 that fail by themselves: calls of 100 ms",
			contenders: []contender{
				{"none", "no bad message", underLoad(plain, behindBadMessages(0))},
				{"bad", "behind the bad ones", underLoad(plain, behindBadMessages(badMessages))},
			},
			comparisons: []comparison{{Metric: seconds, Of: "bad", Over: "none"}},
		},
	}
}

func callAtTheLimit(instances int) loadFunc {
	return func(ctx context.Context, tr *traffic) ([]sample, error) {
		for range instances {
			if err := tr.startInstance(ctx); err != nil {
				return nil, err
			}
		}
		tr.pace(providerLimit / 2)
		if err := tr.await(ctx, "share its partitions", tr.allInstancesAtWork); err != nil {
			return nil, err
		}
		tr.every = 0
		if err := tr.await(ctx, "catch up", tr.allHandled(tr.since(0))); err != nil {
			return nil, err
		}
		s, err := tr.timeUntilHandled(ctx, tr.size(limitedCalls))
		s.set(overLimit, float64(callsOverLimit(tr.entries[callEnded], providerLimit)))
		return []sample{s}, err
	}
}

// timeUntilHandled sends so many events at once, and times them.
func (tr *traffic) timeUntilHandled(ctx context.Context, count int) (sample, error) {
	began := time.Now()
	events := tr.send(ctx, count)
	done, err := tr.run(ctx, startLimit, tr.allHandled(events))
	s := tr.throughput(events, began)
	s.set(seconds, s.Elapsed.Seconds())
	s.noteUnless(done, "some were still waiting")
	return s, err
}

// callsOverLimit counts the 429s of the strictest provider: one that looks back a second from each call.
func callsOverLimit(calls []entry, perSecond int) (over int) {
	calls = slices.SortedFunc(slices.Values(calls), func(a, b entry) int { return a.Began.Compare(b.Began) })
	var accepted []time.Time
	for _, call := range calls {
		if n := len(accepted); n >= perSecond && call.Began.Sub(accepted[n-perSecond]) < time.Second {
			over++
		} else {
			accepted = append(accepted, call.Began)
		}
	}
	return over
}

func behindBadMessages(count int) loadFunc {
	return func(ctx context.Context, tr *traffic) ([]sample, error) {
		if err := tr.warmUp(ctx); err != nil {
			return nil, err
		}
		tr.bad = true
		tr.send(ctx, tr.size(count))
		tr.bad = false
		s, err := tr.timeUntilHandled(ctx, 60)
		s.set(failedCalls, float64(tr.failedCalls))
		return []sample{s}, err
	}
}

// timeToFullSpeed is the time from back to the start of the first half second in which
// successful calls began at four fifths of perSecond.
func timeToFullSpeed(calls []entry, back time.Time, perSecond float64) (_ time.Duration, reached bool) {
	const stretch = 500 * time.Millisecond
	var starts []time.Time
	for _, call := range calls {
		if !call.Failed && call.Began.After(back) {
			starts = append(starts, call.Began)
		}
	}
	slices.SortFunc(starts, time.Time.Compare)
	for first, last := 0, int(0.8*perSecond*stretch.Seconds()); last < len(starts); first, last = first+1, last+1 {
		if starts[last].Sub(starts[first]) <= stretch {
			return starts[first].Sub(back), true
		}
	}
	return 0, false
}
