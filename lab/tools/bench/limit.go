package main

import (
	"context"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/store"
)

// limit reads the outbox with a cursor and sends it, and that is all: no lease,
// no holes, and no record of what was sent.
var limit = relay{
	table: tailraceTable, start: program("forward-limit"),
	finished: func(_ *trial, c *child, _ workload) []condition { return []condition{c.marked("done")} },
}

// forwardWithNoBookkeeping overlaps reading and sending. It takes one topic only.
func forwardWithNoBookkeeping(ctx context.Context, j job) error {
	cfg, err := j.config().Resolve()
	if err != nil {
		return err
	}
	cluster, err := kafka.New(cfg)
	if err != nil {
		return err
	}
	defer cluster.Close()

	batches := make(chan []*store.Event, 2)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer close(batches)
		return readByCursor(ctx, cfg, batches)
	})
	group.Go(func() error {
		for batch := range batches {
			if err := cluster.PublishBatch(ctx, batch[0].Topic, wireForm(batch)); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

func readByCursor(ctx context.Context, cfg config.Config, batches chan<- []*store.Event) error {
	db, err := app.Open(cfg)
	if err != nil {
		return err
	}
	defer db.Close()
	outbox := store.New(db, cfg.Schema)
	for cursor := int64(0); ; {
		var batch []*store.Event
		err := outbox.Outbox.View(ctx, func(ctx context.Context, view *store.View) (err error) {
			batch, _, err = view.Events(ctx, store.Read{
				Ranges: []store.Range{{Lo: cursor + 1, Hi: store.Unbounded}}, MaxRows: cfg.Forwarder.BatchSize, MaxBytes: cfg.Forwarder.BatchBytes,
			})
			return err
		})
		if err != nil || len(batch) == 0 {
			return err
		}
		cursor = batch[len(batch)-1].Seq
		select {
		case batches <- batch:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// wireForm makes the records that the forwarder would, for the benchmark's own
// events. It allocates as little, or the limit would come out too low.
func wireForm(events []*store.Event) []*broker.Record {
	first := events[0]
	shared := []broker.Header{
		{Key: []byte(header.Type), Value: []byte(first.Type)},
		{Key: []byte(header.Name), Value: []byte(first.Type)},
		{Key: []byte(header.Source), Value: []byte(first.Source)},
		{Key: []byte(header.SpecVersion), Value: []byte("1.0")},
		{Key: []byte(header.ContentType), Value: []byte(first.ContentType)},
		{Key: []byte(header.AggregateType), Value: []byte(first.AggregateType)},
	}
	idName, correlationName, timeName, sequenceName := []byte(header.ID), []byte(header.CorrelationID), []byte(header.Time), []byte(header.Sequence)
	const own, textBytes = 4, 128
	each := len(shared) + own

	records, values := make([]*broker.Record, len(events)), make([]broker.Record, len(events))
	headers, text := make([]broker.Header, 0, each*len(events)), make([]byte, textBytes*len(events))
	for i, e := range events {
		id := append(text[i*textBytes:][:0:textBytes], e.ID...)
		key := append(id[len(id):], e.AggregateID...)
		created := e.CreatedAt.UTC().AppendFormat(key[len(key):], "2006-01-02T15:04:05.000000Z")
		sequence := append(created[len(created):], "00000000000000000000"...)
		digits := strconv.FormatInt(e.Seq, 10)
		copy(sequence[len(sequence)-len(digits):], digits)

		headers = append(append(headers, shared...),
			broker.Header{Key: idName, Value: id}, broker.Header{Key: correlationName, Value: id},
			broker.Header{Key: timeName, Value: created}, broker.Header{Key: sequenceName, Value: sequence})
		values[i] = broker.Record{ID: e.ID, Key: key, Payload: e.Payload, Headers: headers[i*each:]}
		records[i] = &values[i]
	}
	return records
}
