package cdc_test

import (
	"flag"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/observe"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

var largeTransaction = flag.Int("events", 5000, "the size of the large transaction")

func (r rig) proxyStream() *servers.Proxy {
	proxy, url := testenv.ProxyDatabase(r, r.Config.DatabaseURL)
	r.Config.CDC.DatabaseURL = url
	return proxy
}

func TestItPollsUntilABrokenStreamIsBack(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		inject  func(*servers.Proxy)
		trouble string
	}{
		"cut":    {(*servers.Proxy).Refuse, "replication stream"},
		"silent": {(*servers.Proxy).Silence, "TAILRACE_CDC_"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, testenv.DatabaseURL(t), testenv.FakeKafka(t))
			r.Config.CDC.Timeout = time.Second
			proxy := r.proxyStream()
			r.forward()
			stopWriting := r.Write()
			r.awaitStream()

			fault.inject(proxy)
			r.AwaitTrouble(fault.trouble)
			r.AwaitMoves()
			proxy.Heal()
			r.awaitStream()
			r.AwaitMoves()
			require.NoError(t, stopWriting())
			r.RequireDelivered()
			testenv.Until(t, r.DB, `SELECT count(*) = 1`+ownSlots)
		})
	}
}

func TestAPublicationDroppedUnderTheStreamIsNamed(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.DatabaseURL(t), testenv.FakeKafka(t))
	r.forward()
	r.awaitStream()
	testenv.Exec(t, r.DB, `DROP PUBLICATION cdc_tailrace`)
	r.Publish(r.DB, "a", 1, 10)
	r.AwaitTrouble("publication cdc_tailrace is missing")
	r.RequireDelivered()
}

func TestAnInvalidatedSlotIsReplaced(t *testing.T) {
	t.Parallel()
	r := onOwnServer(t, map[string]string{"max_slot_wal_keep_size": "1MB", "fsync": "off"})
	proxy := r.proxyStream()
	r.forward()
	r.awaitStream()
	first := testenv.Value[string](t, r.DB, `SELECT slot_name`+ownSlots)

	proxy.Silence()
	r.Publish(r.DB, "a", 1, 10)
	testenv.Eventually(t, "the server to give the slot up", func() bool {
		testenv.Exec(t, r.DB, `SELECT pg_logical_emit_message(false, 'other', ''), pg_switch_wal(); CHECKPOINT`)
		return testenv.Value[bool](t, r.DB, `SELECT count(*) = 0`+ownSlots)
	})
	proxy.Heal()
	testenv.Until(t, r.DB, `SELECT slot_name <> $1`+ownSlots, first)
	r.awaitStream()
	r.Publish(r.DB, "a", 11, 20)
	r.RequireDelivered()
}

func TestTheStreamMovesToAPromotedStandby(t *testing.T) {
	t.Parallel()
	primary := testenv.Postgres(t, map[string]string{"fsync": "off"})
	k, kafkaProxy := testenv.ProxiedKafka(t)
	r := newRig(t, primary.URL("postgres"), k)
	standby, err := primary.StartStandby(t.Context(), "standby")
	require.NoError(t, err)
	t.Cleanup(standby.Stop)
	r.Config.DatabaseURL = fmt.Sprintf("host=127.0.0.1,127.0.0.1 port=%s,%s user=postgres sslmode=disable target_session_attrs=read-write",
		portOf(primary), portOf(standby))
	kafkaProxy.Refuse()
	r.forward()
	r.awaitStream()
	r.Publish(r.DB, "a", 1, 10)

	r.DB = testenv.Open(t, standby.URL("postgres"))
	testenv.Until(t, r.DB, `SELECT count(*) = 10 FROM tailrace.outbox_events`)
	primary.Crash()
	require.NoError(t, standby.Promote(t.Context()))
	kafkaProxy.Heal()
	r.awaitStream()
	r.Publish(r.DB, "a", 11, 20)
	r.RequireDelivered()
}

func portOf(server *servers.Postgres) string {
	_, port, _ := strings.Cut(server.Addr(), ":")
	return port
}

