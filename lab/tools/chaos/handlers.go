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
)

// stubbornFor outlasts the quick attempts and the halving of a batch, so that the
// message is parked and its key is held.
const stubbornFor = 500 * time.Millisecond

var errRandom = errors.New("a random failure")

// addHandlers gives a the four kinds of handler.
func addHandlers(a *app.App, extra ...app.HandlerOption) {
	addCaller(a, extra)
	ordinary := &fickle{name: handlerOrdinary, stubbornEvery: 503}
	a.Handle(ordinary.name, append(extra, app.On(stepsOn(topicShared), func(ctx context.Context, tx *app.Tx, s step) error {
		if err := tx.Publish(ctx, stepsOn(topicEchoes).New(s)); err != nil {
			return err
		}
		return ordinary.apply(ctx, tx, s.N)
	}))...)

	concurrent := &fickle{name: handlerConcurrent, stubbornEvery: 509}
	a.Handle(concurrent.name, append(extra, app.Concurrency(4), app.On(stepsOn(topicShared), func(ctx context.Context, tx *app.Tx, s step) error {
		return concurrent.apply(ctx, tx, s.N)
	}))...)

	batch := &fickle{name: handlerBatch, stubbornEvery: 4999}
	applyBatch := func(ctx context.Context, tx *app.Tx, received []app.Received[step]) error {
		events := make([]int64, len(received))
		for i, r := range received {
			events[i] = r.Value.N
		}
		return batch.apply(ctx, tx, events...)
	}
	a.Handle(batch.name, append(extra, app.OnBatch(stepsOn(topicBulk), applyBatch), app.OnBatch(stepsOn(topicShared), applyBatch))...)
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
