package adopt

import (
	"database/sql"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestAWriterNeedsNoGrantAndSeesWhatItExpects(t *testing.T) {
	r := newRig(t, springTable, `ALTER TABLE outbox ADD UNIQUE (aggregate_id, payload)`)
	role := "writer_" + r.value(`SELECT current_database()`)
	r.exec(`CREATE ROLE ` + role + `; GRANT INSERT, SELECT ON outbox TO ` + role + `; GRANT USAGE ON outbox_id_seq TO ` + role)
	r.adopt("outbox", admin.Mapping{})

	tx := r.begin(sql.LevelSerializable)
	testenv.Exec(t, tx, `SET LOCAL ROLE `+role+`; SET LOCAL search_path = public; SET LOCAL datestyle = 'German'`)
	for _, want := range []int64{100, 0} {
		result, err := tx.Exec(springRows+` ON CONFLICT DO NOTHING`, "o-1", 1, 100)
		require.NoError(t, err)
		inserted, _ := result.RowsAffected()
		require.Equal(t, want, inserted)
	}
	var id int
	require.NoError(t, tx.QueryRow(springRows+` RETURNING id`, "o-1", 101, 101).Scan(&id))
	require.Equal(t, 201, id)
	testenv.Exec(t, tx, `INSERT INTO outbox (aggregate_type, payload, status) VALUES ('orders', '{"n": 0}', 'PUBLISHED'), ('orders', '{"n": 102}', 'INIT')`)
	require.NoError(t, tx.Commit())

	undone := r.begin(sql.LevelDefault)
	testenv.Exec(t, undone, springRows, "o-2", 1, 1)
	require.NoError(t, undone.Rollback())
	require.Equal(t, r.upTo(102), r.steps())
	require.Equal(t, "1", r.value(`SELECT count(DISTINCT xmin::text) FROM tailrace.outbox_events`), "a subtransaction has written")
}

func TestBadRowsFailAndHoldOnlyTheirKeys(t *testing.T) {
	r := newRig(t, springTable).withKafka("orders")
	const bad = `INSERT INTO outbox (aggregate_type, aggregate_id, payload) VALUES
		('no such topic!', 'illegal', '{"n": 1}'), (NULL, 'none', '{"n": 1}'),
		('orders', 'large', jsonb_build_object('n', 1, 'x', repeat('x', 1000000))),
		('orders', (SELECT string_agg(md5(n::text), '') FROM generate_series(1, 300) n), '{"n": 1}'),
		('orders', 'raises', '{"n": "secret"}'), ('orders', 'raises', '{"n": 2}'), ('orders', 'good', '{"n": 3}')`
	r.exec(bad)
	r.adopt("outbox", admin.Mapping{Type: `(payload ->> 'n')::integer`})
	r.exec(bad)
	r.serve()
	for _, record := range r.kafka.Read(t, "orders", 2) {
		require.Equal(t, "good", string(record.Key))
	}
	failures := strings.Join(r.column(`SELECT error FROM tailrace.outbox_failures`), "\n")
	for cause, want := range map[string]int{"topic is not legal": 4, "over the limit of 1000000": 2, "key is over": 2, "--type (SQLSTATE 22P02)": 2, "secret": 0} {
		require.Equal(t, want, strings.Count(failures, cause), cause)
	}
	status, err := r.Status(r.ctx)
	require.NoError(t, err)
	require.EqualValues(t, 10, status.Failed)

	change := admin.Change{Actor: "on-call", Reason: "bad rows"}
	replayed, err := r.Replay(r.ctx, admin.Filter{All: true}, change)
	require.NoError(t, err)
	require.Equal(t, 2, replayed.Changed, "only the large ones can go as they are")
	testenv.Until(t, r.db, `SELECT count(*) = 2 FROM tailrace.events WHERE aggregate_id = 'large' AND status = 'PUBLISHED'`)

	r.exec(`UPDATE outbox SET aggregate_type = 'orders', status = 'INIT' WHERE aggregate_id = 'illegal'`)
	_, err = r.Discard(r.ctx, admin.Filter{All: true}, change)
	require.NoError(t, err)
	testenv.Until(t, r.db, `SELECT count(*) = 0 FROM tailrace.outbox_events`)
	require.Equal(t, []string{"good", "illegal", "large", "raises"}, r.column(`SELECT aggregate_id FROM tailrace.events WHERE status = 'PUBLISHED' GROUP BY 1 HAVING count(*) = 2 ORDER BY 1`))
	require.Equal(t, "0", r.value(`SELECT count(*) FROM outbox WHERE status <> 'PUBLISHED'`))
}

func TestAWriterOutlivesChangesToItsTable(t *testing.T) {
	r := newRig(t, springTable)
	r.adopt("outbox", admin.Mapping{})
	r.exec(`ALTER TABLE outbox RENAME TO renamed; ALTER TABLE renamed ALTER status TYPE text, ADD extra integer`)
	r.exec(`INSERT INTO renamed (aggregate_type, payload) VALUES ('orders', '{"n": 1}')`)
	r.exec(`ALTER TABLE renamed DROP event_type, DROP status`)
	r.exec(`INSERT INTO renamed (aggregate_type, payload) VALUES ('orders', '{"n": 2}')`)
	require.Equal(t, []string{"FAILED", "INIT"}, r.column(`SELECT status FROM tailrace.events ORDER BY 1`))
	require.Contains(t, r.value(`SELECT convert_from(payload, 'UTF8') FROM tailrace.events WHERE status = 'FAILED'`), `{"n": 2}`)
}

func TestWritersGoOnWhileAnOpenTransactionHoldsUpTheSwitch(t *testing.T) {
	r := newRig(t, springTable)
	unwritten := r.begin(sql.LevelRepeatableRead)
	testenv.Exec(t, unwritten, `SELECT 1`)
	open := r.begin(sql.LevelDefault)
	testenv.Exec(t, open, springRows, "a", 1, 1)

	finished := make(chan error, 1)
	go func() {
		_, err := r.Adopt(r.ctx, "outbox", options(admin.Mapping{}))
		finished <- err
	}()
	testenv.Until(t, r.db, `SELECT count(*) > 0 FROM pg_locks WHERE relation = 'outbox'::regclass AND NOT granted`)
	r.exec(springRows, "b", 2, 2) // it would wait for good behind a request with no timeout
	require.NoError(t, open.Commit())
	require.NoError(t, <-finished)

	testenv.Exec(t, unwritten, springRows, "a", 3, 3) // with a snapshot from before the adoption
	require.NoError(t, unwritten.Commit())
	require.Equal(t, r.upTo(3), r.steps())
	require.Empty(t, r.column(`SELECT id FROM outbox WHERE status = 'INIT'`), "rows for the old relay")
}

func TestAnUpsertIsSentWhetherItInsertsOrUpdates(t *testing.T) {
	r := newRig(t, springTable, `ALTER TABLE outbox ADD UNIQUE (aggregate_id)`)
	r.adopt("outbox", admin.Mapping{})
	for n := 1; n <= 3; n++ {
		r.exec(springRows+` ON CONFLICT (aggregate_id) DO UPDATE SET payload = excluded.payload, status = excluded.status`, "a", n, n)
		require.Equal(t, "PUBLISHED", r.value(`SELECT status FROM outbox`))
	}
	require.Equal(t, r.upTo(3), r.steps())
}

func TestATransactionThatAlsoPublishesKeepsItsOrderAndItsFailedRow(t *testing.T) {
	r := newRig(t, springTable)
	r.adopt("outbox", admin.Mapping{})
	a, err := app.New(r.db, r.cfg)
	require.NoError(t, err)
	steps := outbox.Define("orders", "Step", outbox.KeyedBy("order", func(step) string { return "a" }))
	require.NoError(t, a.InTx(r.ctx, func(tx *app.Tx) error {
		require.NoError(t, tx.Publish(r.ctx, steps.New(step{2})))
		testenv.Exec(t, tx, `INSERT INTO outbox (aggregate_type, aggregate_id, payload) VALUES ('orders', 'a', jsonb_build_object('n', 3, 'x', repeat('x', 1000000)))`)
		r.exec(springRows, "a", 1, 1) // it commits first, so it goes first
		return tx.Publish(r.ctx, steps.New(step{4}))
	}))
	require.Equal(t, r.upTo(4), r.steps())
	require.Equal(t, []string{"3"}, r.column(`SELECT convert_from(payload, 'UTF8')::json ->> 'n' FROM tailrace.events WHERE status = 'FAILED'`))
}

func TestAWriterIsNotFailedByARuleThatOnlyItsMarkedRowBreaks(t *testing.T) {
	for name, c := range map[string]struct{ rule, left string }{
		"a check":  {`ALTER TABLE outbox ADD CHECK (published_at >= created_at)`, "1"},
		"a policy": {`ALTER TABLE outbox ENABLE ROW LEVEL SECURITY; CREATE POLICY fresh ON outbox FOR INSERT WITH CHECK (status = 'INIT')`, "0"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, springTable, c.rule)
			role := "writer_" + r.value(`SELECT current_database()`)
			r.exec(`CREATE ROLE ` + role + `; GRANT INSERT ON outbox TO ` + role + `; GRANT USAGE ON outbox_id_seq TO ` + role)
			r.adopt("outbox", admin.Mapping{})

			tx := r.begin(sql.LevelDefault)
			testenv.Exec(t, tx, `SET LOCAL ROLE `+role)
			testenv.Exec(t, tx, springRows, "a", 1, 1)
			// A writer reads its own clock after its transaction has begun.
			testenv.Exec(t, tx, `INSERT INTO outbox (aggregate_type, payload, created_at) VALUES ('orders', '{"n": 2}', now() + interval '1 ms')`)
			require.NoError(t, tx.Commit())
			require.Equal(t, r.upTo(2), r.steps())
			require.Equal(t, c.left, r.value(`SELECT count(*) FROM outbox WHERE status = 'INIT'`), "rows for the old relay")
		})
	}
}
