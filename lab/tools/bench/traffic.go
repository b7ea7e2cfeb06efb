package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/jmoiron/sqlx"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
)

const (
	// startLimit bounds the steps that set a load up, and finishLimit the wait for what a load has left over.
	startLimit  = 2 * time.Minute
	finishLimit = 20 * time.Second
)

// traffic sends events to a service, and follows what its instances do with them.
// One goroutine does both, in [traffic.run].
type traffic struct {
	*trial
	*journal
	service   service
	instances map[int]*child // by process id, those that should be running
	producer  *kgo.Client
	refused   chan error
	ops       *admin.Admin

	// keys is how many keys the events take in turn; with none, each has its own.
	keys  int
	bytes int
	bad   bool // the events that are sent now fail by themselves
	// takes gives the events whose call is not of the usual length.
	takes func(n int) time.Duration
	// every is the time between events while run runs; with none, it sends nothing.
	every time.Duration
	due   time.Time
}

// loadFunc puts a service under load. It need not see the last events handled.
type loadFunc func(context.Context, *traffic) ([]sample, error)

// underLoad measures s, lets it finish, and checks its work. What the check
// counts goes in the last sample.
func underLoad(s service, measure loadFunc) runFunc {
	return func(ctx context.Context, t *trial) ([]sample, error) {
		tr, err := t.newTraffic(ctx, s)
		if err != nil {
			return nil, err
		}
		samples, err := measure(ctx, tr)
		if err != nil {
			return nil, err
		}
		return samples, tr.finish(ctx, &samples[len(samples)-1])
	}
}

func (t *trial) newTraffic(ctx context.Context, s service) (_ *traffic, err error) {
	s.Name, s.Handlers = t.id+".load.", max(s.Handlers, 1)
	if s.Dir, err = os.MkdirTemp(t.dir, "load"); err != nil {
		return nil, err
	}
	tr := &traffic{trial: t, service: s, instances: map[int]*child{}, refused: make(chan error, 1), bytes: usual.Bytes}
	if tr.journal, err = createJournal(filepath.Join(s.Dir, journalFile), s.Handlers); err != nil {
		return nil, err
	}
	t.cleanup(func() { tr.file.Close() })
	if tr.producer, err = kgo.NewClient(kgo.SeedBrokers(t.cfg.Kafka.Brokers...), kgo.ProducerLinger(0),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(kgo.NoCompression())); err != nil {
		return nil, err
	}
	t.cleanup(tr.producer.Close)
	if tr.ops, err = admin.New(t.db, config.Config{Logger: t.cfg.Logger}); err != nil {
		return nil, err
	}
	topics := make([]string, 2+s.Idle)
	for i := range topics {
		topics[i] = s.topic(i)
	}
	_, err = t.db.ExecContext(ctx, `CREATE TABLE writes (seq bigserial PRIMARY KEY, handler integer NOT NULL, n integer NOT NULL)`)
	return tr, errors.Join(err, tailraceTable.create(ctx, t), t.bus.create(ctx, topics), tr.setProvider(providerUp))
}

func (tr *traffic) setProvider(state providerState) error {
	return job{Dir: tr.service.Dir}.mark(providerFile, string(state))
}

func (tr *traffic) startInstance(ctx context.Context) error {
	c, err := tr.startChild(ctx, job{
		Program: "service", Service: tr.service, Profile: tr.profile, DatabaseURL: tr.cfg.DatabaseURL, Brokers: tr.cfg.Kafka.Brokers,
	})
	if err != nil {
		return err
	}
	tr.instances[c.PID()] = c
	c.begin()
	return nil
}

func (tr *traffic) stopInstances() {
	for _, c := range tr.instances {
		c.end()
	}
	clear(tr.instances)
}

// warmUp starts an instance, and returns once it has handled an event of each partition.
func (tr *traffic) warmUp(ctx context.Context) error {
	if err := tr.startInstance(ctx); err != nil {
		return err
	}
	return tr.await(ctx, "handle its first events", tr.allHandled(tr.send(ctx, tr.partitions)))
}

// send sends the next events at once.
func (tr *traffic) send(ctx context.Context, count int) span {
	from := len(tr.events)
	for n := from; n < from+count; n++ {
		key, takes := n, time.Duration(0)
		if tr.keys > 0 {
			key %= tr.keys
		}
		if tr.takes != nil {
			takes = tr.takes(n)
		}
		tr.sendOne(ctx, key, takes)
	}
	return tr.since(from)
}

