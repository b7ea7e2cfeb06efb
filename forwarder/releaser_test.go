package forwarder_test

import (
	"context"
	"database/sql"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

func (r *rig) unschedule(tx *sql.Tx, name string) bool {
	r.Helper()
	out, err := outbox.New(r.cfg)
	require.NoError(r, err)
	stopped, err := out.Unschedule(context.Background(), tx, name)
	require.NoError(r, err)
	return stopped
}

// sent waits until exactly n events have been published.
func (r *rig) sent(n int) {
	r.Helper()
	testenv.Until(r, r.db, `SELECT count(*) = $1 FROM tailrace.events WHERE status = 'PUBLISHED'`, n)
}

func at(due time.Time, events []outbox.Event) []outbox.Event {
	for i, e := range events {
		events[i] = e.At(due)
	}
	return events
}

func TestScheduledEventsLeaveInDueOrderAndNotEarly(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	r.forward()
	r.publish(numbered(topic, "k", 99).After(time.Hour), numbered(topic, "k", 0))
	r.sent(1)

	tx := r.begin(numbered(topic, "k", 2).After(time.Hour), numbered(topic, "k", 1).After(time.Hour))
	testenv.Exec(t, tx, `UPDATE tailrace.scheduled_events SET due_at = now() + convert_from(payload, 'UTF8')::int * interval '150 ms' WHERE length(payload) = 1;
		CREATE TABLE planned AS SELECT id, due_at FROM tailrace.events WHERE status = 'SCHEDULED'`)
	require.NoError(t, tx.Commit())
	r.sent(3)
	r.arrivedInOrder(topic, 3)
	require.Equal(t, 2, testenv.Value[int](t, r.db, `SELECT count(*) FROM planned p JOIN tailrace.outbox_history h USING (id) WHERE h.created_at >= p.due_at`),
		"an event was early, or its wait counts as time unsent")
	require.Equal(t, 1, r.count("SCHEDULED"))
}

func TestOpenCancelHoldsUpOnlyTheLaterScheduledEventsOfItsKey(t *testing.T) {
	t.Parallel()
	for _, commit := range []bool{false, true} {
		r := newRig(t, testenv.Kafka(t))
		r.cfg.Forwarder.BatchSize = 10 // so that the held events fill batches
		topic, other := r.kafka.Topic(t, 1), r.kafka.Topic(t, 1)
		now := time.Now()
		r.publish(numbered(topic, "key-0", 1).At(now), numbered(topic, "key-0", 3).At(now).Named("locked"))
		r.publish(at(now, series(topic, 1, 4, 40))...)
		r.publish(numbered(topic, "free", 1).At(now), numbered(topic, "", 1).At(now), numbered(other, "key-0", 1).At(now))
		cancel := r.begin()
		require.True(t, r.unschedule(cancel, "locked"))

		stop := r.forward()
		r.sent(4)
		r.publish(numbered(topic, "key-0", 2), numbered(topic, "free", 2).After(time.Millisecond))
		r.sent(6)
		require.Equal(t, 37, r.count("SCHEDULED"))

		total := 42
		if commit {
			require.NoError(t, cancel.Commit())
			total--
		} else {
			require.NoError(t, cancel.Rollback())
		}
		r.sent(total + 1)
		r.arrivedInOrder(topic, total)
		require.NoError(t, stop())
	}
}

func TestEventCommittedLongAfterItsTimeIsReleased(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	r.forward()
	slow := r.begin(numbered(topic, "a", 1).After(0))
	r.publish(numbered(topic, "b", 1).After(400 * time.Millisecond))
	r.sent(1)
	require.NoError(t, slow.Commit())
	r.sent(2)
}

func TestBurstEntersTheOutboxOnlyAsFastAsItLeaves(t *testing.T) {
	t.Parallel()
	const events, batch = 2000, 20
	r := newRig(t, testenv.Kafka(t))
	r.cfg.Forwarder.BatchSize = 2 * batch
	burst, other := r.kafka.Topic(t, 1), r.kafka.Topic(t, 1)
	r.publish(at(time.Now(), series(burst, 7, 0, events))...)
	r.publish(numbered(other, "k", 1).After(0))

	// The broker answers for the burst only after it has the other topic's event, which is due last.
	kafka, otherSent := r.broker(), make(chan struct{})
	var waiting atomic.Int64
	r.forwardVia(r.cfg.DatabaseURL, publisherFunc(func(ctx context.Context, topic string, records []*broker.Record) error {
		if topic == other {
			defer close(otherSent)
		} else if <-otherSent; waiting.Load() == 0 {
			r.publish(numbered(other+"-marker", "", 0).After(time.Hour)) // takes some round trips, in which more could be released
			waiting.Store(int64(r.count("SCHEDULED")))
		}
		return kafka.PublishBatch(ctx, topic, records)
	}))
	r.sent(events + 1)
	r.arrivedInOrder(burst, events)
	require.Greater(t, waiting.Load(), int64(events-20*batch))
}
