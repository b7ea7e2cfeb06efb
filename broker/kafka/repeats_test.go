package kafka_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

// The stories share a broker, since on Apache Kafka it is one of their own.
func TestBrokerThatDropsConnections(t *testing.T) {
	t.Parallel()
	cluster, tap := testenv.TappedKafka(t)

	t.Run("lost acks and lost requests repeat nothing", func(t *testing.T) {
		s := newSender(t, cluster, 3)
		var sends atomic.Int64
		fates := [9]testenv.Fate{1: testenv.LoseAnswer, 4: testenv.LoseAnswer, 5: testenv.HangUp} // the term's first batch among them
		tap.Decide(func(key kmsg.Key, _ int) testenv.Fate {
			if key != kmsg.Produce {
				return testenv.Deliver
			}
			return fates[int(sends.Add(1))%len(fates)]
		})
		s.publish(7, 1, 700)
		s.publish(0, 701, 900)
		s.forward()
		s.sentOnce(900)
		require.Greater(t, sends.Load(), int64(2*len(fates)))
	})

	const events, each = 300, 16_000
	drainPast := func(t *testing.T, limit int) (hangUps, requests int64) {
		s := newSender(t, cluster, 6)
		s.cfg.Forwarder.BatchSize = events
		var over, all atomic.Int64
		tap.Decide(func(key kmsg.Key, size int) testenv.Fate {
			if key == kmsg.Produce {
				all.Add(1)
			}
			if size > limit {
				over.Add(1)
				return testenv.HangUp
			}
			return testenv.Deliver
		})
		testenv.Exec(t, s.db, `SELECT tailrace.publish($1, 'list', 'key-' || n % 50, 'Number', to_jsonb(lpad(n::text, $2))) FROM generate_series(1, $3) n`,
			s.topic, each, events)
		s.forward()
		s.sentOnce(events)
		return over.Load(), all.Load()
	}
	t.Run("no request is over the limit of Azure Event Hubs", func(t *testing.T) {
		hangUps, requests := drainPast(t, 1_046_528)
		require.Zero(t, hangUps)
		require.Less(t, requests, int64(events/10))
	})
	t.Run("a lower limit is found", func(t *testing.T) {
		hangUps, _ := drainPast(t, 200_000)
		require.Less(t, hangUps, int64(events/10))
	})
}

func TestKilledForwardersSendsAreNotRepeated(t *testing.T) {
	t.Parallel()
	s := newSender(t, testenv.Kafka(t), 3)
	s.publish(7, 1, 100)
	stop := s.forward()
	s.drained()
	require.NoError(t, stop())

	s.publish(0, 101, 130)
	s.publish(7, 131, 600)
	s.forwardAndDie(2)
	s.forwardAndDie(3) // its first sends are the other's
	require.Greater(t, len(s.cluster.ReadAll(t, s.topic)), 130)
	require.Equal(t, 500, testenv.Value[int](t, s.db, `SELECT count(*) FROM tailrace.outbox_events`))
	s.forward()
	s.sentOnce(600)
}

func TestLateCommitAheadOfAKilledForwardersSendsRepeatsNothing(t *testing.T) {
	t.Parallel()
	s := newSender(t, testenv.Kafka(t), 1)
	// A broker that has just started refuses the first send, and the next would hold only one event.
	s.publish(1, 1, 1)
	stop := s.forward()
	s.drained()
	require.NoError(t, stop())

	late, err := s.db.Begin()
	require.NoError(t, err)
	defer late.Rollback()
	testenv.Exec(t, late, `SELECT tailrace.publish($1, 'list', 'key-0', 'Number', to_jsonb(n)) FROM generate_series(11, 70) n`, s.topic)
	s.publish(1, 2, 10)
	s.forwardAndDie(1)
	require.Len(t, s.wire()["key-0"], 10)
	require.NoError(t, late.Commit())
	s.forward()
	s.sentOnce(70)
}

func TestDatabaseCutBetweenAckAndMoveRepeatsNothing(t *testing.T) {
	t.Parallel()
	s := newSender(t, testenv.Kafka(t), 3)
	s.publish(7, 1, 400)
	// The sequence outlasts the rollback, so up to three moves lose their connection.
	testenv.Exec(t, s.db, `
		CREATE SEQUENCE moves;
		CREATE FUNCTION cut() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			IF nextval('moves') IN (1, 4, 7) THEN PERFORM pg_terminate_backend(pg_backend_pid()); END IF;
			RETURN NULL;
		END $$;
		CREATE TRIGGER cut AFTER INSERT ON tailrace.outbox_history EXECUTE FUNCTION cut()`)
	s.forward()
	s.sentOnce(400)
	require.Greater(t, testenv.Value[int](t, s.db, `SELECT fence FROM tailrace.lease`), 1)
}

