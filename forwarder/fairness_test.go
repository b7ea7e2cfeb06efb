package forwarder_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestBacklogDelaysOnlyItsOwnTopic(t *testing.T) {
	t.Parallel()
	for name, paused := range map[string]bool{"from a backfill": false, "from a pause": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const backlog = 3000
			r := newRig(t, testenv.Kafka(t))
			r.cfg.Forwarder.BatchSize = 20
			busy, quiet := r.kafka.Topic(t, 2), r.kafka.Topic(t, 2)
			r.publish(series(busy, 5, 0, backlog)...)
			real := r.broker()
			var drained, drainedFirst atomic.Int64
			var pausedOnce atomic.Bool
			r.forwardVia(r.cfg.DatabaseURL, publisherFunc(func(ctx context.Context, topic string, records []*broker.Record) error {
				switch {
				case topic == quiet:
					drainedFirst.Store(drained.Load())
				case paused && !pausedOnce.Swap(true):
					return errors.New("not yet")
				default:
					before := drained.Add(int64(len(records))) - int64(len(records))
					if before < 100 && drained.Load() >= 100 {
						r.publish(numbered(quiet, "k", 1))
					}
				}
				return real.PublishBatch(ctx, topic, records)
			}), noSweep)
			r.unsent(0)
			r.arrivedInOrder(busy, backlog)
			r.arrivedInOrder(quiet, 1)
			require.Less(t, drainedFirst.Load(), int64(backlog/2))
		})
	}
}

// Topics go from lane to lane, and to pauses and back, while transactions commit late.
func TestBurstsPausesAndLateCommitsOnManyTopicsKeepEachInOrder(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, &testenv.Broker{})
			r.cfg.Forwarder.BatchSize = 8
			const topics = 9 // more than there are lanes
			var mu sync.Mutex
			faults, got, want := rand.New(rand.NewPCG(seed, 1)), map[string][]string{}, map[string][]string{}
			start := sync.OnceFunc(func() {
				r.forwardVia(r.cfg.DatabaseURL, publisherFunc(func(_ context.Context, topic string, records []*broker.Record) error {
					mu.Lock()
					defer mu.Unlock()
					for _, record := range records {
						if faults.IntN(150) == 0 {
							return errors.New("a passing fault")
						}
						key := topic + "/" + string(record.Key)
						got[key], record.Acked = append(got[key], string(record.Payload)), true
					}
					return nil
				}), noSweep)
			})
			random, n := rand.New(rand.NewPCG(seed, 2)), 0
			burst := func(topic, key string, size int) (events []outbox.Event) {
				for range size {
					n++
					events, want[topic+"/"+key] = append(events, numbered(topic, key, n)), append(want[topic+"/"+key], fmt.Sprint(n))
				}
				return events
			}
			for round := range 12 {
				topic, key := fmt.Sprint("topic-", random.IntN(topics)), fmt.Sprint("late-", round)
				late := r.begin(burst(topic, key, 1+random.IntN(30))...)
				for range 6 {
					r.publish(burst(fmt.Sprint("topic-", random.IntN(topics)), "k", []int{1, 3, 40, 70}[random.IntN(4)])...)
				}
				if round >= 4 {
					start()
				}
				require.NoError(t, late.Commit())
				r.publish(burst(topic, key, 1)...)
			}
			r.unsent(0)
			mu.Lock()
			defer mu.Unlock()
			require.Equal(t, want, got)
		})
	}
}

func TestManyRefusedEventsCostFewRequestsAndCommits(t *testing.T) {
	t.Parallel()
	const refused = 500
	r := newRig(t, testenv.FakeKafka(t))
	topic := r.kafka.Topic(t, 1, "max.message.bytes=4000")
	requests := r.kafka.Fake.Fault(kfake.Fault{Keys: produce, Observe: true, Count: -1})
	events := series(topic, refused, 0, refused)
	for i := range events {
		events[i].Payload = bytes.Repeat([]byte("0"), 5000+i%7)
	}
	r.publish(numbered(topic, "key-3", 1))
	r.publish(events...)
	r.publish(numbered(topic, "key-3", 2), numbered(topic, "good", 1))
	r.forward(noSweep)
	r.unsent(refused + 1)
	testenv.Until(t, r.db, `SELECT count(*) = $1 FROM tailrace.outbox_failures`, refused)
	require.Equal(t, map[string][]int{"key-3": {1}, "good": {1}}, r.firstArrivals(topic))
	require.Less(t, requests.Hits(), refused/4)
	require.Less(t, testenv.Value[int](t, r.db, `SELECT count(DISTINCT xmin::text) FROM tailrace.outbox_failures`), refused/20)
}

func TestManyMissingTopicsAreAllTriedAgain(t *testing.T) {
	t.Parallel()
	const topics = 100 // more than are tried at once
	r := newRig(t, testenv.FakeKafka(t))
	r.cfg.Forwarder.LeaseTTL = time.Minute
	var events []outbox.Event
	for n := range 2 * topics {
		events = append(events, numbered(fmt.Sprint("missing-", n%topics), "k", n))
	}
	r.publish(events...)
	r.forward(noSweep)
	testenv.Until(t, r.db, `SELECT count(*) = $1 FROM tailrace.lease, jsonb_object_keys(report -> 'paused')`, topics)
	for n := range topics {
		require.NoError(t, r.kafka.Fake.CreateTopic(fmt.Sprint("missing-", n), 1, nil))
	}
	r.unsent(0)
	r.arrivedInOrder("missing-0", 2)
	require.Equal(t, 2*topics, r.count("PUBLISHED"))
}

func TestRefusalHoldsTheEventsOfItsKeyThatWereReadAhead(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	r.cfg.Forwarder.BatchSize = 4
	topic := r.kafka.Topic(t, 1, "max.message.bytes=4000")
	events := series(topic, 10, 0, 400)
	want := map[string][]int{}
	for n, e := range events {
		switch refusedAt := 10*(n%10)*3 + n%10; {
		case n == refusedAt:
			events[n].Payload = make([]byte, 5000)
		case n < refusedAt:
			want[e.AggregateID] = append(want[e.AggregateID], n)
		}
	}
	r.publish(events...)
	r.publish(numbered(topic, "last", 1))
	want["last"] = []int{1}
	r.forward(noSweep)
	testenv.Until(t, r.db, `SELECT EXISTS (SELECT FROM tailrace.outbox_history WHERE aggregate_id = 'last')`)
	require.Equal(t, want, r.firstArrivals(topic))
}
