package adopt

import (
	"context"
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/lib/pq"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// relayOnce is a batch of the usual polling relay.
func relayOnce(ctx context.Context, db *sql.DB, producer *kgo.Client, locking string) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	var ids, keys, payloads pq.StringArray
	err = tx.QueryRowContext(ctx, `SELECT array_agg(id ORDER BY id), array_agg(aggregate_id ORDER BY id), array_agg(payload::text ORDER BY id)
		FROM (SELECT * FROM outbox WHERE status = 'INIT' ORDER BY id LIMIT 20 `+locking+`) batch`).Scan(&ids, &keys, &payloads)
	if err != nil {
		return err
	}
	var records []*kgo.Record
	for i := range ids {
		records = append(records, &kgo.Record{Topic: "orders", Key: []byte(keys[i]), Value: []byte(payloads[i])})
	}
	if err := producer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, `UPDATE outbox SET status = 'PUBLISHED' WHERE id = ANY ($1::bigint[])`, ids); err != nil {
		return err
	}
	return tx.Commit()
}

func TestEachKeyStaysInOrderThereAndBackBesideWritersAndTheOldRelay(t *testing.T) {
	for seed, locking := range []string{"", "FOR UPDATE", "FOR UPDATE SKIP LOCKED"} {
		t.Run("relay "+locking, func(t *testing.T) {
			const keys, backlog = 3, 1500
			r := newRig(t, springTable, `CREATE INDEX ON outbox (id) WHERE status = 'INIT'`).withKafka("orders")
			r.exec(`INSERT INTO outbox (aggregate_type, aggregate_id, payload) SELECT 'orders', n % $1, jsonb_build_object('n', n / $1 + 1)
				FROM generate_series(0, $1::integer * $2::integer - 1) n`, keys, backlog)
			r.serve()
			producer := r.kafka.Client(t, kgo.ProducerLinger(0))
			testenv.Background(t, func(ctx context.Context) error {
				for ctx.Err() == nil {
					_ = relayOnce(ctx, r.db, producer, locking) // it tries again after a deadlock
					_, _ = r.db.ExecContext(ctx, `SELECT pg_sleep(0.03)`)
				}
				return nil
			})
			var written [keys]atomic.Int64
			var stops []func() error
			for key := range keys {
				written[key].Store(backlog)
				random := rand.New(rand.NewPCG(uint64(seed), uint64(key)))
				stops = append(stops, testenv.Background(t, func(ctx context.Context) error {
					for ctx.Err() == nil {
						n := written[key].Load() + 1
						if _, err := r.db.Exec(`WITH row AS (`+springRows+` RETURNING 1) SELECT pg_sleep($4) FROM row`, key, n, n, random.Float64()*0.03); err != nil {
							return err
						}
						written[key].Store(n)
					}
					return nil
				}))
			}
			writeMore := func() {
				before := written[0].Load()
				testenv.Eventually(t, "more rows", func() bool { return written[0].Load() > before+10 })
			}
			r.adopt("outbox", admin.Mapping{})
			testenv.Until(t, r.db, `SELECT count(*) > 0 FROM tailrace.outbox_history`)
			writeMore()
			r.undo("outbox")
			writeMore()
			r.adopt("outbox", admin.Mapping{})
			writeMore()
			for _, stop := range stops {
				require.NoError(t, stop())
			}
			testenv.Until(t, r.db, `SELECT count(*) = 0 FROM tailrace.outbox_events`)

			var reached [keys]int
			for _, record := range r.kafka.ReadAll(t, "orders") {
				key, _ := strconv.Atoi(string(record.Key))
				n := stepOf(t, record.Value)
				require.LessOrEqual(t, n, reached[key]+1, "a step of key %d has overtaken another", key)
				reached[key] = max(reached[key], n)
			}
			for key := range keys {
				require.EqualValues(t, written[key].Load(), reached[key])
			}
		})
	}
}

