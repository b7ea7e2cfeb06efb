package forwarder_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestMoveThatFailsTakesTheLaterOnesWithIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	// The first move waits for the test, and then fails. The sequence outlasts that.
	testenv.Exec(t, r.db, `
		CREATE SEQUENCE moves;
		CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF nextval('moves') = 1 THEN
				PERFORM pg_advisory_xact_lock(1);
				RAISE 'the disk is full';
			END IF;
			PERFORM pg_advisory_xact_lock(2);
			PERFORM setval('moves', 100);
			RETURN NULL;
		END $$;
		CREATE TRIGGER stall AFTER INSERT ON tailrace.outbox_history EXECUTE FUNCTION stall()`)
	stall := r.begin()
	testenv.Exec(t, stall, `SELECT pg_advisory_xact_lock(1)`)
	real := r.broker()
	r.forwardVia(r.cfg.DatabaseURL, publisherFunc(func(_ context.Context, topic string, records []*broker.Record) error {
		return real.PublishBatch(t.Context(), topic, records) // at least once, as on any other broker
	}))

	r.publish(numbered(topic, "k", 1))
	testenv.Until(t, r.db, `SELECT is_called FROM moves`)
	r.publish(numbered(topic, "k", 2))
	testenv.Until(t, r.db, `SELECT last_value = 100 FROM moves`)
	testenv.Exec(t, r.db, `SELECT pg_advisory_xact_lock(2)`) // the second move's transaction is over
	require.Zero(t, r.count("PUBLISHED"))
	require.NoError(t, stall.Rollback())

	r.unsent(0)
	records := r.kafka.ReadAll(t, topic)
	require.Len(t, records, 4)
	require.Equal(t, "2", string(records[3].Value))
}

func TestMovesInOrderNeedOnlyOneConnection(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	r.cfg.Forwarder.BatchSize = 10
	topic := r.kafka.Topic(t, 3)
	r.publish(series(topic, 5, 0, 500)...)
	db := testenv.Open(t, r.cfg.DatabaseURL)
	db.SetMaxOpenConns(1)
	r.forwardOn(db, r.broker())
	r.unsent(0)
	r.arrivedInOrder(topic, 500)
}