func TestEventsFlowWhileAnOpenTransactionKeepsTheSlotWaiting(t *testing.T) {
	t.Parallel()
	r := onOwnServer(t, map[string]string{"fsync": "off"})
	open := r.Begin()
	r.Publish(open, "late", 1, 1)
	stopWriting := r.Write()

	stop := r.forward()
	testenv.Until(t, r.DB, `SELECT confirmed_flush_lsn IS NULL`+ownSlots)
	r.AwaitMoves()
	require.NoError(t, stop())
	testenv.Until(t, r.DB, `SELECT count(*) = 0`+ownSlots)

	r.Config.CDC.Timeout = time.Second
	r.forward()
	require.Contains(t, r.AwaitTrouble("open transaction"), "TAILRACE_CDC_TIMEOUT")
	require.NoError(t, open.Commit())
	r.Publish(r.DB, "late", 2, 2)
	r.awaitStream()
	r.AwaitMoves()
	require.NoError(t, stopWriting())
	r.RequireDelivered()
}

func TestALargeTransactionOutlivesAForwarderThatDiesPartway(t *testing.T) {
	t.Parallel()
	// So small that the server spills the transaction to disk, at any size.
	r := onOwnServer(t, map[string]string{"logical_decoding_work_mem": "64kB", "fsync": "off"})
	direct := r.Config.DatabaseURL
	proxy, proxied := testenv.ProxyDatabase(t, direct)
	r.Config.DatabaseURL, r.Config.Forwarder.BatchSize = proxied, *largeTransaction/50
	r.AfterSend = func(observe.Send) { proxy.Refuse() }
	stop := r.forward()
	r.awaitStream()

	r.Publish(r.DB, "a", 1, *largeTransaction)
	r.Kafka.Read(t, r.Topic, 1)
	testenv.Until(t, r.DB, `SELECT count(*) = 0`+ownSlots)
	require.NoError(t, stop())
	require.Less(t, len(r.Kafka.ReadAll(t, r.Topic)), *largeTransaction)

	testenv.Exec(t, r.DB, `UPDATE tailrace.lease SET expires_at = now()`) // its hour is up
	r.Config.DatabaseURL, r.AfterSend = direct, nil
	r.forward()
	r.RequireDelivered()
}

// BenchmarkLargeTransaction shows that the watcher's heap does not grow with the
// transaction that passes through it.
func BenchmarkLargeTransaction(b *testing.B) {
	for _, events := range []int{2000, 200_000} {
		b.Run(fmt.Sprint(events), func(b *testing.B) {
			r := newRig(b, testenv.DatabaseURL(b), testenv.FakeKafka(b))
			r.listen()
			var peak uint64
			for b.Loop() {
				runtime.GC()
				r.Publish(r.DB, "a", 1, events)
				end := testenv.Value[string](b, r.DB, `SELECT pg_current_wal_flush_lsn()`)
				testenv.Eventually(b, "the transaction to pass", func() bool {
					var memory runtime.MemStats
					runtime.ReadMemStats(&memory)
					peak = max(peak, memory.HeapAlloc)
					return testenv.Value[bool](b, r.DB, allHeard, end)
				})
			}
			b.ReportMetric(float64(peak)/(1<<20), "peak-heap-MiB")
		})
	}
}

func TestNoWALIsRetainedForOtherTablesOrWhileTheBrokerIsDown(t *testing.T) {
	t.Parallel()
	k, kafkaProxy := testenv.ProxiedKafka(t)
	r := newRig(t, testenv.Postgres(t, map[string]string{"fsync": "off"}).URL("postgres"), k)
	r.forward()
	r.awaitStream()
	awaitReleased := func() {
		end := testenv.Value[string](t, r.DB, `SELECT pg_current_wal_flush_lsn()`)
		testenv.Eventually(t, "the slot to release the log so far", func() bool {
			// Each of these adds 16 MiB, until the stream has been moved to a new slot.
			testenv.Exec(t, r.DB, `SELECT pg_logical_emit_message(false, 'other', ''), pg_switch_wal()
				FROM pg_replication_slots HAVING max(pg_current_wal_lsn() - restart_lsn) < 160 * 2 ^ 20 AND max(restart_lsn) < $1`, end)
			return testenv.Value[bool](t, r.DB, `SELECT count(*) = 1 AND bool_and(restart_lsn >= $1)`+ownSlots, end)
		})
	}

	testenv.Exec(t, r.DB, `CREATE TABLE other AS SELECT generate_series(1, 50000)`)
	awaitReleased()

	kafkaProxy.Refuse()
	r.Publish(r.DB, "a", 1, 500)
	awaitReleased()
	require.Equal(t, 500, r.Unsent())
	kafkaProxy.Heal()
	r.RequireDelivered()
	r.Publish(r.DB, "a", 501, 501) // only the new stream can tell of it
	r.RequireDelivered()
}

