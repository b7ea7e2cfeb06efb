package main

import (
	"context"
	"fmt"
)

// This file has the set-up steps that put much in Tailrace's tables before a run.

const heldEvents = 1_000_000

func fillHistory(events int) step {
	return fillTable("tailrace.outbox_history", events, `
		(seq, created_at, finished_at, broker_offset, broker_partition, discarded, id, topic, aggregate_type, aggregate_id,
			event_type, source, content_type, payload)
		SELECT -n, now(), now(), n, 0, false, id, topic, '`+aggregateType+`', key, '`+eventType+`', tailrace.default_service(), '`+contentType+`', payload`)
}

func fillInbox(messages int) step {
	return fillTable("tailrace.inbox", messages, `
		(handler_id, resolved_at, message_id, state) SELECT (SELECT tailrace.handler_id('`+handlerName+`')), now(), id, 'applied'`)
}

func fillTable(name string, rows int, columnsAndValues string) step {
	return func(ctx context.Context, t *trial) error {
		if err := fill(ctx, t.db, "INSERT INTO "+name+columnsAndValues+" FROM "+eventsSQL, t.own(usual.withEvents(rows), "old")); err != nil {
			return err
		}
		return t.finishSetUp(ctx, name)
	}
}

func holdOnMissingTopic(ctx context.Context, t *trial) error {
	return fill(ctx, t.db, tailraceTable.insert, t.own(usual.withEvents(heldEvents), "missing"))
}

func holdBehindFailed(ctx context.Context, t *trial) error {
	w := t.own(usual.withEvents(heldEvents), "held")
	w.Keys = 1
	if err := t.bus.create(ctx, w.topics()); err != nil {
		return err
	}
	if err := fill(ctx, t.db, tailraceTable.insert, w); err != nil {
		return err
	}
	_, err := t.db.ExecContext(ctx, `INSERT INTO tailrace.outbox_failures (seq, topic, aggregate_id, error)
		SELECT seq, topic, aggregate_id, 'refused' FROM tailrace.outbox_events WHERE seq = 1`)
	return err
}

// stillHeld also checks that the run left the held events where they were.
func stillHeld(run runFunc) runFunc {
	return func(ctx context.Context, t *trial) ([]sample, error) {
		samples, err := run(ctx, t)
		if err != nil {
			return nil, err
		}
		var left int
		if err := t.db.QueryRowContext(ctx, `SELECT count(*) FROM tailrace.outbox_events`).Scan(&left); err != nil {
			return nil, err
		}
		if left != t.size(heldEvents) {
			return nil, fmt.Errorf("%d events were held, but the outbox has %d", t.size(heldEvents), left)
		}
		return samples, nil
	}
}
