package app_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

// move is an event that tells its saga what to do.
type move struct {
	Saga     string
	N        int // rises within a saga
	Topic    int
	Action   string // set, cancel, end or nothing
	Deadline string
	After    time.Duration
	Fault    string // of its first run
}

type tally struct{ Runs int }

// entry is a committed run of one of a saga's functions.
type entry struct {
	Saga, Part string
	N, Runs    int
	At         time.Time
}

// race is one seed's sagas, on two instances.
type race struct {
	*rig
	random  *rand.Rand
	starts  outbox.Definition[move]
	kinds   []outbox.Definition[move] // the first shares its topic with the starts
	moves   map[string][]move
	faulted sync.Map
}

func TestSagasFollowTheirModelThroughRacesAndCrashes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			r := newRace(t, seed)
			events := r.plan(40)
			crash, publisher := r.startInstance(), r.app()
			r.startInstance()
			for i, event := range events {
				require.NoError(t, publisher.InTx(t.Context(), func(tx *app.Tx) error { return tx.Publish(t.Context(), event) }))
				if i == len(events)/2 {
					testenv.Until(t, r.db, `SELECT count(*) >= 30 FROM public.journal`)
					crash()
					r.startInstance()
				}
			}
			testenv.Until(t, r.db, `SELECT (SELECT count(*) >= $1 FROM public.journal WHERE n >= 0)
				AND NOT EXISTS (SELECT FROM tailrace.sagas WHERE deadlines IS NOT NULL) AND NOT EXISTS (SELECT FROM tailrace.events WHERE status <> 'PUBLISHED')
				AND NOT EXISTS (SELECT FROM tailrace.events e WHERE NOT EXISTS (SELECT FROM tailrace.inbox WHERE message_id = e.id AND state = 'applied'))`, len(events))
			for saga := range r.moves {
				r.check(saga)
			}
			require.True(t, testenv.Value[bool](t, r.db, `SELECT count(lane) > 0 FROM tailrace.sagas`), "some steps came early")
			require.Equal(t, 5, testenv.Value[int](t, r.db, `SELECT count(DISTINCT part) FROM public.journal`), "each function has run")
		})
	}
}

func newRace(t *testing.T, seed uint64) *race {
	r := &race{rig: newRigOn(t, testenv.FakeKafka(t, kfake.GroupMinSessionTimeout(time.Millisecond)), 2), random: rand.New(rand.NewPCG(seed, 16)), moves: map[string][]move{}}
	r.cfg.Kafka.SessionTimeout, r.cfg.Forwarder.LeaseTTL, r.cfg.ShutdownTimeout = 3*time.Second, 2*time.Second, time.Second
	keyed := outbox.KeyedBy("race", func(m move) string { return m.Saga })
	r.starts = outbox.Define(r.steps.Topic(), "Begun", keyed)
	for _, topic := range []string{r.steps.Topic(), r.kafka.Topic(t, 2), r.kafka.Topic(t, 2)} {
		r.kinds = append(r.kinds, outbox.Define(topic, "Moved", keyed))
	}
	testenv.Exec(t, r.db, `CREATE TABLE public.journal (seq serial, saga text, part text, n int, runs int, at timestamptz DEFAULT clock_timestamp())`)
	return r
}

// plan returns the events of a few sagas at a time, interleaved. A start can be any of its saga's first three.
func (r *race) plan(sagas int) (events []outbox.Event) {
	pick := func(of ...string) string { return of[r.random.IntN(len(of))] }
	for first := 0; first < sagas; first += 5 {
		startAt := [5]int{}
		for n := range 8 {
			for i := range startAt {
				m := move{
					Saga: fmt.Sprint("saga-", first+i), N: n, Topic: r.random.IntN(len(r.kinds)), Deadline: pick("first", "second"),
					Action: pick("set", "set", "set", "set", "set", "cancel", "cancel", "nothing", "nothing", "end"),
					After:  time.Duration(r.random.IntN(4)) * 30 * time.Millisecond,
					Fault:  pick("error", "panic", "disconnect", "", "", "", "", "", "", "", "", "", "", "", "", ""),
				}
				if n == 0 {
					startAt[i] = r.random.IntN(3)
				}
				kind := r.kinds[m.Topic]
				if n == startAt[i] {
					kind, m.Topic = r.starts, -1
				}
				r.moves[m.Saga], events = append(r.moves[m.Saga], m), append(events, kind.New(m))
			}
		}
	}
	return events
}

