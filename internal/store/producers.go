package store

import (
	"context"
	"database/sql"
	"errors"
	"math"
)

// Producers is the table of the forwarders' producer ids, one for each Kafka cluster.
type Producers struct {
	db    *DB
	lease *Lease
}

// Producer is the identity under which Kafka numbers a writer's batches.
type Producer struct {
	ID    int64 `db:"producer_id"`
	Epoch int16 `db:"epoch"`
}

// Advance raises the epoch by step. It reports false if the cluster has no
// producer id yet, or its epochs have run out.
func (p *Producers) Advance(ctx context.Context, fence int64, cluster string, step int) (next Producer, ok bool, err error) {
	err = p.lease.fencedDurably(ctx, fence, func(ctx context.Context, tx Tx) error {
		return tx.GetContext(ctx, &next, p.db.sql(`
			UPDATE {schema}.producers SET epoch = epoch + $2 WHERE cluster = $1 AND epoch + $2 < $3
			RETURNING producer_id, epoch`), cluster, step, math.MaxInt16)
	})
	if errors.Is(err, sql.ErrNoRows) {
		return Producer{}, false, nil
	}
	return next, err == nil, err
}

// Replace stores a new producer id for the cluster.
func (p *Producers) Replace(ctx context.Context, fence int64, cluster string, with Producer) error {
	return p.lease.fencedDurably(ctx, fence, func(ctx context.Context, tx Tx) error {
		_, err := p.db.execIn(ctx, tx, `
			INSERT INTO {schema}.producers (cluster, producer_id, epoch) VALUES ($1, $2, $3)
			ON CONFLICT (cluster) DO UPDATE SET producer_id = excluded.producer_id, epoch = excluded.epoch`, cluster, with.ID, with.Epoch)
		return err
	})
}