func TestTheOldRelayOnlyEverSeesTheOldestRows(t *testing.T) {
	r := newRig(t, springTable)
	r.exec(springRows, "a", 1, 4500)
	r.install("outbox")
	r.exec(springRows, "a", 4501, 4501)
	relay := r.begin(sql.LevelDefault)
	testenv.Exec(t, relay, `SELECT FROM outbox WHERE id BETWEEN 2001 AND 2010 FOR UPDATE`) // in the second of three batches

	// While the takeover waits for those, a relay that skips locked rows must find no later one.
	reason, finish := r.adoptUntilItWaits("outbox")
	require.Contains(t, reason, "old relay")
	require.Equal(t, "4000", r.value(`SELECT max(id) FROM outbox WHERE status = 'INIT'`))
	testenv.Eventually(t, "the takeover to hold the rest of its batch", func() bool {
		return r.value(`SELECT count(*) FROM (SELECT FROM outbox WHERE id IN (2011, 4000) FOR UPDATE SKIP LOCKED) free`) == "0"
	})
	require.Empty(t, r.steps())

	testenv.Exec(t, relay, `UPDATE outbox SET status = 'PUBLISHED' WHERE id <= 2010`)
	require.NoError(t, relay.Commit())
	finish()
	require.Equal(t, r.upTo(4501)[2010:], r.steps())
}

func (r *rig) adoptedState() string {
	status, err := r.Status(r.ctx)
	require.NoError(r.t, err)
	if len(status.Adopted) == 0 {
		return ""
	}
	return status.Adopted[0].State
}

func (r *rig) problems() (kinds []string) {
	status, err := r.Status(r.ctx)
	require.NoError(r.t, err)
	for _, p := range status.Verdict.Problems {
		kinds = append(kinds, p.Kind)
	}
	return kinds
}

func (r *rig) finding() admin.Finding {
	checkup, err := r.Doctor(r.ctx)
	require.NoError(r.t, err)
	return checkup.Findings[slices.IndexFunc(checkup.Findings, func(f admin.Finding) bool { return f.Check == "adopted" })]
}

func TestATakeoverThatIsKilledInABatchLosesAndRepeatsNothing(t *testing.T) {
	for _, table := range []string{"adoption_queue", "outbox_events"} {
		t.Run("writing "+table, func(t *testing.T) {
			r := newRig(t, springTable, `CREATE FUNCTION die() RETURNS trigger LANGUAGE plpgsql AS $$
				BEGIN PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(10); RETURN NULL; END $$;
				CREATE TRIGGER die AFTER INSERT ON tailrace.`+table+` FOR EACH ROW WHEN (NEW.id LIKE '%:2100') EXECUTE FUNCTION die()`)
			r.exec(springRows, "a", 1, 4100)
			_, err := r.Adopt(r.ctx, "outbox", options(admin.Mapping{}))
			require.ErrorContains(t, err, "nothing is lost")
			r.exec(springRows, "a", 4101, 4101)
			require.Equal(t, "taking over", r.adoptedState())
			require.Equal(t, admin.SeverityProblem, r.finding().Severity)
			require.Contains(t, r.problems(), "taking_over")
			r.exec(`UPDATE tailrace.adoptions SET adopted_at = now() - interval '11 minutes'`)
			require.Contains(t, r.problems(), "adoption_stopped")

			r.exec(`DROP FUNCTION die CASCADE`)
			r.adopt("outbox", admin.Mapping{})
			require.True(t, r.adopt("public.outbox", admin.Mapping{}).WasAdopted)
			require.Equal(t, r.upTo(4101), r.steps())
			require.Equal(t, admin.SeverityOK, r.finding().Severity)
			require.Equal(t, []string{`on-call adopt table="public.outbox" layout="Spring"`}, r.column(`SELECT concat_ws(' ', actor, action, target) FROM tailrace.audit`))
			_, err = r.Adopt(r.ctx, "outbox", options(admin.Mapping{Topic: "other"}))
			require.ErrorContains(t, err, "adopted with other flags")
		})
	}
}

func TestAForwarderFinishesWhatThePrintedSQLBegins(t *testing.T) {
	t.Parallel()
	r := rigOn(t, testenv.PgBouncer(t, testenv.DatabaseURL(t)), springTable).withKafka("orders")
	r.exec(springRows, "a", 1, 2)
	r.install("outbox")
	r.exec(springRows, "a", 3, 3)
	r.install("outbox")
	r.serve()
	for i, record := range r.kafka.Read(t, "orders", 3) {
		require.Equal(t, i+1, stepOf(t, record.Value))
	}
	testenv.Eventually(t, "the takeover's end", func() bool { return r.adoptedState() == "adopted" })
	r.undo("outbox")
}