func TestFrozenForwarderThatWakesIsRefused(t *testing.T) {
	t.Parallel()
	s := newSender(t, testenv.Kafka(t), 3)
	frozen, thawed, woke := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	thaw := sync.OnceFunc(func() { close(thawed) })
	defer thaw()
	var freeze atomic.Bool
	network, proxied := testenv.ProxyDatabase(t, s.cfg.DatabaseURL)
	s.forwardVia(proxied, func(send func() error) error {
		if !freeze.Swap(false) {
			return send()
		}
		network.Silence()
		close(frozen)
		<-thawed
		err := send()
		woke <- err
		return err
	})
	s.publish(30, 1, 100) // to every partition
	s.drained()
	freeze.Store(true)
	s.publish(7, 101, 120)
	next(t, frozen)
	s.expireLease()

	s.forward()
	s.publish(7, 121, 200)
	s.drained()
	network.Heal()
	thaw()
	require.ErrorContains(t, next(t, woke), "epoch")
	s.sentOnce(200)
}

// onOwnServer moves the sender to a server on which its database can be copied.
func (s *sender) onOwnServer() (live *sender, backUp func() *sender) {
	server := testenv.Postgres(s, map[string]string{"fsync": "off"})
	maintenance := testenv.Open(s, server.URL("postgres"))
	testenv.Exec(s, maintenance, `CREATE DATABASE live`)
	return s.on(server.URL("live")), func() *sender {
		testenv.Eventually(s, "a copy of the database", func() bool {
			testenv.Exec(s, maintenance, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'live'`)
			_, err := maintenance.Exec(`CREATE DATABASE backup TEMPLATE live`)
			return err == nil
		})
		return s.on(server.URL("backup"))
	}
}

func TestRestoredDatabaseRepeatsNothingAndLosesNothing(t *testing.T) {
	t.Parallel()
	for name, epochAfterRestore := range map[string]string{"with an epoch that was passed": "- 1", "with an epoch that was used": "+ 0"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			live, backUp := newSender(t, testenv.Kafka(t), 1).onOwnServer()
			runUntilDrained := func(s *sender) {
				stop := s.forward()
				s.drained()
				require.NoError(t, stop())
			}
			live.publish(1, 1, 3)
			runUntilDrained(live)
			live.publish(1, 4, 5)
			restored := backUp()
			testenv.Until(t, live.db, `SELECT true`)
			live.publish(1, 6, 7)
			runUntilDrained(live) // one batch of four

			// The new events take the numbers of the lost ones, and make a batch of four as well.
			restored.publish(1, 8, 11)
			testenv.Exec(t, restored.db, `
				CREATE FUNCTION same() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
					NEW.epoch := `+testenv.Value[string](t, live.db, `SELECT epoch FROM tailrace.producers`)+epochAfterRestore+`; RETURN NEW;
				END $$;
				CREATE TRIGGER same BEFORE UPDATE ON tailrace.producers FOR EACH ROW WHEN (NEW.producer_id = OLD.producer_id) EXECUTE FUNCTION same()`)
			restored.forward()
			restored.sentOnce(11)
			const id = `SELECT producer_id FROM tailrace.producers`
			require.NotEqual(t, testenv.Value[int64](t, live.db, id), testenv.Value[int64](t, restored.db, id))
		})
	}
}

func TestEpochsThatRunOutGiveWayToANewProducerID(t *testing.T) {
	t.Parallel()
	s := newSender(t, testenv.Kafka(t), 1)
	s.publish(1, 1, 3)
	s.forwardAndDie(1)
	old := testenv.Value[int64](t, s.db, `UPDATE tailrace.producers SET epoch = 32766 RETURNING producer_id`)
	s.publish(1, 4, 6)
	s.forward()
	s.sentOnce(6)
	require.NotEqual(t, old, testenv.Value[int64](t, s.db, `SELECT producer_id FROM tailrace.producers`))
}

func TestSuccessorReadsOnlyWhatWasNotMoved(t *testing.T) {
	t.Parallel()
	s := newSender(t, testenv.Kafka(t), 1)
	s.cfg.Forwarder.BatchBytes = 20_000
	s.publish(3, 1, 500)
	stop := s.forward()
	s.drained()
	const saved = `SELECT moved_offsets[1] FROM tailrace.topics`
	require.Greater(t, testenv.Value[int](t, s.db, saved), 400)
	s.publish(3, 501, 502)
	s.drained()
	require.NoError(t, stop())
	require.Equal(t, 502, testenv.Value[int](t, s.db, saved))
}

func TestResentEventIsNotTakenForItsOriginal(t *testing.T) {
	t.Parallel()
	s := newSender(t, testenv.Kafka(t), 1)
	s.publish(1, 1, 2)
	s.forwardAndDie(1)
	testenv.Exec(t, s.db, `
		INSERT INTO tailrace.outbox_events (created_at, id, topic, aggregate_id, payload)
		SELECT created_at, id, topic, aggregate_id, payload FROM tailrace.outbox_events ORDER BY seq`)
	s.forward()
	s.drained()
	require.Equal(t, map[string][]int{"key-0": {1, 2, 1, 2}}, s.wire())
}