func TestTheStreamIsNeverTakenForASynchronousStandby(t *testing.T) {
	t.Parallel()
	r := onOwnServer(t, map[string]string{"synchronous_standby_names": "absent", "synchronous_commit": "local", "fsync": "off"})
	r.listen()
	committed := make(chan error, 1)
	go func() {
		_, err := r.DB.Exec(`SET LOCAL synchronous_commit = on; CREATE TABLE on_no_standby ()`)
		committed <- err
	}()
	const waiter = ` FROM pg_stat_activity WHERE wait_event = 'SyncRep'`
	testenv.Until(t, r.DB, `SELECT true`+waiter)

	// As a failover tool does when its standby has gone.
	testenv.Exec(t, r.DB, `ALTER SYSTEM SET synchronous_standby_names = '*'`)
	testenv.Exec(t, r.DB, `SELECT pg_reload_conf()`)
	testenv.Until(t, r.DB, `SELECT sync_state <> 'async' OR flush_lsn IS NULL AND current_setting('synchronous_standby_names') = '*' FROM pg_stat_replication`)
	for n := 1; n <= 2; n++ {
		r.Publish(r.DB, "a", n, n)
		r.awaitConfirmed()
	}
	require.True(t, testenv.Value[bool](t, r.DB, `SELECT count(pg_cancel_backend(pid)) = 1`+waiter), "the commit still waits")
	require.NoError(t, <-committed)
	r.listen() // a stream may also start under it
}

func TestAStalledBrokerDoesNotRestartTheStream(t *testing.T) {
	t.Parallel()
	k, kafkaProxy := testenv.ProxiedKafka(t)
	r := newRig(t, testenv.DatabaseURL(t), k)
	r.Config.CDC.DatabaseURL = r.Config.DatabaseURL + "&wal_sender_timeout=10s"
	r.forward()
	r.awaitStream()
	slot := testenv.Value[string](t, r.DB, `SELECT slot_name`+ownSlots)

	kafkaProxy.Silence()
	r.Publish(r.DB, "a", 1, 100)
	testenv.Until(t, r.DB, `SELECT reply_time > (SELECT max(created_at) FROM tailrace.events) + interval '12s'
		FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid WHERE slot_name = $1`, slot)
	kafkaProxy.Heal()
	r.RequireDelivered()
}

func TestACommitThatWaitsForAStandbyIsSentOnceItIsVisible(t *testing.T) {
	t.Parallel()
	r := onOwnServer(t, map[string]string{"synchronous_standby_names": "absent", "synchronous_commit": "local", "fsync": "off"})
	r.forward()
	r.awaitStream()

	tx := r.Begin()
	testenv.Exec(t, tx, `SET LOCAL synchronous_commit = on`)
	r.Publish(tx, "waiting", 1, 1)
	committed := make(chan error, 1)
	go func() { committed <- tx.Commit() }()
	const waiter = ` FROM pg_stat_activity WHERE wait_event = 'SyncRep'`
	testenv.Until(t, r.DB, `SELECT true`+waiter)
	r.awaitConfirmed()

	r.Publish(r.DB, "other", 1, 1)
	r.RequireDelivered()
	require.Len(t, r.Kafka.ReadAll(t, r.Topic), 1)

	// This ends the wait, and puts nothing more into the stream.
	testenv.Exec(t, r.DB, `SELECT pg_cancel_backend(pid)`+waiter)
	require.NoError(t, <-committed)
	r.RequireDelivered()
	require.Len(t, r.Kafka.ReadAll(t, r.Topic), 2)
}
