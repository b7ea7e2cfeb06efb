package forwarder_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

// publishHastily commits without waiting for the disk or a standby.
func (r *rig) publishHastily(events ...outbox.Event) {
	tx := r.begin(events...)
	testenv.Exec(r, tx, `SET LOCAL synchronous_commit = off`)
	require.NoError(r, tx.Commit())
}

func TestEventThatIsSentOutlastsACrashThoughItsCommitDidNotWait(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t, map[string]string{"synchronous_commit": "off", "wal_writer_delay": "10s", "autovacuum": "off"})
	r := newRigOn(t, testenv.Kafka(t), server.URL("postgres"))
	r.cfg.Forwarder.LeaseTTL = time.Hour // a renewal would flush the log
	topic := r.kafka.Topic(t, 1)
	real, crashed := r.broker(), make(chan struct{})
	stop := r.forwardVia(r.cfg.DatabaseURL, publisherFunc(func(ctx context.Context, topic string, records []*broker.Record) error {
		if string(records[0].Payload) == "2" {
			server.Crash()
			close(crashed)
		}
		return real.PublishBatch(ctx, topic, records)
	}))
	r.publish(numbered(topic, "k", 1))
	r.unsent(0)
	r.publish(numbered(topic, "k", 2))
	<-crashed
	require.NoError(t, stop())

	require.NoError(t, server.Start(t.Context()))
	testenv.Until(t, r.db, `SELECT true`)
	require.Equal(t, 2, testenv.Value[int](t, r.db, `SELECT count(*) FROM tailrace.events`))
}

func TestEventWaitsForTheSynchronousStandbyThoughItsCommitDidNot(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t, map[string]string{"fsync": "off", "autovacuum": "off"})
	r := newRigOn(t, testenv.Kafka(t), server.URL("postgres"))
	r.cfg.Forwarder.LeaseTTL = time.Hour
	topic := r.kafka.Topic(t, 1)
	// The term's first mark covers the late event's number, and its first flush does not cover the event.
	late := r.begin(numbered(topic, "late", 1))
	testenv.Exec(t, late, `SET LOCAL synchronous_commit = off`)
	r.publish(numbered(topic, "k", 1))
	r.forward()
	r.unsent(0)

	for sent, commit := range []func(){
		func() { require.NoError(t, late.Commit()) },
		func() { r.publishHastily(numbered(topic, "k", 2)) },
	} {
		setStandbys := func(names string) {
			testenv.Exec(t, r.db, `ALTER SYSTEM SET synchronous_standby_names = '`+names+`'`)
			testenv.Exec(t, r.db, `SELECT pg_reload_conf()`)
			testenv.Until(t, r.db, `SELECT current_setting('synchronous_standby_names') = $1`, names)
		}
		setStandbys("away")
		testenv.Exec(t, r.db, `CHECKPOINT`) // the checkpointer is the one that tells the others
		commit()
		testenv.Until(t, r.db, `SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')`)
		require.Len(t, r.kafka.ReadAll(t, topic), sent+1)
		setStandbys("")
		r.unsent(0)
	}
	r.arrivedInOrder(topic, 3)
}
