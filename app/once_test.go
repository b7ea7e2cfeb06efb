package app_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	wmiddleware "github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestChainOfHandlersCarriesCorrelationAndCausation(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.app()
	called, batched, last := stepsOn(r.kafka.Name(t, "called"), "Called"), stepsOn(r.kafka.Name(t, "batched"), "Batched"), stepsOn(r.kafka.Name(t, "last"), "Last")
	a.CreateTopics(broker.Topic{Name: called.Topic()}, broker.Topic{Name: batched.Topic(), Partitions: 2}, broker.Topic{Name: last.Topic()})
	a.Handle("first", app.On(r.steps, func(ctx context.Context, tx *app.Tx, s step) error { return tx.Publish(ctx, called.New(s)) }))
	a.Handle("call", app.OnCall(called, func(_ context.Context, _ string, s step) ([]outbox.Event, error) {
		return []outbox.Event{batched.New(s)}, nil
	}))
	a.Handle("batch", app.OnBatch(batched, func(ctx context.Context, tx *app.Tx, batch []app.Received[step]) error {
		return tx.Publish(ctx, batch[0].Causes(last.New(batch[0].Value)))
	}))
	a.Handle("last", app.On(last, record("last")))
	testenv.Background(t, a.Run)

	const traceparent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	ctx := outbox.WithCorrelationID(t.Context(), "request-7")
	require.NoError(t, a.InTx(ctx, func(tx *app.Tx) error {
		return tx.Publish(ctx, r.steps.New(step{"k", 1}).WithHeader("traceparent", traceparent))
	}))
	r.applied("last", "k", 1)
	testenv.Until(t, r.db, `SELECT count(*) = 4 AND bool_and(linked) FROM (
		SELECT correlation_id = 'request-7' AND traceparent = $1 AND causation_id IS NOT DISTINCT FROM lag(id) OVER (ORDER BY seq) AS linked
		FROM tailrace.outbox_history) chain`, traceparent)
}

func TestInTxCommitsOrRollsBackEverything(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a, ctx, refusal := r.app(), t.Context(), errors.New("no")
	work := func(n int, end func(*app.Tx) error) error {
		return a.InTx(ctx, func(tx *app.Tx) error {
			require.NoError(t, record("tx")(ctx, tx, step{"k", n}))
			require.NoError(t, tx.Publish(ctx, r.steps.New(step{"k", n})))
			return end(tx)
		})
	}
	require.Same(t, refusal, work(1, func(*app.Tx) error { return refusal }))
	require.Panics(t, func() { _ = work(2, func(*app.Tx) error { panic("bug") }) })
	require.ErrorContains(t, work(3, func(tx *app.Tx) error { return tx.Commit() }), "return nil to commit")
	require.ErrorContains(t, work(4, func(tx *app.Tx) error { _, _ = tx.Exec(`SELECT 1/0`); return nil }), "commit")
	require.NoError(t, work(5, func(*app.Tx) error { return nil }))
	require.Equal(t, []int64{5}, r.effects("tx", "k"))
	require.Equal(t, 1, testenv.Value[int](t, r.db, `SELECT count(*) FROM tailrace.events`))
}

func TestFailureAfterTheWriteLeavesOneEffectAndOneEvent(t *testing.T) {
	eachWay(t, func(t *testing.T, way app.HandlerOption) {
		r := newRig(t)
		var attempts atomic.Int64
		r.run("h", way, app.On(r.steps, func(ctx context.Context, tx *app.Tx, s step) error {
			assert.NoError(t, record("h")(ctx, tx, s))
			assert.NoError(t, tx.Publish(ctx, outbox.Event{Topic: "followed"}))
			switch attempts.Add(1) {
			case 1, 4:
				return errors.New("after the write")
			case 2, 3:
				panic("after the write")
			}
			return nil
		}))
		r.produce("k", 1)
		r.applied("h", "k", 1)
		require.Equal(t, 1, testenv.Value[int](t, r.db, `SELECT count(*) FROM tailrace.events`))
	})
}

func TestMessagesWhoseOffsetsWereNeverCommittedAreNotAppliedAgain(t *testing.T) {
	eachWay(t, func(t *testing.T, way app.HandlerOption) {
		r := newRigOn(t, testenv.FakeKafka(t), 1)
		lost := r.kafka.Fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.OffsetCommit}, Count: -1})
		stop := r.run("h", way, app.On(r.steps, record("h")))
		r.produce("k", 1, 2, 2, 1, 3)
		r.applied("h", "k", 1, 2, 3)
		require.NoError(t, stop())
		lost.Remove()
		r.produce("k", 4)
		r.run("h", way, app.On(r.steps, record("h")))
		r.applied("h", "k", 1, 2, 3, 4)
	})
}

func TestOneIDOnTwoPartitionsAtOnceHasOneEffect(t *testing.T) {
	t.Parallel()
	for name, firstEnds := range map[string]error{"the first commits": nil, "the first rolls back": errors.New("no")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRigOn(t, testenv.Kafka(t), 3)
			var calls atomic.Int64
			release := make(chan struct{})
			r.run("h", r.recordThen("h", func(_ context.Context, s step) error {
				if s.N == 1 && calls.Add(1) == 1 {
					<-release
					return firstEnds
				}
				return nil
			}))
			for _, n := range []int{1, 2} {
				for partition, key := range map[int32]string{1: "a", 2: "b"} {
					record := r.recordOf(map[int]string{1: "same", 2: key}[n], n)
					record.Partition = partition
					r.kafka.Produce(t, record)
				}
			}
			testenv.Until(t, r.db, `SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'`)
			close(release)
			r.applied("h", "a", 2)
			r.applied("h", "b", 2)
			r.applied("h", "same", 1)
		})
	}
}

