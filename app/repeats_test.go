package app_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/outbox"
)

const uuidHeader = "_watermill_message_uuid"

// foreign is a step with only the given headers, as names and values in turn.
func (r *rig) foreign(key string, n int, headers ...string) *kgo.Record {
	record := r.recordOf(key, n)
	record.Headers = nil
	for i := 0; i < len(headers); i += 2 {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: headers[i], Value: []byte(headers[i+1])})
	}
	return record
}

// routeTo makes a route that has its effect unless fail returns an error.
type routeTo func(kind outbox.Definition[step], fail func(step) error) app.HandlerOption

func succeed(step) error { return nil }

// eachClaim runs a test for each way in which a message gets its inbox row.
func eachClaim(t *testing.T, test func(r *rig, way app.HandlerOption, route routeTo)) {
	t.Parallel()
	for name, way := range map[string]app.HandlerOption{"single": app.BatchSize(1), "batch": app.BatchSize(20), "call": app.Concurrency(4)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			test(r, way, func(kind outbox.Definition[step], fail func(step) error) app.HandlerOption {
				if name != "call" {
					return app.On(kind, func(ctx context.Context, tx *app.Tx, s step) error {
						return errors.Join(record("h")(ctx, tx, s), fail(s))
					})
				}
				return app.OnCall(kind, func(ctx context.Context, _ string, s step) ([]outbox.Event, error) {
					if err := fail(s); err != nil {
						return nil, err
					}
					_, err := r.db.ExecContext(ctx, `INSERT INTO effects (handler, key, n) VALUES ('h', $1, $2)`, s.Key, s.N)
					return nil, err
				})
			})
		})
	}
}

func TestOneIDOnTwoTopicsIsTwoMessages(t *testing.T) {
	eachClaim(t, func(r *rig, way app.HandlerOption, route routeTo) {
		other := stepsOn(r.kafka.Topic(r, 1), "Step")
		for _, topic := range []string{r.steps.Topic(), other.Topic()} {
			for range 2 {
				for _, record := range []*kgo.Record{
					r.foreign("k", 1, "id", "1"), r.foreign("k", 2, uuidHeader, "2"), r.foreign("k", 3, "ce_id", "3", "ce_source", "s"),
				} {
					record.Topic = topic
					r.kafka.Produce(r, record)
				}
			}
			last := r.foreign("k", 4)
			last.Topic = topic
			r.kafka.Produce(r, last)
		}
		r.run("h", way, route(r.steps, succeed), route(other, succeed))
		testenv.Until(r, r.db, `SELECT count(*) = 2 FROM effects WHERE n = 4`)
		require.ElementsMatch(r, []int64{1, 2, 3, 4, 1, 2, 3, 4}, r.effects("h", "k"))
	})
}

func TestRecordsThatShareTheHeaderIDAreEachAppliedOnceAndInOrder(t *testing.T) {
	eachClaim(t, func(r *rig, way app.HandlerOption, route routeTo) {
		send := func(numbers ...int) {
			for _, n := range numbers {
				r.kafka.Produce(r, r.foreign("k", n, "id", "account-7"))
			}
		}
		var fixed atomic.Bool
		send(1, 2, 1, 2, 3, 4, 5, 3, 4)
		r.run("h", way, route(r.steps, func(s step) error {
			if s.N == 3 && !fixed.Load() {
				return errors.New("not yet")
			}
			return nil
		}))
		r.inbox("parked", 3)
		fixed.Store(true)
		r.applied("h", "k", 1, 2, 3, 4, 5)
		send(5, 4, 3, 2, 1, 6)
		r.applied("h", "k", 1, 2, 3, 4, 5, 6)
	})
}

func TestUniqueIDThatComesAgainWithOtherContentIsKeptWithTheCause(t *testing.T) {
	eachClaim(t, func(r *rig, way app.HandlerOption, route routeTo) {
		r.kafka.Produce(r,
			r.foreign("k", 1, uuidHeader, "a"), r.foreign("k", 1, uuidHeader, "a", "traceparent", "another"),
			r.foreign("k", 2, uuidHeader, "a"), r.foreign("k", 3, uuidHeader, "a"), r.foreign("k", 2, uuidHeader, "a"), r.foreign("k", 4))
		r.run("h", way, route(r.steps, succeed))
		r.inbox("parked", 1)
		require.Equal(r, []int64{1}, r.effects("h", "k"))
		for range 2 {
			id := testenv.Value[string](r, r.db, `SELECT message_id FROM tailrace.inbox
				WHERE state = 'dead' AND errors::text LIKE '%had the same id%app.MessageID%' ORDER BY seq DESC LIMIT 1`)
			require.Equal(r, 1, r.repair((*store.Inbox).Replay, "h", id))
		}
		r.applied("h", "k", 1, 2, 3, 4)
	})
}

