package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/lib/pq"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

func (r *rig) readHistory(ctx context.Context) (h history, err error) {
	h.ledger, h.grown, h.undone = r.ledger.snapshot(), r.grown, r.undone
	if h.timerMoves, err = r.readTimerMoves(ctx); err != nil {
		return h, err
	}
	if h.effects, err = readEffects(ctx, r.consuming.db, "0"); err != nil {
		return h, fmt.Errorf("read the handlers' effects: %w", err)
	}
	if h.records, h.firings, err = r.readBroker(ctx); err != nil {
		return h, fmt.Errorf("read the broker: %w", err)
	}
	h.records = withoutUndone(h.records, r.undone)
	return h, nil
}

// readEffects returns what each handler has applied, in order, from a transaction id on.
func readEffects(ctx context.Context, db *sqlx.DB, since string) (map[string][]int64, error) {
	var rows []struct {
		ID      int64
		Handler string
		Events  pq.Int64Array
	}
	err := db.SelectContext(ctx, &rows, `
		WITH recent AS MATERIALIZED (SELECT id, handler, events FROM effects WHERE xid >= $1::text::xid8)
		SELECT * FROM recent ORDER BY id`, since)
	effects := map[string][]int64{}
	for _, row := range rows {
		effects[row.Handler] = append(effects[row.Handler], row.Events...)
	}
	return effects, err
}

// readBroker reads every partition from its start to its end, with a client that
// shares no code with Tailrace's.
func (r *rig) readBroker(ctx context.Context) (records []record, firings []firing, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*defaultStallTimeout)
	defer cancel()
	topics := slices.Collect(maps.Keys(partitions))
	ends, err := r.cluster.ListEndOffsets(ctx, topics...)
	if err := errors.Join(err, ends.Error()); err != nil {
		return nil, nil, err
	}
	var left int64 // nothing is compacted or expires, so every offset has a record
	ends.Each(func(end kadm.ListedOffset) { left += end.Offset })

	client, err := kgo.NewClient(kgo.SeedBrokers(r.kafka.Addrs()...), kgo.ConsumeTopics(topics...), kgo.DisableClientMetrics())
	if err != nil {
		return nil, nil, err
	}
	defer client.Close()
	var all []*kgo.Record
	for left > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, nil, err
		}
		fetches.EachRecord(func(got *kgo.Record) {
			switch {
			case got.Offset >= ends[got.Topic][got.Partition].Offset:
			case got.Topic == topicTimers || got.Topic == topicDeadlines:
				firings, left = append(firings, firingOf(recordOf(got).id, got.Value, got.Timestamp)), left-1
			default:
				all, left = append(all, got), left-1
			}
		})
	}
	for _, got := range inOrderOfSending(all) {
		records = append(records, recordOf(got))
	}
	return records, firings, nil
}

// inOrderOfSending merges the partitions by their records' times, and keeps each
// partition's own order. All forwarders share this machine's clock.
func inOrderOfSending(records []*kgo.Record) []*kgo.Record {
	type partition struct {
		topic string
		id    int32
	}
	latest := map[partition]time.Time{}
	for _, got := range records {
		in := partition{got.Topic, got.Partition}
		if got.Timestamp.Before(latest[in]) {
			got.Timestamp = latest[in]
		}
		latest[in] = got.Timestamp
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return a.Timestamp.Compare(b.Timestamp) })
	return records
}

func recordOf(got *kgo.Record) record {
	rec := record{topic: got.Topic, partition: got.Partition, step: step{N: -1}}
	if json.Unmarshal(got.Value, &rec.step) != nil || rec.key() != string(got.Key) {
		rec.N = -1
	}
	for _, h := range got.Headers {
		if h.Key == "ce_id" {
			rec.id = string(h.Value)
		}
	}
	return rec
}
