package app_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/outbox"
)

// failing fails on step 2 of key "bad" for as long as broken is set.
func failing(broken *atomic.Bool, err error) func(context.Context, step) error {
	broken.Store(true)
	return func(_ context.Context, s step) error {
		if s == (step{"bad", 2}) && broken.Load() {
			return err
		}
		return nil
	}
}

func TestParkedMessageHoldsOnlyItsKeyAcrossRestarts(t *testing.T) {
	eachWay(t, func(t *testing.T, way app.HandlerOption) {
		r := newRig(t)
		var broken atomic.Bool
		route := r.recordThen("h", failing(&broken, errors.New("not now")))
		r.kafka.Produce(t, r.recordOf("bad", 1), r.recordOf("good", 1), r.recordOf("bad", 2), r.recordOf("bad", 3), r.recordOf("good", 2))
		stop := r.run("h", way, route)
		r.applied("h", "good", 1, 2)
		r.inbox("parked", 2)
		require.NoError(t, stop())

		r.run("h", way, route)
		r.produce("bad", 4, 3, 5)
		r.produce("good", 3)
		r.applied("h", "good", 1, 2, 3)
		r.inbox("parked", 4)
		testenv.Until(t, r.db, `SELECT attempts > 22 AND jsonb_array_length(errors) = 20 FROM tailrace.inbox WHERE message_id = 'bad-2'`)
		require.Equal(t, []int64{1}, r.effects("h", "bad"))

		broken.Store(false)
		r.produce("bad", 6)
		r.applied("h", "bad", 1, 2, 3, 4, 5, 6)
		testenv.Until(t, r.db, `SELECT count(*) = 0 FROM tailrace.inbox WHERE payload IS NOT NULL OR due_at IS NOT NULL`)
	})
}

func TestUnorderedHandlerPassesADeadLetter(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.run("h", app.Unordered(), app.Retry(config.Retry{MaxAttempts: 5}), r.recordThen("h", failing(new(atomic.Bool), errors.New("never"))))
	r.produce("bad", 1, 2, 3)
	r.applied("h", "bad", 1, 3)
	testenv.Until(t, r.db, `SELECT state = 'dead' AND attempts = 5 AND jsonb_array_length(errors) = 5 FROM tailrace.inbox WHERE message_id = 'bad-2'`)
}

func TestReplayTwiceAtOnceRunsOnceAndKeepsTheKeyInOrder(t *testing.T) {
	eachWay(t, func(t *testing.T, way app.HandlerOption) {
		r := newRig(t)
		var broken atomic.Bool
		a := r.app()
		a.Handle("fails", way, r.recordThen("fails", failing(&broken, middleware.Permanent(errors.New("bug")))))
		a.Handle("works", app.On(r.steps, record("works")))
		testenv.Background(t, a.Run)
		r.produce("bad", 1, 2, 3)
		r.inbox("dead", 1)
		r.inbox("parked", 1)

		broken.Store(false)
		var racers sync.WaitGroup
		for range 2 {
			racers.Go(func() { r.repair((*store.Inbox).Replay, "fails", "bad-2") })
		}
		want := []int64{1, 2, 3}
		for n := 4; n < 60; n++ {
			r.produce("bad", n)
			want = append(want, int64(n))
		}
		racers.Wait()
		r.applied("fails", "bad", want...)
		r.applied("works", "bad", want...)
		require.Zero(t, r.repair((*store.Inbox).Replay, "fails", "bad-2"))
	})
}

func TestDiscardReleasesTheKeyAndIsFinal(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var broken atomic.Bool
	r.run("h", r.recordThen("h", failing(&broken, middleware.Permanent(errors.New("bug")))))
	r.produce("bad", 1, 2, 3, 4, 5)
	r.inbox("parked", 3)
	require.Equal(t, 1, r.repair((*store.Inbox).Discard, "h", "bad-4"))
	require.Equal(t, 1, r.repair((*store.Inbox).Discard, "h", "bad-2"))
	broken.Store(false)
	r.produce("bad", 2, 6)
	r.applied("h", "bad", 1, 3, 5, 6)
}

