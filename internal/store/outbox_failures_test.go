package store_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

var everything = []store.Range{{Lo: 1, Hi: store.Unbounded}}

func sendable(t *testing.T, s *store.Store) (ids []string) {
	require.NoError(t, s.Outbox.View(t.Context(), func(ctx context.Context, v *store.View) error {
		events, _, err := v.Events(ctx, store.Read{Ranges: everything, MaxRows: 1000, MaxBytes: 1 << 20})
		for _, e := range events {
			ids = append(ids, e.ID)
		}
		return err
	}))
	return ids
}

func TestFailureWhoseEventIsGoneHoldsNothing(t *testing.T) {
	for _, others := range []int{0, 150} { // on both sides of a change of query
		db, s := migrated(t)
		testenv.Exec(t, db, `INSERT INTO tailrace.outbox_events (id, topic, aggregate_id)
			VALUES ('failed', 't', 'k'), ('held', 't', 'k'), ('failed with no key', 't', NULL), ('free', 't', NULL)`)
		testenv.Exec(t, db, `INSERT INTO tailrace.outbox_events (id, topic, aggregate_id)
			SELECT 'failed too', 't', n FROM generate_series(1, $1::integer) n`, others)
		testenv.FailEvents(t, db, `id LIKE 'failed%'`)
		require.Equal(t, []string{"free"}, sendable(t, s))

		testenv.Exec(t, db, `DELETE FROM tailrace.outbox_events WHERE id = 'failed'`)
		require.Equal(t, []string{"held", "free"}, sendable(t, s))
	}
}

func TestOnlyTheLeaseHolderFailsAnEventAndDebeziumsMoveEndsTheFailure(t *testing.T) {
	db, s := migrated(t)
	ctx := t.Context()
	const failures = `SELECT coalesce(string_agg(seq::text, ' ' ORDER BY seq), '') FROM tailrace.outbox_failures`
	revision, err := s.Debezium.PublicationRevision(ctx)
	require.NoError(t, err)
	require.NoError(t, s.Replication.CreateSlot(ctx, "connector"))
	require.NoError(t, s.Debezium.Enable(ctx, "connector", revision, 0))
	fence, _, err := s.Lease.Acquire(ctx, "me", time.Hour, store.LeaseReport{})
	require.NoError(t, err)
	testenv.Exec(t, db, `INSERT INTO tailrace.outbox_events (id, topic) VALUES ('a', 't'), ('b', 't')`)
	a, b, refusal := &store.Event{Seq: 1, ID: "a"}, &store.Event{Seq: 2, ID: "b"}, errors.New("too large")

	fail := func(fence int64, e *store.Event) error {
		_, err := s.Outbox.Fail(ctx, fence, store.Refusal{Event: e, Reason: refusal})
		return err
	}
	require.ErrorIs(t, fail(fence-1, a), store.ErrDeposed)
	require.NoError(t, errors.Join(fail(fence, a), fail(fence, b)))
	require.Equal(t, "1 2", testenv.Value[string](t, db, failures))

	position, err := s.Replication.LogEnd(ctx)
	require.NoError(t, err)
	testenv.Until(t, db, `SELECT end_lsn >= $1 FROM pg_replication_slot_advance('connector', $1)`,
		testenv.Value[string](t, db, store.ConnectorHeartbeat))
	confirmed, err := s.Outbox.MoveConfirmed(ctx, fence, []store.Range{{Lo: 1, Hi: 1}}, position, true)
	require.NoError(t, err)
	require.True(t, confirmed)
	require.NoError(t, fail(fence, a), "a refusal that comes after the move")
	require.Equal(t, "2", testenv.Value[string](t, db, failures))
}
