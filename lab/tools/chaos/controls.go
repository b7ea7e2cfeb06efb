package main

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/outbox"
)

const (
	// The provider is down for the first outageLength of every outageEvery, by the clock
	// that all the processes share.
	outageEvery, outageLength = 15 * time.Second, 2 * time.Second
	// One call in throttleEvery asks for a pause of throttleLength.
	throttleEvery, throttleLength = 250, 400 * time.Millisecond
	// callsPerSecond is well above the events on topicShared, so that the handler can catch up.
	callsPerSecond = 500
)

// callerRoute is for the handler that has every control. It stores what its provider answers.
func callerRoute() func(outbox.Definition[step]) app.HandlerOption {
	caller := &fickle{name: handlerCaller, stubbornEvery: 521}
	return func(kind outbox.Definition[step]) app.HandlerOption {
		return app.OnCallThen(kind, callProvider, func(ctx context.Context, tx *app.Tx, _ step, answer int64) error {
			return caller.apply(ctx, tx, answer)
		})
	}
}

func callProvider(_ context.Context, _ string, s step) (answer int64, err error) {
	switch {
	case time.Since(time.Now().Truncate(outageEvery)) < outageLength:
		return 0, errors.New("the provider is down")
	case rand.IntN(throttleEvery) == 0:
		return 0, app.PauseFor(errors.New("too many requests"), throttleLength)
	}
	return s.N, nil
}

// pauser pauses one handler in each round. It has dice of its own, which leave the seed's faults alone.
type pauser struct {
	dice     *rand.Rand
	handlers deck
	rounds   int
}

// during runs round with a handler paused. Every other pause runs out among the faults,
// and the rest outlast them, so that a process which was killed starts up paused.
func (p *pauser) during(ctx context.Context, r *rig, round func(context.Context, *rig) error) error {
	names := slices.Sorted(maps.Keys(reads))
	handler, change := names[p.handlers.next(p.dice, len(names))], admin.Change{Actor: "chaos", Reason: "a round of faults"}
	var lasts time.Duration
	if p.rounds++; p.rounds%2 == 1 {
		lasts = shortestFault + time.Duration(p.dice.Int64N(int64(stagger)))
		r.say("pausing the %s handler for %.1fs", handler, lasts.Seconds())
	} else {
		r.say("pausing the %s handler for this round", handler)
	}
	if _, err := r.consuming.operator.Pause(ctx, handler, lasts, change); err != nil {
		return err
	}
	if err := round(ctx, r); err != nil || lasts > 0 {
		return err
	}
	return r.await(ctx, "the resume", func(ctx context.Context) (int, error) {
		_, err := r.consuming.operator.Resume(ctx, handler, change)
		return 0, err
	})
}
