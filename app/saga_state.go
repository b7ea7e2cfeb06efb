package app

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/outbox"
)

// State is one saga, while one of its functions runs. What the function does to it is
// stored if that returns nil.
type State[S any] struct {
	// Data is the saga's own, to read and to change.
	Data S

	id      string
	ended   bool
	routed  []string // the deadlines that have a function
	changes map[string]deadlineChange
	mistake error
}

// deadlineChange gives a deadline's event its time. Nil cancels the deadline.
type deadlineChange func(outbox.Event) outbox.Event

// deadlinePayload is the payload of a deadline's event, whose key is the saga's id.
type deadlinePayload struct {
	Token string `json:"token"`
}

// ID returns the saga's id.
func (s *State[S]) ID() string { return s.id }

// Deadline has the function of [OnDeadline] for name run after d, by the database's clock.
// It replaces a deadline of that name. A name with no such function makes the event a dead letter.
func (s *State[S]) Deadline(name string, d time.Duration) {
	s.change(name, func(e outbox.Event) outbox.Event { return e.After(d) })
}

// DeadlineAt is [State.Deadline] for a point in time.
func (s *State[S]) DeadlineAt(name string, t time.Time) {
	s.change(name, func(e outbox.Event) outbox.Event { return e.At(t) })
}

// CancelDeadline keeps the function of a deadline from running, even if it is due already.
func (s *State[S]) CancelDeadline(name string) { s.change(name, nil) }

// End ends the saga, and cancels its deadlines. Later events go to [AfterEnd].
func (s *State[S]) End() { s.ended = true }

func (s *State[S]) change(name string, change deadlineChange) {
	switch {
	case !slices.Contains(s.routed, name):
		s.mistake = errors.Join(s.mistake, fmt.Errorf("the saga has no app.OnDeadline for %q: add one, or use one of %q", text.Clip(name, 110), s.routed))
	case s.ended && change != nil:
		s.mistake = errors.Join(s.mistake, fmt.Errorf("deadline %q was set after the saga's end, and would never run: leave one of the two out", name))
	default:
		s.changes[name] = change
	}
}

// applyDeadlines schedules and cancels the deadlines' events, and brings counting up to date.
func (s *State[S]) applyDeadlines(ctx context.Context, tx *Tx, key store.SagaKey, topic string, counting store.SagaDeadlines) error {
	if s.ended {
		clear(s.changes)
		for name := range counting {
			s.changes[name] = nil
		}
	}
	var events []outbox.Event
	for _, name := range slices.Sorted(maps.Keys(s.changes)) {
		if change := s.changes[name]; change != nil {
			deadline := store.SagaDeadline{Token: rand.Text(), Schedule: scheduleName(key, name)}
			payload, _ := json.Marshal(deadlinePayload{deadline.Token}) // a string always encodes
			event := outbox.Event{Topic: topic, Type: name, AggregateID: key.ID, ContentType: "application/json", Payload: payload}
			counting[name], events = deadline, append(events, change(event).Named(deadline.Schedule))
		} else if deadline, isSet := counting[name]; isSet {
			// If its event has left, it will find that its token no longer counts.
			delete(counting, name)
			if _, err := tx.Unschedule(ctx, deadline.Schedule); err != nil {
				return err
			}
		}
	}
	if len(events) == 0 {
		return nil
	}
	return tx.Publish(ctx, events...)
}

// scheduleName has a digest for the id, which may be long, or one that is later erased.
func scheduleName(key store.SagaKey, deadline string) string {
	return fmt.Sprintf("tailrace/saga/%d/%s/%x", key.Handler, deadline, sha256.Sum256([]byte(key.ID)))
}
