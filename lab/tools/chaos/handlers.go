package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/lib/pq"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/outbox"
)

// stubbornFor outlasts the quick attempts and the halving of a batch, so that the
// message is parked and its key is held.
const stubbornFor = 500 * time.Millisecond

var errRandom = errors.New("a random failure")

// addHandlers gives a the four kinds of handler, with the routes of a version.
func addHandlers(a *app.App, version int, extra ...app.HandlerOption) {
	handle := func(name string, route func(outbox.Definition[step]) app.HandlerOption, options ...app.HandlerOption) {
		for v := range version + 1 {
			options = append(options, route(stepsOn(topicShared, v)))
		}
		a.Handle(name, append(options, extra...)...)
	}

	handle(handlerCaller, callerRoute(), app.Concurrency(4), app.MaxInFlight(6), app.RateLimit(callsPerSecond, time.Second))

	ordinary := &fickle{name: handlerOrdinary, stubbornEvery: 503}
	handle(ordinary.name, func(kind outbox.Definition[step]) app.HandlerOption {
		return app.On(kind, func(ctx context.Context, tx *app.Tx, s step) error {
			if err := tx.Publish(ctx, stepsOn(topicEchoes, 0).New(s)); err != nil {
				return err
			}
			if s.Key%keysPerGroup == 0 { // a hot key, whose next event comes in time to race the timer
				if err := moveTimer(ctx, tx, topicDeadlines, s.key()); err != nil {
					return err
				}
			}
			return ordinary.apply(ctx, tx, s.N)
		})
	})

	concurrent := &fickle{name: handlerConcurrent, stubbornEvery: 509}
	handle(concurrent.name, func(kind outbox.Definition[step]) app.HandlerOption {
		return app.On(kind, func(ctx context.Context, tx *app.Tx, s step) error { return concurrent.apply(ctx, tx, s.N) })
	}, app.Concurrency(4))

	batch := &fickle{name: handlerBatch, stubbornEvery: 4999}
	inBatches := func(kind outbox.Definition[step]) app.HandlerOption {
		return app.OnBatch(kind, func(ctx context.Context, tx *app.Tx, received []app.Received[step]) error {
			events := make([]int64, len(received))
			for i, r := range received {
				events[i] = r.Value.N
			}
			return batch.apply(ctx, tx, events...)
		})
	}
	handle(batch.name, inBatches, inBatches(stepsOn(topicBulk, 0)))
}

// fickle is a handler's work. It fails only after its write, which must then be undone.
type fickle struct {
	name string
	// An event whose number is a multiple of stubbornEvery fails for stubbornFor
	// in each process.
	stubbornEvery int64
	firstSeen     sync.Map // from such a number to a time
}

func (f *fickle) apply(ctx context.Context, tx *app.Tx, events ...int64) error {
	if _, err := tx.ExecContext(ctx, `INSERT INTO effects (handler, events) VALUES ($1, $2)`, f.name, pq.Int64Array(events)); err != nil {
		return err
	}
	for _, n := range events {
		if n%f.stubbornEvery != 0 {
			continue
		}
		if seen, _ := f.firstSeen.LoadOrStore(n, time.Now()); time.Since(seen.(time.Time)) < stubbornFor {
			return errors.New("a stubborn failure")
		}
	}
	switch roll := rand.IntN(2000); {
	case roll == 0:
		return middleware.Permanent(errRandom)
	case roll < 5:
		panic(errRandom)
	case roll < 20:
		return errRandom
	}
	return nil
}
