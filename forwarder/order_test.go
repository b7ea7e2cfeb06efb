package forwarder_test

import (
	"context"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/forwarder"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

// noSweep leaves the reader to find everything by itself.
var noSweep = forwarder.WithSweepEvery(time.Hour)

func TestLateCommitInTheMiddleOfADrainKeepsItsPlace(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	r.cfg.Forwarder.BatchSize = 50
	r.cfg.Forwarder.LeaseTTL = 3 * time.Second
	topic := r.kafka.Topic(t, 3)
	late := r.begin(numbered(topic, "late", 1))
	r.publish(series(topic, 7, 0, 100)...)

	real, midway, resume := r.broker(), make(chan struct{}), make(chan struct{})
	sent, halt := 0, sync.OnceFunc(func() { close(midway); <-resume })
	r.forwardVia(r.cfg.DatabaseURL, publisherFunc(func(ctx context.Context, topic string, records []*broker.Record) error {
		if sent += len(records); sent > 500 {
			halt()
		}
		return real.PublishBatch(ctx, topic, records)
	}), noSweep)
	r.unsent(0)
	r.renewed() // the hole is old by now, and is no longer read each time

	r.publish(series(topic, 7, 100, 2000)...)
	<-midway
	require.NoError(t, late.Commit())
	r.publish(numbered(topic, "late", 2))
	close(resume)

	r.unsent(0)
	r.arrivedInOrder(topic, 2002)
}

func TestLateCommitIsFoundFromASavepointAndFromAPreparedTransaction(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t, map[string]string{"max_prepared_transactions": "1", "fsync": "off"})
	r := newRigOn(t, testenv.Kafka(t), server.URL("postgres"))
	r.cfg.Forwarder.LeaseTTL = time.Hour // a new term would find them by itself
	topic := r.kafka.Topic(t, 1)
	prepared, nested := r.begin(numbered(topic, "prepared", 0)), r.begin()
	testenv.Exec(t, prepared, `PREPARE TRANSACTION 'late'; BEGIN`)
	const savepoints = 70 // the server keeps 64 for a session in memory
	for n := range savepoints {
		testenv.Exec(t, nested, `SAVEPOINT step`)
		r.publishIn(nested, numbered(topic, "nested", n))
		testenv.Exec(t, nested, `RELEASE step`)
	}
	r.forward(noSweep)
	for n, commit := range []func(){
		func() { require.NoError(t, nested.Commit()) },
		func() { testenv.Exec(t, r.db, `COMMIT PREPARED 'late'`) },
	} {
		r.publish(numbered(topic, "prompt", n)) // once it is sent, the holes below it are at rest
		r.unsent(0)
		commit()
		r.unsent(0)
	}
	r.arrivedInOrder(topic, savepoints+3)
}

// renewed waits for the lease's next renewal.
func (r *rig) renewed() {
	was := testenv.Value[string](r, r.db, `SELECT expires_at::text FROM tailrace.lease`)
	testenv.Until(r, r.db, `SELECT expires_at > $1 FROM tailrace.lease`, was)
}

func TestOrderFollowsPublishingAndNotTransactionIDs(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	topic := r.kafka.Topic(t, 3)
	testenv.Exec(t, r.db, `CREATE TABLE accounts (id int); CREATE TABLE notes (id int); INSERT INTO accounts VALUES (1)`)
	older, younger := r.begin(), r.begin()
	testenv.Exec(t, older, `INSERT INTO notes VALUES (1)`)
	for i, tx := range []outbox.Tx{younger, older} {
		testenv.Exec(t, tx, `SELECT FROM accounts FOR UPDATE`)
		testenv.Exec(t, tx, `SELECT tailrace.publish($1, 'account', '1', 'Changed', $2)`, topic, i+1)
		require.NoError(t, tx.Commit())
	}
	r.forward(noSweep)
	r.unsent(0)
	require.Equal(t, map[string][]int{"1": {1, 2}}, r.firstArrivals(topic))
}

func TestOpenTransactionsOfOthersDelayNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	topic := r.kafka.Topic(t, 3)
	testenv.Exec(t, r.begin(), `CREATE TABLE unrelated (id int)`)
	testenv.Exec(t, r.begin(), `SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM tailrace.events`)
	r.forward(noSweep)
	for n := range 10 {
		require.NoError(t, r.begin(numbered(topic, "k", -1)).Rollback())
		r.publish(numbered(topic, "k", n))
		r.unsent(0)
	}
	r.arrivedInOrder(topic, 10)
}

func TestRacingWritersThatCommitLateOrRollBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	r.cfg.Forwarder.BatchSize = 16
	topics := []string{r.kafka.Topic(t, 3), r.kafka.Topic(t, 1)}
	r.forward(noSweep)
	out, err := outbox.New(r.cfg)
	require.NoError(t, err)

	var writers sync.WaitGroup
	var committed [8]int
	for w := range committed {
		writers.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(w)))
			for n := range 60 {
				tx, err := r.db.Begin()
				if !assert.NoError(t, err) {
					return
				}
				key := string(rune('a' + w))
				assert.NoError(t, out.Publish(t.Context(), tx, numbered(topics[0], key, n), numbered(topics[1], key, n)))
				for range random.IntN(30) { // others get ahead meanwhile
					_, _ = tx.Exec(`SELECT 1`)
				}
				if random.IntN(4) == 0 {
					assert.NoError(t, tx.Rollback())
				} else if assert.NoError(t, tx.Commit()) {
					committed[w]++
				}
			}
		})
	}
	writers.Wait()
	r.unsent(0)
	total := 0
	for _, n := range committed {
		total += n
	}
	for _, topic := range topics {
		r.arrivedInOrder(topic, total)
	}
}

func TestDumpAndRestoreIntoANewClusterSkipsNothing(t *testing.T) {
	t.Parallel()
	before := newRig(t, testenv.Kafka(t))
	topic := before.kafka.Topic(t, 3)
	// Transaction ids will be far lower in the new cluster.
	testenv.Exec(t, before.db, `DO $$ BEGIN FOR i IN 1..3000 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$`)
	stop := before.forward()
	before.publish(series(topic, 5, 0, 50)...)
	before.unsent(0)
	require.NoError(t, stop())
	before.publish(series(topic, 5, 50, 100)...)

	cluster, dump := testenv.Postgres(t, nil), filepath.Join(t.TempDir(), "dump")
	for _, command := range [][]string{
		{"pg_dump", "--format=custom", "--file", dump, before.cfg.DatabaseURL},
		{"pg_restore", "--exit-on-error", "--dbname", cluster.URL("postgres"), dump},
	} {
		output, err := exec.Command(cluster.Bin(command[0]), command[1:]...).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
	after := newRigOn(t, before.kafka, cluster.URL("postgres"))
	after.forward(noSweep)
	after.publish(series(topic, 5, 100, 150)...)
	after.unsent(0)
	after.arrivedInOrder(topic, 150)
	require.Equal(t, 150, after.count("PUBLISHED"))
}

func TestDatabaseCrashLosesAndReordersNothing(t *testing.T) {
	t.Parallel()
	cluster := testenv.Postgres(t, nil)
	r := newRigOn(t, testenv.Kafka(t), cluster.URL("postgres"))
	topic := r.kafka.Topic(t, 3)
	r.forward(noSweep)
	r.publish(series(topic, 5, 0, 100)...)
	r.unsent(0)
	r.begin(series(topic, 5, -200, -100)...) // numbers that the crash may hand out again
	r.renewed()

	cluster.Crash()
	require.NoError(t, cluster.Start(t.Context()))
	testenv.Until(t, r.db, `SELECT true`)
	r.publish(series(topic, 5, 100, 200)...)
	r.unsent(0)
	r.arrivedInOrder(topic, 200)
}

func TestSweepFindsARowPutBackBehindTheReader(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.Kafka(t))
	topic := r.kafka.Topic(t, 1)
	r.forward(forwarder.WithSweepEvery(50 * time.Millisecond))
	r.publish(series(topic, 1, 0, 10)...)
	r.unsent(0)
	testenv.Exec(t, r.db, `INSERT INTO tailrace.outbox_events (seq, id, topic, aggregate_id, payload) VALUES (3, 'stray', $1, 'other', '1')`, topic)
	r.unsent(0)
	r.arrivedInOrder(topic, 11)
}