func TestAnyBytesAreHandledOrKeptWhole(t *testing.T) {
	eachWay(t, func(t *testing.T, way app.HandlerOption) {
		r := newRig(t)
		const odd = "\x00\xff'\"\\"
		copies := r.kafka.Topic(t, 1)
		var broken atomic.Bool
		broken.Store(true)
		replayed := make(chan *message.Message, 1)
		r.run("h", way, app.CopyDeadLetters(middleware.DeadLetters{Topic: copies}), r.recordThen("h", func(ctx context.Context, s step) error {
			if s.N == 2 && broken.Load() {
				return middleware.Permanent(errors.New(odd + strings.Repeat("é", 100_000)))
			} else if s.N == 2 {
				replayed <- app.EnvelopeOf(ctx).Message
			}
			return nil
		}))
		strange := func(n int, value string) *kgo.Record {
			return &kgo.Record{Topic: r.steps.Topic(), Key: fmt.Append(nil, odd, n, strings.Repeat("k", 5000)), Value: []byte(value), Headers: []kgo.RecordHeader{
				{Key: "_watermill_message_uuid", Value: fmt.Append(nil, odd, n)}, {Key: odd, Value: []byte(odd)}, {Key: "correlation_id", Value: []byte(odd)},
			}}
		}
		failed, tombstone := strange(2, `{"Key": "k", "N": 2}`), strange(4, "")
		tombstone.Value = nil
		r.kafka.Produce(t, strange(1, `{"Key": "k", "N": 1}`), failed, strange(3, "secret"+odd), tombstone, strange(5, `{"N": "secret"}`))
		r.inbox("dead", 4)
		r.applied("h", "k", 1)
		testenv.Until(t, r.db, `SELECT count(*) FILTER (WHERE payload = $1) = 1 AND count(*) FILTER (WHERE payload IS NULL) = 1
			AND bool_and(errors::text NOT LIKE '%secret%') FROM tailrace.inbox WHERE state = 'dead'`, []byte("secret"+odd))

		for _, record := range r.kafka.Read(t, copies, 4) {
			assert.Contains(t, record.Headers, kgo.RecordHeader{Key: odd, Value: []byte(odd)})
			assert.Contains(t, record.Headers, kgo.RecordHeader{Key: "handler_poisoned", Value: []byte("h")})
		}

		broken.Store(false)
		r.repair((*store.Inbox).Replay, "h", testenv.Value[string](t, r.db, `SELECT message_id FROM tailrace.inbox WHERE key = $1`, failed.Key))
		msg := <-replayed
		require.Equal(t, odd+"2", msg.UUID)
		require.Equal(t, message.Metadata{odd: odd, "correlation_id": odd}, msg.Metadata)
	})
}

func TestBatchLosesOnlyItsBadMessage(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var records []*kgo.Record
	for n := range 300 {
		records = append(records, r.recordOf(fmt.Sprint(n%10), n), r.recordOf(fmt.Sprint(n%10), n)) // each comes twice
	}
	r.kafka.Produce(t, records...)
	var largest atomic.Int64
	r.run("h", app.OnBatch(r.steps, func(ctx context.Context, tx *app.Tx, batch []app.Received[step]) error {
		largest.Store(max(largest.Load(), int64(len(batch))))
		for _, m := range batch {
			if m.Value.N == 257 {
				return middleware.Permanent(errors.New("bad"))
			}
			assert.NoError(t, record("h")(ctx, tx, m.Value))
		}
		return nil
	}))
	r.inbox("applied", 295)
	r.inbox("dead", 1)
	r.inbox("parked", 4)
	require.Greater(t, largest.Load(), int64(1))
	r.repair((*store.Inbox).Discard, "h", "7-257")
	r.inbox("applied", 299)
	require.True(t, testenv.Value[bool](t, r.db, `SELECT count(*) = 299 AND bool_and(ordered) FROM (
		SELECT n > lag(n, 1, -1) OVER (PARTITION BY key ORDER BY seq) AS ordered FROM effects) e`))
}

func TestSlowKeyBlocksNoOtherAndKeepsItsOffset(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.ShutdownTimeout = 10 * time.Second
	r.produce("slow", 1)
	for n := range 40 {
		r.produce(fmt.Sprint(n), n)
	}
	abort, cancel := context.WithCancel(t.Context())
	defer cancel()
	stop := r.run("h", app.Concurrency(8), app.Retry(config.Retry{QuickAttempts: 1}), r.recordThen("h", func(_ context.Context, s step) error {
		if s.Key == "slow" {
			<-abort.Done()
			return consume.ErrUnavailable // leaves no row, as a crash would
		}
		return nil
	}))
	testenv.Until(t, r.db, `SELECT count(*) = 40 FROM effects`)
	cancel()
	require.NoError(t, stop())

	r.run("h", app.Concurrency(8), app.On(r.steps, record("h")))
	r.applied("h", "slow", 1)
	r.inbox("applied", 41)
}