func TestRowsThatMissedATriggerAreTakenOverByAnotherRun(t *testing.T) {
	r := newRig(t, springTable)
	r.adopt("outbox", admin.Mapping{Topic: "shop"})
	for n, harm := range []string{`ALTER TABLE outbox DISABLE TRIGGER USER`, `DO $$ BEGIN EXECUTE (SELECT format('DROP TRIGGER %I ON outbox', max(tgname)) FROM pg_trigger WHERE tgname LIKE '%\_insert'); END $$`} {
		r.exec(harm)
		r.exec(springRows, "a", n+1, n+1)
		require.Equal(t, "triggers missing", r.adoptedState())
		require.Equal(t, "restore it, and take those rows over: tailrace adopt public.outbox", r.finding().Fix)
		require.Contains(t, r.problems(), "adoption_stopped")
		r.adopt("outbox", admin.Mapping{})
		require.NotContains(t, r.problems(), "adoption_stopped")
		require.Equal(t, r.upTo(n+1), r.steps())
	}
	require.Equal(t, []string{"shop"}, r.column(`SELECT DISTINCT topic FROM tailrace.events`))

	r.exec(`DROP TABLE outbox`)
	require.Equal(t, admin.SeverityWarning, r.finding().Severity)
	r.undo("public.outbox")
	require.Empty(t, r.adoptedState())
}

func TestWatermillsRelayGetsNothingAndThenGoesOnFromTheUndo(t *testing.T) {
	r := newRig(t)
	publish, subscriber := r.watermillOutbox()
	step := func(n int) { publish(message.NewMessage(strconv.Itoa(n), fmt.Appendf(nil, `{"n": %d}`, n))) }
	relayed, err := subscriber.Subscribe(r.ctx, "events")
	require.NoError(t, err)
	awaitRelayed := func(steps ...int) {
		for _, n := range steps {
			msg := <-relayed
			require.Contains(t, string(msg.Payload), fmt.Sprintf(`"uuid":"%d"`, n))
			msg.Ack()
		}
	}
	step(1)
	awaitRelayed(1)
	r.adopt("watermill_events", admin.Mapping{})
	step(2)
	step(3)
	require.Equal(t, []string{"2", "3"}, r.steps())
	require.Equal(t, "0", r.value(`SELECT count(*) FROM watermill_events, watermill_offsets_events WHERE consumer_group = 'relay' AND transaction_id >= last_processed_transaction_id`))

	r.undo("watermill_events")
	step(4)
	require.Empty(t, r.steps())
	// Another test's open transaction can make it repeat the first.
	first := <-relayed
	if first.Ack(); r.value(`SELECT $1::json ->> 'uuid'`, string(first.Payload)) == "1" {
		awaitRelayed(2)
	} else {
		require.Contains(t, string(first.Payload), `"uuid":"2"`)
	}
	awaitRelayed(3, 4)
}

func TestASecondRunWithOtherFlagsChangesNothing(t *testing.T) {
	r := newRig(t, springTable)
	late := options(admin.Mapping{Topic: "other"})
	late.Review = func(admin.Adoption) bool { // while it waits for its answer
		r.adopt("outbox", admin.Mapping{})
		return true
	}
	_, err := r.Adopt(r.ctx, "outbox", late)
	r.exec(springRows, "a", 1, 1)
	require.Equal(t, "orders", r.value(`SELECT topic FROM tailrace.outbox_events`))
	require.ErrorContains(t, err, "adopted with other flags")
}

