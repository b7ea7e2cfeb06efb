package forwarder_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/internal/wait"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

type fate int

const (
	mustNotBeSent fate = iota // also of an event that never committed
	mayBeSent
	mustBeSent
)

// timer is what its writer knows of a scheduled event.
type timer struct {
	fate           fate
	due, committed time.Time
}

// timerWriter has some names to itself, on keys that it shares with the other writers.
type timerWriter struct {
	*rig
	topic   string
	dice    *rand.Rand
	next    int
	timers  map[int]*timer
	waiting map[string]*timer // by name, unless it has been sent
	// stopped and missed count the cancels that won and lost.
	stopped, missed int
}

// move makes one transaction, and holds it open for a while.
func (w *timerWriter) move(ctx context.Context, out *outbox.Outbox, name string) error {
	tx, err := w.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	n, cancels, stopped := w.next, w.dice.IntN(3) == 0, false
	w.next++
	mine := &timer{due: time.Now().Add(time.Duration(w.dice.IntN(80)) * time.Millisecond).Truncate(time.Microsecond)}
	w.timers[n] = mine
	if cancels {
		stopped, err = out.Unschedule(ctx, tx, name)
	} else {
		err = out.Publish(ctx, tx, numbered(w.topic, fmt.Sprint("key-", w.dice.IntN(2)), n).At(mine.due).Named(name))
	}
	locked := time.Now()
	wait.Sleep(ctx, time.Duration(w.dice.IntN(25))*time.Millisecond)
	if err != nil || w.dice.IntN(5) == 0 {
		return err
	}
	if err := tx.Commit(); err != nil {
		return err
	}
	switch earlier := w.waiting[name]; {
	case earlier == nil && stopped:
		return fmt.Errorf("a cancel of %s stopped what nobody had scheduled", name)
	case earlier == nil:
	case stopped, !cancels && locked.Before(earlier.due):
		earlier.fate = mustNotBeSent
		w.stopped++
	case cancels:
		w.missed++
	default:
		earlier.fate = mayBeSent
	}
	if delete(w.waiting, name); !cancels {
		mine.fate, mine.committed, w.waiting[name] = mustBeSent, time.Now(), mine
	}
	return nil
}

func TestScheduledEventsSurviveRacesWithCancelsAndCrashes(t *testing.T) {
	t.Parallel()
	const seed, writers, moves = 1, 6, 100
	r := newRig(t, testenv.Kafka(t))
	r.cfg.Forwarder.BatchSize, r.cfg.Forwarder.LeaseTTL = 4, time.Second
	topic := r.kafka.Topic(t, 1)
	out, err := outbox.New(r.cfg)
	require.NoError(t, err)
	url := r.cfg.DatabaseURL + "&application_name=forwarder"
	stop := r.forwardVia(url, r.broker())
	r.forwardVia(url, r.broker())

	all, ctx := errgroup.WithContext(t.Context())
	var team []*timerWriter
	for i := range writers {
		w := &timerWriter{rig: r, topic: topic, dice: rand.New(rand.NewPCG(seed, uint64(i))), next: i * 1_000_000, timers: map[int]*timer{}, waiting: map[string]*timer{}}
		team = append(team, w)
		all.Go(func() (err error) {
			for n := 0; err == nil && (n < moves || w.stopped == 0 || w.missed == 0); n++ {
				err = w.move(ctx, out, fmt.Sprint(i, "/", w.dice.IntN(4)))
			}
			return err
		})
	}
	for dice, crashes := rand.New(rand.NewPCG(seed, writers)), 0; crashes < 6 && wait.Sleep(ctx, time.Duration(dice.IntN(300))*time.Millisecond); crashes++ {
		if dice.IntN(2) == 0 {
			testenv.Exec(t, r.db, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'forwarder'`)
			continue
		}
		require.NoError(t, stop())
		stop = r.forwardVia(url, r.broker())
	}
	require.NoError(t, all.Wait())
	testenv.Until(t, r.db, `SELECT bool_and(status = 'PUBLISHED') FROM tailrace.events`)

	sent, byKey := map[*timer]bool{}, map[string][]*timer{}
	for _, record := range r.kafka.ReadAll(t, topic) {
		n, _ := strconv.Atoi(string(record.Value))
		got := team[n/1_000_000].timers[n]
		if sent[got] {
			continue
		}
		require.NotEqual(t, mustNotBeSent, got.fate, "event %d was cancelled, replaced or rolled back", n)
		require.False(t, record.Timestamp.Before(got.due.Truncate(time.Millisecond)), "event %d was early", n)
		// An event that was committed after its time counts as due then.
		for _, before := range byKey[string(record.Key)] {
			require.False(t, got.due.Before(before.due) && got.committed.Before(before.due), "event %d was overtaken by one that was due later", n)
		}
		sent[got], byKey[string(record.Key)] = true, append(byKey[string(record.Key)], got)
	}
	for _, w := range team {
		for n, timer := range w.timers {
			require.True(t, sent[timer] || timer.fate != mustBeSent, "event %d was neither sent nor cancelled", n)
		}
	}
}
