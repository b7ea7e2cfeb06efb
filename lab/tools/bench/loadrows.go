package main

import (
	"context"
	"time"
)

// loadRows put the consumer under the loads that a service meets in production.
// Each reports its figure beside a reference from the same run.
func loadRows() []row {
	wide := service{Takes: usualCall, Concurrency: 64}
	probed, pair := wide, wide
	probed.Probed, pair.Handlers = true, 2
	alone := service{InTx: true, Takes: 20 * time.Millisecond}
	among := alone
	among.Idle = 24
	unlimited := among
	unlimited.NoPoolLimit = true
	one, four := service{Takes: usualCall}, service{Takes: usualCall, Handlers: 4}
	impatient := service{Takes: usualCall, Timeout: shortTimeout}

	return append([]row{
		{
			name: "outage", title: "Catch up after a provider was down for 20 s: 200 events/s on 200 keys, calls of 100 ms, Concurrency(8)",
			contenders: []contender{
				{"ideal", "every worker busy (computed)", computed(seconds, idealCatchUp)},
				{"tailrace", tailraceLabel, underLoad(service{Takes: usualCall, Concurrency: outageConcurrency}, catchUpAfterOutage)},
			},
			comparisons: []comparison{{Metric: seconds, Of: "tailrace", Over: "ideal"}},
		},
		{
			name: "slow-keys", title: "The other keys' time from broker to done: 200 events/s, calls of 100 ms, Concurrency(64)",
			contenders: []contender{
				{"none", "no slow key", underLoad(wide, besideSlowKeys(usualPace, 5*time.Second, noSlowKey))},
				{"hot", "400 events on one key", underLoad(wide, besideSlowKeys(usualPace, 10*time.Second, oneHotKey))},
				{"slow", "1% of calls take 5 s", underLoad(wide, besideSlowKeys(usualPace, window, someSlowCalls))},
			},
			comparisons: []comparison{{Metric: p99, Of: "hot", Over: "none"}, {Metric: p99, Of: "slow", Over: "none"}},
		},
		{
			name: "timeout", title: "The other keys while one key's call runs into a timeout of 2 s: 12 events/s, calls of 100 ms",
			contenders: []contender{
				{"timeout", "one timeout", computed(standstill, func(*trial) float64 { return shortTimeout.Seconds() })},
				{"tailrace", tailraceLabel, underLoad(impatient, besideSlowKeys(12, window, oneEndlessCall))},
			},
			comparisons: []comparison{{Metric: standstill, Of: "tailrace", Over: "timeout"}},
		},
		{
			name: "replay", title: "The first 15 s of a replay of 15,000 dead letters with a key each, and calls that take no time",
			contenders: []contender{
				{"on", "On, replayed", underLoad(service{InTx: true}, replayDeadLetters("on", "On"))},
				{"call", "OnCall, replayed", underLoad(service{}, replayDeadLetters("call", "OnCall"))},
			},
			comparisons: []comparison{{Metric: rate, Of: "on", Over: "on-live"}, {Metric: rate, Of: "call", Over: "call-live"}},
		},
		{
			name: "pool", title: "The service's own InTx and /readyz beside OnCall with calls of 100 ms and Concurrency(64)", partitions: 24,
			contenders:  []contender{{"busy", "with a backlog", underLoad(probed, probeUnderBacklog)}},
			comparisons: []comparison{{Metric: p50, Of: "busy", Over: "quiet"}, {Metric: p99, Of: "busy", Over: "quiet"}},
		},
		{
			name: "idle-handlers", title: "One busy On handler, with 20 ms of work in each transaction",
			contenders: []contender{
				{"alone", "alone", underLoad(alone, busyHandler)},
				{"among", "among 24 idle ones", underLoad(among, busyHandler)},
				{"unlimited", "among them, on a pool with no limit", underLoad(unlimited, busyHandler)},
			},
			comparisons: []comparison{{Metric: rate, Of: "among", Over: "alone"}, {Metric: rate, Of: "unlimited", Over: "alone"}},
		},
		{
			name: "heap", title: "The heap of four handlers on a backlog, with calls of 100 ms",
			contenders: []contender{
				{"small", "payloads of 256 bytes", underLoad(four, heapUnderBacklog(256))},
				{"large", "payloads of 100 KB", underLoad(four, heapUnderBacklog(100_000))},
			},
			comparisons: []comparison{{Metric: heap, Of: "large", Over: "small"}},
		},
		{
			name: "stop", title: "Another handler's events while one of two instances stops: 100 events/s, calls of 100 ms",
			contenders: []contender{
				{"short", "no long call", underLoad(pair, stopDuringCall(usualCall))},
				{"long", "a call has 12 s to go", underLoad(pair, stopDuringCall(12*time.Second))},
			},
			comparisons: []comparison{{Metric: standstill, Of: "long", Over: "short"}},
		},
		{
			name: "leaderless", title: "From a handler's start until the partitions with a leader have handled 20 events each", broker: faultyKafka,
			contenders: []contender{
				{"none", "all have a leader", underLoad(one, startWithoutLeaders())},
				{"one", "one has no leader", underLoad(one, startWithoutLeaders(0))},
			},
			comparisons: []comparison{{Metric: seconds, Of: "one", Over: "none"}},
		},
	}, controlRows()...)
}

// computed is a reference that follows from the row's settings.
func computed(m metric, value func(*trial) float64) runFunc {
	return func(_ context.Context, t *trial) ([]sample, error) {
		return []sample{{Figures: map[metric]float64{m: value(t)}}}, nil
	}
}
