package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/outbox"
)

const (
	// The writers schedule on topicTimers, and the ordinary handler on topicDeadlines.
	topicTimers    = "timers"
	topicDeadlines = "deadlines"

	timersPerGroup = 4
	// longestTimer is about the time between two moves on one name, so that they race the release.
	longestTimer = 1500 * time.Millisecond
)

// Each move commits with its row here, so a restore takes both away or neither.
const timerMovesTable = `
	CREATE TABLE timer_moves (
		n       bigserial PRIMARY KEY,
		name    text NOT NULL,
		id      text NOT NULL,
		due     timestamptz NOT NULL,
		stopped boolean NOT NULL,
		done    timestamptz NOT NULL DEFAULT clock_timestamp())`

// timerMove is one committed call: it scheduled the event ID, or else it cancelled.
type timerMove struct {
	Name, ID string
	// Due is no later than the event's due time, and Done no earlier than the call's end.
	Due, Done time.Time
	Stopped   bool
}

// timer is the payload of a scheduled event. All processes share this machine's clock.
type timer struct {
	Name string    `json:"name"`
	Due  time.Time `json:"due"`
}

// moveTimer schedules, replaces or cancels. Its callers take turns on each name.
func moveTimer(ctx context.Context, tx *app.Tx, topic, name string) (err error) {
	delay := rand.N(longestTimer)
	move := timerMove{Name: name, Due: time.Now().Add(delay).Truncate(time.Microsecond)}
	value := timer{name, move.Due}
	event := outbox.Define(topic, "Timer", outbox.KeyedBy("timer", func(t timer) string { return t.Name })).New(value).Named(name)
	switch rand.IntN(5) {
	case 0:
		move.ID, err = event.ID, tx.Publish(ctx, event.After(delay))
	case 1:
		move.ID, err = event.ID, tx.Publish(ctx, event.At(move.Due))
	case 2:
		err = tx.GetContext(ctx, &move.ID, `SELECT tailrace.schedule($1, $2, $3, 'timer', $1, 'Timer', $4)`, name, move.Due, topic, string(event.Payload))
	default:
		move.Stopped, err = tx.Unschedule(ctx, name)
	}
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, `INSERT INTO timer_moves (name, id, due, stopped) VALUES ($1, $2, $3, $4)`, name, move.ID, move.Due, move.Stopped)
	return err
}

func moveTimersOfGroup(ctx context.Context, tx *app.Tx, group int32) error {
	for i := range timersPerGroup {
		if err := moveTimer(ctx, tx, topicTimers, fmt.Sprint("timer-", group, "-", i)); err != nil {
			return err
		}
	}
	return nil
}

func (r *rig) readTimerMoves(ctx context.Context) (all []timerMove, err error) {
	for _, d := range []*database{r.database, r.consuming} {
		var moves []timerMove
		if err := d.db.SelectContext(ctx, &moves, `SELECT name, id, due, stopped, done FROM timer_moves ORDER BY n`); err != nil {
			return nil, fmt.Errorf("read what the %s scheduled: %w", d.name, err)
		}
		all = append(all, moves...)
	}
	return all, nil
}

// firing is a scheduled event as the broker holds it.
type firing struct {
	id        string
	due, sent time.Time
}

func firingOf(id string, payload []byte, sent time.Time) firing {
	var t timer
	if json.Unmarshal(payload, &t) != nil {
		id = "" // which no move has
	}
	return firing{id, t.Due, sent}
}

// checkTimers holds the broker to what each call answered. Of an event whose release a
// restore has undone, the database no longer knows that it was sent, so it can be cancelled after all.
func checkTimers(moves []timerMove, firings []firing, undone map[string]bool) (t tally, stopped int) {
	sent := map[string]bool{}
	for _, f := range firings {
		if sent[f.id] = true; f.sent.Before(f.due.Truncate(time.Millisecond)) {
			t.note(&t.early, "event %s was sent %s early", f.id, f.due.Sub(f.sent))
		}
	}
	scheduled, waiting := map[string]bool{}, map[string]timerMove{}
	owe := func(m timerMove) {
		if t.owed++; !sent[m.ID] {
			t.note(&t.lost, "event %s of %s never came", m.ID, m.Name)
		}
	}
	for _, m := range moves {
		earlier, waits := waiting[m.Name]
		switch isCancel := m.ID == ""; {
		case m.Stopped && !waits:
			t.note(&t.phantom, "a cancel of %s stopped an event that nobody had scheduled", m.Name)
		case !waits:
		case m.Stopped || !isCancel && m.Done.Before(earlier.Due): // a later replacement may have lost the race
			if stopped++; sent[earlier.ID] && !undone[earlier.ID] {
				t.note(&t.afterCancel, "event %s of %s was sent, though it was cancelled or replaced", earlier.ID, m.Name)
			}
		case isCancel:
			owe(earlier)
		}
		if delete(waiting, m.Name); m.ID != "" {
			scheduled[m.ID], waiting[m.Name] = true, m
		}
	}
	for _, m := range waiting {
		owe(m)
	}
	for id := range sent {
		if !scheduled[id] && !undone[id] {
			t.note(&t.phantom, "event %s came, but its scheduling never committed", id)
		}
	}
	return t, stopped
}

// releaseWithoutLocks is the release that most people write first: it copies the due events
// that it can see, among them those that an open transaction has cancelled.
func releaseWithoutLocks(ctx context.Context, r *rig) error {
	r.announce("copy due events to the outbox without locking them")
	return r.awaitCount(ctx, r.db, "a cancel to race the copy", `
		WITH copied AS (
			INSERT INTO tailrace.outbox_events (id, topic, aggregate_id, payload)
			SELECT id, topic, aggregate_id, payload FROM tailrace.scheduled_events WHERE due_at <= now())
		SELECT 2 - count(*) FROM (SELECT id, lead(stopped) OVER (PARTITION BY name ORDER BY n) AS stopped FROM timer_moves) m
		WHERE stopped AND id IN (SELECT id FROM tailrace.outbox_history WHERE topic = $1)`, topicTimers)
}