// startInstance returns what makes the instance lose its database for good, in mid-work.
func (r *race) startInstance() (crash func()) {
	cfg := r.cfg
	proxy, url := testenv.ProxyDatabase(r, cfg.DatabaseURL)
	cfg.DatabaseURL = url
	db, err := app.Open(cfg)
	require.NoError(r, err)
	db.SetMaxOpenConns(8)
	r.Cleanup(func() { db.Close() })
	a, err := app.New(db, cfg)
	require.NoError(r, err)
	parts := []app.SagaPart[tally]{app.Start(r.starts, r.play("start"))}
	for _, kind := range r.kinds {
		parts = append(parts, app.Step(kind, r.play("step")), app.AfterEnd(kind, r.play("after")))
	}
	for _, name := range []string{"first", "second"} {
		parts = append(parts, app.OnDeadline(name, func(ctx context.Context, tx *app.Tx, s *app.State[tally]) error {
			return r.play(name)(ctx, tx, s, move{N: -1})
		}))
	}
	a.Handle("race", app.Saga(parts...), app.Concurrency(3), app.Timeout(2*time.Second))
	stop := testenv.Background(r, func(ctx context.Context) error {
		if err := a.Run(ctx); !errors.Is(err, app.ErrShutdownTimeout) {
			return err
		}
		return nil
	})
	select {
	case <-a.Running():
	case <-time.After(time.Minute):
		require.NoError(r, stop())
	}
	return func() {
		proxy.Refuse()
		require.NoError(r, stop())
	}
}

func (r *race) play(part string) func(context.Context, *app.Tx, *app.State[tally], move) error {
	return func(ctx context.Context, tx *app.Tx, s *app.State[tally], m move) error {
		if _, err := tx.ExecContext(ctx, `INSERT INTO public.journal (saga, part, n, runs) VALUES ($1, $2, $3, $4)`, s.ID(), part, m.N, s.Data.Runs); err != nil {
			return err
		}
		s.Data.Runs++
		switch {
		case part == "after":
		case m.Action == "set":
			s.Deadline(m.Deadline, m.After)
		case m.Action == "cancel":
			s.CancelDeadline(m.Deadline)
		case m.Action == "end":
			s.End()
		}
		if _, again := r.faulted.LoadOrStore(m, true); again {
			return nil
		}
		switch m.Fault {
		case "error":
			return errors.New("on purpose")
		case "panic":
			panic("on purpose")
		case "disconnect":
			_, _ = tx.ExecContext(ctx, `SELECT pg_terminate_backend(pg_backend_pid())`)
		}
		return nil
	}
}

// check replays a saga's journal on the model.
func (r *race) check(saga string) {
	var journal []entry
	require.NoError(r, sqlx.NewDb(r.db, "postgres").Select(&journal, `SELECT saga, part, n, runs, at FROM public.journal WHERE saga = $1 ORDER BY seq`, saga))
	story := fmt.Sprintf("moves %+v\njournal %+v", r.moves[saga], journal)
	phase, due, latest, ran := "start", map[string]time.Time{}, map[int]int{}, 0
	for i, e := range journal {
		require.Equal(r, i, e.Runs, "each function gets the state that the last one left\n%s", story)
		if e.N < 0 {
			require.Contains(r, due, e.Part, "only a deadline that counts runs\n%s", story)
			require.False(r, e.At.Before(due[e.Part]), "no deadline is early\n%s", story)
			delete(due, e.Part)
			continue
		}
		m := r.moves[saga][e.N]
		require.Equal(r, phase, e.Part, story)
		require.LessOrEqual(r, latest[m.Topic], m.N, "a topic's steps run once, in order\n%s", story)
		latest[m.Topic], ran = m.N+1, ran+1
		if phase == "after" {
			continue
		}
		switch phase = "step"; m.Action {
		case "set":
			due[m.Deadline] = e.At.Add(m.After)
		case "cancel":
			delete(due, m.Deadline)
		case "end":
			phase, due = "after", nil
		}
	}
	require.Len(r, r.moves[saga], ran, story)
	require.Empty(r, due, "no deadline is lost\n%s", story)
}