// sendOne deals the keys to the partitions in turn. By a hash, the fullest
// partition would decide each result, and no ideal could be stated.
func (tr *traffic) sendOne(ctx context.Context, key int, takes time.Duration) {
	e := sentEvent{key: key, partition: key % tr.partitions, at: time.Now(), long: takes > 0}
	payload, _ := json.Marshal(task{N: len(tr.events), Takes: takes, Bad: tr.bad, Pad: padding()[:tr.bytes]}) // numbers and text always encode
	tr.add(e)
	tr.producer.Produce(ctx, &kgo.Record{
		Topic: tr.service.topic(0), Partition: int32(e.partition), Key: []byte(strconv.Itoa(key)), Value: payload,
		Headers: []kgo.RecordHeader{
			{Key: "_watermill_message_uuid", Value: []byte(uuid.Must(uuid.NewV7()).String())},
			{Key: "ce_type", Value: []byte(eventType)},
		},
	}, func(_ *kgo.Record, err error) {
		if err != nil && len(tr.refused) == 0 { // the client makes these calls one at a time
			tr.refused <- err
		}
	})
}

// pace sets the events a second that run sends.
func (tr *traffic) pace(perSecond int) {
	tr.every, tr.due = time.Second/time.Duration(perSecond), time.Now()
}

// run keeps the traffic going until done, which may be nil, says so, or for
// limit. It reports whether done ended it.
func (tr *traffic) run(ctx context.Context, limit time.Duration, done func() bool) (bool, error) {
	for end := time.Now().Add(limit); ; {
		for ; tr.every > 0 && tr.due.Before(time.Now()); tr.due = tr.due.Add(tr.every) {
			tr.send(ctx, 1)
		}
		if err := tr.read(); err != nil {
			return false, err
		}
		if yes := done != nil && done(); yes || time.Now().After(end) {
			return yes, nil
		}
		for _, c := range tr.instances {
			if !c.Running() {
				return false, errors.Join(errors.New("the service ended early"), c.Wait(ctx))
			}
		}
		select {
		case <-time.After(lookEvery):
		case err := <-tr.refused:
			return false, fmt.Errorf("send an event: %w", err)
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
}

// await is run for a step without which there is nothing to measure.
func (tr *traffic) await(ctx context.Context, what string, done func() bool) error {
	yes, err := tr.run(ctx, startLimit, done)
	if err == nil && !yes {
		return fmt.Errorf("the service did not %s within %s", what, startLimit)
	}
	return err
}

// stuck returns the condition that the inbox has just so many parked, held and dead messages.
func (tr *traffic) stuck(ctx context.Context, count int) func() bool {
	return func() bool {
		status, err := tr.ops.Status(ctx)
		return err == nil && int(status.Parked+status.Held+status.Dead) == count
	}
}

// finish takes every delay away, so that even a service far behind can be checked to its last event.
func (tr *traffic) finish(ctx context.Context, s *sample) error {
	tr.every = 0
	if tr.databaseProxy != nil {
		tr.databaseProxy.Heal()
	}
	if err := tr.setProvider(providerInstant); err != nil {
		return err
	}
	handled, resolved := tr.allHandled(tr.since(0)), tr.stuck(ctx, 0)
	finished, err := tr.run(ctx, finishLimit, func() bool { return handled() && resolved() })
	if err != nil {
		return err
	}
	tr.stopInstances()
	if err := tr.read(); err != nil {
		return err
	}
	repeats, missing, err := tr.checkCalls()
	if err == nil && tr.service.InTx {
		err = tr.checkWrites(ctx, finished)
	}
	s.noteUnless(finished, fmt.Sprintf("checked unfinished, with %s never handled", thousands(missing)))
	s.set(repeatedCalls, float64(repeats))
	return err
}

// checkWrites checks that each handler committed one row for each event, in each key's order.
func (tr *traffic) checkWrites(ctx context.Context, finished bool) error {
	for h := range tr.service.Handlers {
		var written []int
		if err := sqlx.NewDb(tr.db, "postgres").SelectContext(ctx, &written, `SELECT n FROM writes WHERE handler = $1 ORDER BY seq`, h); err != nil {
			return err
		}
		switch repeats, missing, err := tr.checkOrder(written); {
		case err != nil:
			return err
		case repeats > 0 || finished && missing > 0:
			return fmt.Errorf("%d events were written twice, and %d never", repeats, missing)
		}
	}
	return nil
}
