package forwarder_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/forwarder"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

type watcherFunc func(ctx context.Context, started, committed func()) error

func (f watcherFunc) Watch(ctx context.Context, started, committed func()) error {
	return f(ctx, started, committed)
}

func TestWatcherThatTellsOfNothingOnlyDelaysEvents(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	r.cfg.Source, r.cfg.Forwarder.LeaseTTL = config.SourceCDC, 3*time.Second
	topic := r.kafka.Topic(t, 1)
	r.forward(noSweep, forwarder.WithWatcher(watcherFunc(func(ctx context.Context, started, _ func()) error {
		started()
		<-ctx.Done()
		return nil
	})))
	for n := range 2 {
		r.publish(numbered(topic, "k", n))
		r.unsent(0)
		r.renewed() // the reader is at rest by now
	}
	r.arrivedInOrder(topic, 2)
}

func TestWatchersErrorIsReportedWhateverBytesItHas(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	r.cfg.Source = config.SourceCDC
	r.forward(forwarder.WithWatcher(watcherFunc(func(context.Context, func(), func()) error { return errors.New("odd\x00bytes") })))
	testenv.Until(t, r.db, `SELECT report ->> 'source_trouble' LIKE 'odd%bytes' FROM tailrace.lease`)
}