func TestProviderDownForAnHourMakesNoDeadLetter(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.cfg.Handler = config.Handler{}
	var up atomic.Bool
	r.run("call", app.OnCall(r.steps, func(context.Context, string, step) ([]outbox.Event, error) {
		if up.Load() {
			return nil, nil
		}
		return nil, middleware.RetryAfter(errors.New("503"), time.Millisecond)
	}))
	r.produce("k", 1, 2)
	r.inbox("parked", 2)
	// Each wait that the inbox sets is counted, and then skipped.
	for waited := 0.0; waited < time.Hour.Seconds(); {
		var seconds float64
		testenv.Eventually(t, "the next failure", func() bool {
			return r.db.QueryRow(`UPDATE tailrace.inbox i SET due_at = now() FROM tailrace.inbox was
				WHERE i.message_id = was.message_id AND i.running IS NULL AND i.due_at > now()
				RETURNING date_part('epoch', was.due_at - now())`).Scan(&seconds) == nil
		})
		waited += seconds
	}
	up.Store(true)
	testenv.Eventually(t, "both to be applied", func() bool {
		r.repair((*store.Inbox).Replay, "call", "k-1")
		return testenv.Value[int](t, r.db, `SELECT count(*) FROM tailrace.inbox WHERE state = 'applied' AND (attempts > 20 OR message_id = 'k-2')`) == 2
	})
}

func TestRetryAfterSetsTheNextAttempt(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.run("h", r.recordThen("h", failing(new(atomic.Bool), middleware.RetryAfter(errors.New("429"), time.Hour))))
	r.produce("bad", 2)
	testenv.Until(t, r.db, `SELECT attempts = 1 AND due_at - parked_at = interval '1 hour' FROM tailrace.inbox`)
}

const victimVariable = "TAILRACE_TEST_VICTIM_TOPIC"

// runVictim is a service, in a process of its own, that dies of one message.
func runVictim(topic string) {
	cfg, _ := config.FromEnv()
	db, _ := app.Open(cfg)
	a, _ := app.New(db, cfg)
	way := app.Concurrency(1)
	if os.Getenv(victimVariable+"_BATCHES") != "" {
		way = app.BatchSize(50)
	}
	a.Handle("h", way, app.On(stepsOn(topic, "Step"), func(ctx context.Context, tx *app.Tx, s step) error {
		if s.Key == "fatal" {
			os.Exit(3)
		}
		return record("h")(ctx, tx, s)
	}))
	fmt.Println(a.Run(context.Background()))
	os.Exit(1)
}

func TestMessageThatKillsItsProcessBecomesADeadLetter(t *testing.T) {
	t.Parallel()
	for name, batches := range map[string]string{"one at a time": "", "in batches": "yes"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRigOn(t, testenv.FakeKafka(t, kfake.GroupMinSessionTimeout(time.Millisecond)), 1)
			r.produce("good", 1, 2, 3)
			r.produce("fatal", 1)
			r.produce("good", 4)
			var deaths atomic.Int64
			stop := testenv.Background(t, func(ctx context.Context) error {
				for ctx.Err() == nil {
					victim := exec.CommandContext(ctx, os.Args[0])
					victim.Env = append(os.Environ(), victimVariable+"="+r.steps.Topic(), victimVariable+"_BATCHES="+batches,
						"TAILRACE_DATABASE_URL="+r.cfg.DatabaseURL, "TAILRACE_KAFKA_BROKERS="+strings.Join(r.kafka.Addrs, ","),
						"TAILRACE_KAFKA_SESSION_TIMEOUT=2s", "TAILRACE_ROLES=consumer")
					if output, _ := victim.CombinedOutput(); victim.ProcessState.ExitCode() == 3 {
						deaths.Add(1)
						// Skips the wait for the dead process's hold to run out.
						_, _ = r.db.Exec(`UPDATE tailrace.inbox SET due_at = now() WHERE running`)
					} else if ctx.Err() == nil {
						return fmt.Errorf("the victim ended otherwise: %s", output)
					}
				}
				return nil
			})
			r.inbox("dead", 1)
			r.applied("h", "good", 1, 2, 3, 4)
			require.NoError(t, stop())
			// Three on probation and one parked. Before those, one that nothing had noted,
			// or with batches up to two for each message ahead, as the batches happen to fall.
			require.LessOrEqual(t, deaths.Load(), map[string]int64{"": 4 + 1, "yes": 4 + 2*3}[batches])
			require.Contains(t, testenv.Value[string](t, r.db, `SELECT errors::text FROM tailrace.inbox WHERE message_id = 'fatal-1'`), "process died")
		})
	}
}

func TestDiscardLeavesAMessageWhoseCallIsUnderWay(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var attempts atomic.Int64
	calling, answer := make(chan struct{}), make(chan struct{})
	r.run("call", app.Retry(config.Retry{QuickAttempts: 1}), app.OnCall(r.steps, func(context.Context, string, step) ([]outbox.Event, error) {
		if attempts.Add(1) == 1 {
			return nil, errors.New("first")
		}
		close(calling)
		<-answer
		return []outbox.Event{{Topic: "paid"}}, nil
	}))
	r.produce("k", 1)
	<-calling
	assert.Zero(t, r.repair((*store.Inbox).Discard, "call", "k-1"))
	close(answer)
	testenv.Until(t, r.db, `SELECT count(*) = 1 FROM tailrace.events WHERE topic = 'paid'`)
}
