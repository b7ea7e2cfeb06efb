package main

import (
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"github.com/lib/pq"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/outbox"
)

const (
	handlerName  = "effects"
	effectsTable = `CREATE TABLE effects (seq bigserial PRIMARY KEY, began timestamptz NOT NULL DEFAULT now(), n integer NOT NULL)`
)

// order is a payload as a handler decodes it.
type order struct {
	N   int64  `json:"n"`
	Pad string `json:"pad"`
}

// consume times a handler that writes a row for each message, from the start of
// its first transaction to the commit of its last. Joining the group is left out.
func consume(name string, messages int, before ...step) runFunc {
	return func(ctx context.Context, t *trial) ([]sample, error) {
		w := t.own(usual.withEvents(messages), "orders")
		if err := polling.prepare(ctx, t, w, before...); err != nil {
			return nil, err
		}
		_, err := t.db.ExecContext(ctx, effectsTable)
		if err := errors.Join(err, t.produce(ctx, w), t.finishSetUp(ctx)); err != nil {
			return nil, err
		}
		c, err := t.startContender(ctx, name, w)
		if err != nil {
			return nil, err
		}
		watch := t.startWatch(c.Process)
		c.begin()
		s, err := watch.until(ctx, w.Events,
			t.holds(`SELECT last_value >= $1 FROM effects_seq_seq`, w.Events), // cheap, but true before the commit
			t.holds(`SELECT count(*) >= $1 FROM effects`, w.Events))
		if err != nil {
			return nil, err
		}
		c.end()
		var first time.Time
		if err := t.db.QueryRowContext(ctx, `SELECT min(began) FROM effects`).Scan(&first); err != nil {
			return nil, err
		}
		s.Elapsed -= first.Sub(watch.began)
		return []sample{s}, t.checkTable(ctx, w, `SELECT n FROM effects ORDER BY seq`)
	}
}

// produce puts w on its one topic as the forwarder would.
func (t *trial) produce(ctx context.Context, w workload) error {
	cluster, err := kafka.New(t.cfg)
	if err != nil {
		return err
	}
	defer cluster.Close()
	var batch []*store.Event
	for n := range w.Events {
		batch = append(batch, &store.Event{
			Seq: int64(n + 1), CreatedAt: time.Now(), ID: uuid.Must(uuid.NewV7()).String(), Source: t.id, Type: eventType,
			AggregateType: aggregateType, AggregateID: w.key(n), ContentType: contentType, Payload: w.payload(n),
		})
		if len(batch) == 2000 || n == w.Events-1 {
			if err := cluster.PublishBatch(ctx, w.topic(0), wireForm(batch)); err != nil {
				return err
			}
			batch = batch[:0]
		}
	}
	return nil
}

// style is a way to write the handler.
type style func(outbox.Definition[order]) []app.HandlerOption

func consumeWith(s style) func(context.Context, job) error {
	return func(ctx context.Context, j job) error {
		return withApp(j, config.RoleConsumer, func(a *app.App) error {
			a.Handle(handlerName, s(outbox.Define[order](j.Workload.topic(0), eventType))...)
			return a.Run(ctx)
		})
	}
}

func oneByOne(created outbox.Definition[order]) []app.HandlerOption {
	return []app.HandlerOption{app.On(created, func(ctx context.Context, tx *app.Tx, o order) error {
		_, err := tx.ExecContext(ctx, `INSERT INTO effects (n) VALUES ($1)`, o.N)
		return err
	})}
}

func keysAtOnce(created outbox.Definition[order]) []app.HandlerOption {
	return append(oneByOne(created), app.Concurrency(4))
}

func sharedTransaction(created outbox.Definition[order]) []app.HandlerOption {
	return append(oneByOne(created), app.BatchSize(500))
}

func inBatches(created outbox.Definition[order]) []app.HandlerOption {
	return []app.HandlerOption{app.OnBatch(created, func(ctx context.Context, tx *app.Tx, batch []app.Received[order]) error {
		numbers := make(pq.Int64Array, len(batch))
		for i, received := range batch {
			numbers[i] = received.Value.N
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO effects (n) SELECT unnest($1::integer[])`, numbers)
		return err
	})}
}
