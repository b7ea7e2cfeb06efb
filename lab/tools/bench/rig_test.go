package main

import (
	"context"
	"errors"
	"io"
	"os"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

// TestMain lets the test binary be the benchmark's children too.
func TestMain(m *testing.M) {
	if os.Getenv(jobVariable) != "" {
		main()
		return
	}
	testenv.Main(m)
}

// TestRig has subtests so that they share a server.
func TestRig(t *testing.T) {
	r, err := startRig(t.Context(), options{rounds: 1, shrink: 1, partitions: 2})
	require.NoError(t, err)
	t.Cleanup(r.stop)
	few := workload{Events: 12, Keys: 3, Bytes: 256, Topics: 1}
	try := func(kind brokerKind, run runFunc) error {
		_, err := r.measure(t.Context(), row{broker: kind, contenders: []contender{{run: run}}}, io.Discard)
		return err
	}

	t.Run("a run that loses or reorders an event does not count", func(t *testing.T) {
		for want, damage := range map[string]string{
			"event 11 never arrived":          ` WHERE n <> 11`,
			"event 3 arrived without event 0": ` ORDER BY n = 0, n`,
		} {
			faulty := polling
			faulty.table.insert += damage
			require.ErrorContains(t, try(kafkaOfChoice, drain(faulty, few)), want)
		}
	})

	t.Run("a load is checked to its last event, also one that it did not wait for", func(t *testing.T) {
		sendAfter := func(setUp string) runFunc {
			return underLoad(service{InTx: true}, func(ctx context.Context, tr *traffic) ([]sample, error) {
				_, err := tr.db.ExecContext(ctx, setUp)
				require.NoError(t, errors.Join(err, tr.warmUp(ctx)))
				tr.send(ctx, 6)
				return []sample{{}}, nil
			})
		}
		require.NoError(t, try(kafkaOfChoice, sendAfter(`SELECT`)))
		require.ErrorContains(t, try(kafkaOfChoice, sendAfter(`CREATE RULE lose AS ON INSERT TO writes WHERE NEW.n = 7 DO INSTEAD NOTHING`)), "and 1 never")
	})

	t.Run("a backlog has the rows that publishing makes", func(t *testing.T) {
		for query, into := range map[string]table{
			`SELECT to_jsonb(e) - 'seq' - 'id' - 'created_at' FROM tailrace.outbox_events e ORDER BY seq`:                      tailraceTable,
			`SELECT ((convert_from(payload, 'UTF8')::jsonb - 'uuid'), metadata)::text FROM watermill_outbox ORDER BY "offset"`: stockTable,
		} {
			require.NoError(t, try(noBroker, func(ctx context.Context, tr *trial) ([]sample, error) {
				w := tr.own(few, "orders")
				require.NoError(t, into.create(ctx, tr))
				tx, err := sqlx.NewDb(tr.db, "postgres").Beginx()
				require.NoError(t, err)
				defer tx.Rollback()
				require.NoError(t, fill(ctx, tx, into.insert, w))
				for n := range w.Events {
					require.NoError(t, into.publish(ctx, tx.Tx, []outbox.Event{w.event(n)}))
				}
				var rows []string
				require.NoError(t, tx.Select(&rows, query))
				require.Equal(t, rows[w.Events:], rows[:w.Events])
				return nil, nil
			}))
		}
	})

	t.Run("the limit sends as much as the forwarder", func(t *testing.T) {
		headerSizes := func(of relay) map[string]int {
			sizes := map[string]int{}
			require.NoError(t, try(kafkaOfChoice, func(ctx context.Context, tr *trial) ([]sample, error) {
				_, err := drain(of, few)(ctx, tr)
				require.NoError(t, err)
				client, err := kgo.NewClient(kgo.SeedBrokers(tr.cfg.Kafka.Brokers...), kgo.ConsumeTopics(tr.own(few, "orders").topics()...))
				require.NoError(t, err)
				defer client.Close()
				for _, h := range client.PollRecords(ctx, 1).Records()[0].Headers {
					sizes[h.Key] = len(h.Value)
				}
				sizes[header.Source] -= len(tr.id) // it begins with the database's name
				return nil, nil
			}))
			return sizes
		}
		require.Equal(t, headerSizes(polling), headerSizes(limit))
	})

	t.Run("latency is by the broker's clock, not the producer's", func(t *testing.T) {
		require.NoError(t, try(stampingKafka, func(ctx context.Context, tr *trial) ([]sample, error) {
			w, before := tr.own(few, "orders").withEvents(1), time.Now().Truncate(time.Millisecond)
			require.NoError(t, tr.bus.create(ctx, w.topics()))
			client, err := kgo.NewClient(kgo.SeedBrokers(tr.cfg.Kafka.Brokers...))
			require.NoError(t, err)
			defer client.Close()
			early := &kgo.Record{Topic: w.topic(0), Key: []byte(w.key(0)), Value: w.payload(0), Timestamp: before.Add(-time.Hour)}
			require.NoError(t, client.ProduceSync(ctx, early).FirstErr())
			arrived, err := tr.checkBroker(ctx, w)
			require.NoError(t, err)
			require.WithinRange(t, arrived[0], before, time.Now().Add(time.Millisecond))
			return nil, nil
		}))
	})
}