func TestWhatOnlyLooksAlikeIsHandledEachTime(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.app()
	a.Handle("one", app.On(r.steps, record("one")))
	a.Handle("two", app.On(r.steps, record("two")))
	testenv.Background(t, a.Run)
	foreign := func() *kgo.Record {
		return &kgo.Record{Topic: r.steps.Topic(), Value: []byte(`{"Key": "k", "N": 1}`)}
	}
	r.kafka.Produce(t, foreign(), foreign())
	require.NoError(t, a.InTx(t.Context(), func(tx *app.Tx) error {
		return tx.Publish(t.Context(), r.steps.New(step{"k", 2}), r.steps.New(step{"k", 2}), r.steps.New(step{"k", 3}))
	}))
	r.applied("one", "k", 1, 1, 2, 2, 3)
	r.applied("two", "k", 1, 1, 2, 2, 3)
}

func TestTimedOutAttemptIsRolledBackAndTheNextStartsAfresh(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var attempts atomic.Int64
	r.run("h", app.Timeout(time.Second), r.recordThen("h", func(ctx context.Context, _ step) error {
		if attempts.Add(1) == 1 {
			<-ctx.Done()
		}
		return nil // even a handler that does not notice must not commit
	}))
	r.produce("k", 1, 2)
	r.applied("h", "k", 1, 2)
	require.GreaterOrEqual(t, attempts.Load(), int64(3))
}

func TestOneHandlerKeepsSeveralTypesInOrderAndPassesOthers(t *testing.T) {
	eachWay(t, func(t *testing.T, way app.HandlerOption) {
		r := newRig(t)
		second, other := stepsOn(r.steps.Topic(), "Second"), stepsOn(r.steps.Topic(), "Other")
		a := r.app()
		a.Handle("h", way, app.On(r.steps, record("h")), app.On(second, func(ctx context.Context, tx *app.Tx, s step) error {
			assert.Equal(t, "k", app.EnvelopeOf(ctx).Key)
			return record("h")(ctx, tx, step{s.Key, -s.N})
		}))
		require.NoError(t, a.InTx(t.Context(), func(tx *app.Tx) error {
			return tx.Publish(t.Context(), r.steps.New(step{"k", 1}), second.New(step{"k", 2}), other.New(step{"k", 3}), second.New(step{"k", 4}), r.steps.New(step{"k", 5}))
		}))
		testenv.Background(t, a.Run)
		r.applied("h", "k", 1, -2, -4, 5)
		r.inbox("applied", 4)

		r.kafka.Produce(t, &kgo.Record{Topic: r.steps.Topic(), Value: []byte(`{}`)})
		testenv.Until(t, r.db, `SELECT errors::text LIKE '%no type header%' FROM tailrace.inbox WHERE state = 'dead'`)
	})
}

func TestOutsideCallHoldsNoTransactionAndKeepsItsKey(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var mu sync.Mutex
	var keys []string
	r.run("call", app.OnCall(r.steps, func(ctx context.Context, key string, s step) ([]outbox.Event, error) {
		assert.Nil(t, middleware.Tx(ctx))
		// A transaction that had claimed the message would hold a lock on the inbox.
		testenv.Until(t, r.db, `SELECT count(*) = 0 FROM pg_locks l JOIN pg_database d ON d.oid = l.database
			WHERE d.datname = current_database() AND l.relation = 'tailrace.inbox'::regclass`)
		mu.Lock()
		defer mu.Unlock()
		if keys = append(keys, key); len(keys) < 5 {
			return []outbox.Event{{Topic: "never"}}, errors.New("provider down")
		}
		return []outbox.Event{{Topic: "paid"}}, nil
	}))
	r.produce("k", 1, 1, 2)
	r.inbox("applied", 2)
	mu.Lock()
	defer mu.Unlock()
	require.Equal(t, append(slices.Repeat(keys[:1], 5), keys[5]), keys)
	require.NotEqual(t, keys[0], keys[5])
	require.Equal(t, "paid paid", testenv.Value[string](t, r.db, `SELECT string_agg(topic, ' ') FROM tailrace.events`))
}

func TestPlainWatermillHandlerPublishesInTheInboxTransaction(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	out := r.kafka.Topic(t, 1)
	var attempts atomic.Int64
	failLate := func(h message.HandlerFunc) message.HandlerFunc {
		return func(msg *message.Message) ([]*message.Message, error) {
			produced, err := h(msg)
			if attempts.Add(1) < 5 { // into the drainer's hands
				return produced, errors.New("late")
			}
			return produced, err
		}
	}
	r.run("plain", app.Middleware(failLate, wmiddleware.CorrelationID), app.OnMessage(r.steps.Topic(), out, func(msg *message.Message) ([]*message.Message, error) {
		_, err := middleware.Tx(msg.Context()).Exec(`INSERT INTO effects (handler, key, n) VALUES ('plain', 'k', 1)`)
		return []*message.Message{msg}, err
	}))
	in := r.recordOf("k", 1)
	in.Headers = append(in.Headers, kgo.RecordHeader{Key: "ce_id", Value: []byte("k-1")}, kgo.RecordHeader{Key: "correlation_id", Value: []byte("c")})
	r.kafka.Produce(t, in)
	require.Equal(t, in.Value, r.kafka.Read(t, out, 1)[0].Value)
	r.applied("plain", "k", 1)
	testenv.Until(t, r.db, `SELECT count(*) = 1 AND bool_and(correlation_id = 'c' AND causation_id = 'k-1' AND event_type = 'Step') FROM tailrace.outbox_history`)
}