func TestOwnIDFunctionDecidesAlone(t *testing.T) {
	eachClaim(t, func(r *rig, way app.HandlerOption, route routeTo) {
		r.kafka.Produce(r, r.foreign("k", 1, "own", "a"), r.foreign("k", 2, "own", "a"), r.foreign("k", 3, "own", "b"))
		r.run("h", way, route(r.steps, succeed), app.MessageID(func(msg *message.Message) string { return msg.Metadata["own"] }))
		r.applied("h", "k", 1, 3)
	})
}

func TestRowClaimedFromSQLMakesARepeat(t *testing.T) {
	eachClaim(t, func(r *rig, way app.HandlerOption, route routeTo) {
		testenv.Exec(r, r.db, `SELECT tailrace.claim('h', 'k-1')`)
		r.produce("k", 1, 2)
		r.run("h", way, route(r.steps, succeed), app.RenamedFrom("h"))
		r.applied("h", "k", 2)
		require.False(r, testenv.Value[bool](r, r.db, `SELECT tailrace.claim('h', 'k-2')`))
	})
}

// Each call finds the id free, and only then is the first recorded or parked.
func TestCallsThatShareAnIDAndRunAtOnceEachGetARow(t *testing.T) {
	t.Parallel()
	for state, result := range map[string]error{"applied": nil, "dead": middleware.Permanent(errors.New("no"))} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			var started sync.WaitGroup
			started.Add(3)
			r.kafka.Produce(t, r.foreign("a", 1, "id", "1"), r.foreign("b", 1, "id", "1"), r.foreign("c", 1, "id", "1"))
			r.run("h", app.Concurrency(3), app.OnCall(r.steps, func(context.Context, string, step) ([]outbox.Event, error) {
				started.Done()
				started.Wait()
				return nil, result
			}))
			r.inbox(state, 3)
		})
	}
}

func TestCopiesOfAnEventWithDifferentHeadersAreEachApplied(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a, e := r.app(), r.steps.New(step{"k", 1})
	require.NoError(t, a.InTx(t.Context(), func(tx *app.Tx) error {
		return tx.Publish(t.Context(), e.WithHeader("branch", "a"), e.WithHeader("branch", "b"), e.WithHeader("branch", "c"),
			e.WithHeader("branch", "b"), r.steps.New(step{"k", 2}))
	}))
	r.run("h", app.On(r.steps, record("h")))
	r.applied("h", "k", 1, 1, 1, 2)
}

func TestTopicThatIsMadeAgainHasNewMessagesAtOldOffsets(t *testing.T) {
	t.Parallel()
	r := newRigOn(t, testenv.FakeKafka(t), 1)
	topic := r.steps.Topic()
	r.kafka.Produce(t, r.foreign("k", 1), r.foreign("k", 2))
	stop := r.run("h", app.On(r.steps, record("h")))
	r.applied("h", "k", 1, 2)
	require.NoError(t, stop())

	require.NoError(t, r.kafka.Fake.DeleteTopic(topic))
	r.kafka.CreateTopic(t, topic, 1)
	r.kafka.Produce(t, r.foreign("k", 1), r.foreign("k", 3), r.foreign("k", 4))
	r.run("h", app.On(r.steps, record("h")))
	r.applied("h", "k", 1, 2, 1, 3, 4)
}

func TestEachHandlerAndMessageHasItsOwnIdempotencyKeyThroughARename(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	testenv.Exec(t, r.db, `CREATE TABLE calls (handler text, n int, key text)`)
	call := func(handler string, result error) app.HandlerOption {
		return app.OnCall(r.steps, func(ctx context.Context, key string, s step) ([]outbox.Event, error) {
			_, err := r.db.ExecContext(ctx, `INSERT INTO calls VALUES ($1, $2, $3)`, handler, s.N, key)
			return nil, errors.Join(err, result)
		})
	}
	r.kafka.Produce(t, r.foreign("a", 1, "id", "7"), r.foreign("b", 2, "id", "7"))
	a := r.app()
	a.Handle("charge", call("charge", errors.New("the provider is down")))
	a.Handle("fee", call("fee", nil))
	stop := testenv.Background(t, a.Run)
	r.inbox("parked", 2)
	r.inbox("applied", 2)
	require.NoError(t, stop())

	r.run("payment", app.RenamedFrom("charge"), call("charge", nil))
	r.inbox("applied", 4)
	require.Equal(t, "4 4", testenv.Value[string](t, r.db, `SELECT count(DISTINCT key) || ' ' || count(DISTINCT (handler, n, key)) FROM calls`))
}