func TestRowsThatMissedATriggerInATakeoverKeepTheirPlace(t *testing.T) {
	const goOn = `SELECT tailrace.continue_adoption(name) FROM tailrace.adoptions`
	for _, mark := range []string{"", "delete"} {
		// The takeover does some batches before the triggers are lost, and some after that.
		for _, batches := range [][2]int{{0, 0}, {0, 5}, {1, 0}, {2, 0}, {4, 0}} {
			t.Run(fmt.Sprint(mark, batches), func(t *testing.T) {
				r := newRig(t, springTable)
				r.exec(springRows, "a", 1, 2001)
				how := options(admin.Mapping{Mark: mark})
				how.DryRun = true
				preview, err := r.Adopt(r.ctx, "outbox", how)
				require.NoError(t, err)
				r.exec(preview.SQL)
				r.exec(springRows, "a", 2002, 2002)
				for range batches[0] {
					r.exec(goOn)
				}
				r.exec(`ALTER TABLE outbox DISABLE TRIGGER USER`)
				r.exec(springRows, "a", 2003, 2004)
				r.exec(`UPDATE outbox SET status = 'FAILED' WHERE id = 1 AND status = 'INIT'`) // the old relay has tried it
				for range batches[1] {
					r.exec(goOn)
				}
				r.install("outbox")
				r.exec(springRows, "a", 2005, 2005)
				r.adopt("outbox", admin.Mapping{})
				steps := r.steps()
				require.True(t, slices.Equal(r.upTo(2005), steps), "%d steps, which end with %s", len(steps), steps[max(len(steps)-6, 0):])
			})
		}
	}
}

func TestAnotherRunSendsOnlyTheWatermillRowsThatMissedTheTrigger(t *testing.T) {
	r := newRig(t).withKafka("orders")
	publish, _ := r.watermillOutbox()
	step := func(id string, n int) { publish(message.NewMessage(id, fmt.Appendf(nil, `{"n": %d}`, n))) }
	r.adopt("watermill_events", admin.Mapping{})
	step("sent", 1)
	stop := r.serve()
	testenv.Until(t, r.db, `SELECT count(*) = 1 FROM tailrace.outbox_history`)
	require.NoError(t, stop())
	step("waiting", 2)
	r.exec(`ALTER TABLE watermill_events DISABLE TRIGGER USER`)
	step("missed", 3)
	result := r.adopt("watermill_events", admin.Mapping{})
	require.Equal(t, []string{"2", "3"}, r.steps())
	require.EqualValues(t, 1, result.Unsent)

	r.exec(`ALTER TABLE watermill_events DISABLE TRIGGER USER`)
	step("sent", 4) // a known id does not make it a known row
	r.adopt("watermill_events", admin.Mapping{})
	require.Equal(t, []string{"2", "3", "4"}, r.steps())

	r.exec(`ALTER TABLE watermill_events DISABLE TRIGGER USER`)
	step("sent", 4) // nothing tells which of the two has the event
	r.adopt("watermill_events", admin.Mapping{})
	require.Equal(t, []string{"2", "3", "4", "4", "4"}, r.steps())
}

func TestAnotherRunSendsEachDebeziumRowOnceAndInOrder(t *testing.T) {
	r := newRig(t, debeziumTable)
	r.exec(debeziumRow, 1)
	r.install("outboxevent")
	for _, n := range []int{2, 4} { // in the takeover, and after it
		r.exec(debeziumRow, n)
		r.exec(`ALTER TABLE outboxevent DISABLE TRIGGER USER`)
		r.exec(debeziumRow, n+1)
		r.adopt("outboxevent", admin.Mapping{})
		require.Equal(t, r.upTo(n+1), r.steps())
	}
}

func TestAnotherRunSaysThatItCannotFindDebeziumRowsThatMissedTheTrigger(t *testing.T) {
	t.Parallel() // on a server of its own: to make a slot waits for every open transaction
	r := rigOn(t, testenv.Postgres(t, map[string]string{"wal_level": "logical"}).URL("postgres"), debeziumTable)
	r.exec(`SELECT pg_create_logical_replication_slot('connector', 'pgoutput')`)
	r.exec(debeziumRow, 1)
	r.install("outboxevent")
	r.exec(`SELECT pg_drop_replication_slot('connector')`)
	require.Empty(t, r.adopt("outboxevent", admin.Mapping{}).Warnings)
	r.exec(`ALTER TABLE outboxevent DISABLE TRIGGER USER`)
	r.exec(debeziumRow, 2)

	warnings := r.adopt("outboxevent", admin.Mapping{}).Warnings
	r.exec(debeziumRow, 3)
	require.Equal(t, []string{"3"}, r.steps())
	require.Len(t, warnings, 1)
	require.Contains(t, warnings[0], "are not taken over")

	r.exec(`WITH missed AS (DELETE FROM outboxevent WHERE payload ->> 'n' = '2' RETURNING *) INSERT INTO outboxevent TABLE missed`)
	require.Equal(t, []string{"3", "2"}, r.steps())
}
