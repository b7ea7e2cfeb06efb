package migrations_test

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lib/pq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

// firstVersion gives db the first release's schema, with rows applied messages, as
// many events in history, and a tenth as many unsent events and dead letters.
func firstVersion(t testing.TB, db *sql.DB, rows int) {
	_, err := store.New(db, "tailrace").Migrations.Apply(t.Context(), laterRelease()[:1])
	require.NoError(t, err)
	testenv.Exec(t, db, fmt.Sprintf(`
		SELECT tailrace.name_handler('stock', '{orders}');
		INSERT INTO tailrace.inbox (handler_id, resolved_at, message_id, state)
		SELECT h.id, now() - interval '13 days' * (1 - n::float8 / %[1]d), %[2]s, 'applied' FROM tailrace.handlers h, generate_series(1, %[1]d) n;
		INSERT INTO tailrace.inbox (handler_id, message_id, state, seq, lane, parked_at, topic, payload)
		SELECT h.id, 'dead-' || n, 'dead', nextval('tailrace.inbox_seq'), n, now(), 'orders', %[3]s
		FROM tailrace.handlers h, generate_series(1, %[1]d / 10) n;
		INSERT INTO tailrace.outbox_history (seq, created_at, finished_at, discarded, id, topic, aggregate_id, source, payload)
		SELECT nextval('tailrace.outbox_seq'), now(), now(), false, %[2]s, 'orders', %[2]s, 'orders', %[3]s FROM generate_series(1, %[1]d) n;
		INSERT INTO tailrace.outbox_events (id, topic, aggregate_id, payload)
		SELECT 'unsent-' || n, 'orders', n, %[3]s FROM generate_series(1, %[1]d / 10) n`,
		rows, `'0199c2f4-7a1e-7c3b-9d52-' || lpad(n::text, 12, '0')`, `repeat('x', 100)::bytea`))
}

// expireUnderASnapshot deletes the older half of the inbox, as cleanup does, while a
// long transaction keeps vacuum from removing those rows.
func expireUnderASnapshot(t testing.TB, db *sql.DB) {
	report, err := db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	require.NoError(t, err)
	t.Cleanup(func() { report.Rollback() })
	testenv.Exec(t, report, `SELECT`)
	testenv.Exec(t, db, `DELETE FROM tailrace.inbox WHERE resolved_at < now() - interval '6.5 days'`)
}

const (
	// largeRelations is what grows with the traffic: the tables, their partitions and their indexes.
	largeRelations = `SELECT array_agg(oid) FROM pg_class
		WHERE relnamespace = 'tailrace'::regnamespace AND pg_relation_size(oid) > 10 * 8192`
	blockingLocks = `SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid() AND relation = ANY ($1)
		AND mode IN ('ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')`
	pagesRead = `SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM unnest($1::oid[]) oid`
	filenodes = `SELECT string_agg(oid::regclass || ' ' || pg_relation_filenode(oid), ', ' ORDER BY oid) FROM unnest($1::oid[]) oid`
)

// A rewrite, an index build and the check of a constraint each read the whole table.
func TestUpgradeReadsOnlyAFewPagesWhileWritersWait(t *testing.T) {
	for name, prepare := range map[string]func(testing.TB, *sql.DB){
		"with no statistics": func(testing.TB, *sql.DB) {},
		"with expired rows that vacuum must keep": func(t testing.TB, db *sql.DB) {
			testenv.Exec(t, db, `ANALYZE`)
			expireUnderASnapshot(t, db)
		},
	} {
		t.Run(name, func(t *testing.T) {
			db, _ := empty(t)
			firstVersion(t, db, 20_000) // the smallest table has some 50 pages
			prepare(t, db)
			large := testenv.Value[pq.Int64Array](t, db, largeRelations)
			before := testenv.Value[string](t, db, filenodes, large)

			tx, err := db.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			defer tx.Rollback()
			// The pages that a parallel worker reads are not counted here.
			testenv.Exec(t, tx, `SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL max_parallel_maintenance_workers = 0`)
			count := func(query string) (n int) {
				require.NoError(t, tx.QueryRow(query, large).Scan(&n))
				return n
			}
			parts, err := filepath.Glob("sql/*/*.sql")
			require.NoError(t, err)
			for _, part := range parts {
				if strings.HasPrefix(part, "sql/001") {
					continue
				}
				script, err := os.ReadFile(part)
				require.NoError(t, err)
				start := count(pagesRead)
				testenv.Exec(t, tx, strings.ReplaceAll(string(script), "{schema}", `"tailrace"`))
				if count(blockingLocks) > 0 {
					assert.Less(t, count(pagesRead)-start, 30, "the pages of large tables that %s reads", part)
				}
			}
			require.Positive(t, count(blockingLocks), "no file was checked")
			require.NoError(t, tx.Commit())
			require.Equal(t, before, testenv.Value[string](t, db, filenodes, large), "a table or an index was rewritten")
		})
	}
}

func TestUpgradeBlocksNobodyWhileItWaitsForALongTransaction(t *testing.T) {
	for name, statement := range map[string]string{
		"a dump":                 `SELECT FROM tailrace.inbox, tailrace.lease, tailrace.events`,
		"a handler":              `SELECT tailrace.claim('stock', 'slow')`,
		"a publisher":            publish,
		"a vacuum of the inbox":  `LOCK tailrace.inbox IN SHARE UPDATE EXCLUSIVE MODE`,
		"a vacuum of the outbox": `LOCK tailrace.outbox_events IN SHARE UPDATE EXCLUSIVE MODE`,
	} {
		t.Run(name, func(t *testing.T) {
			db, cfg := empty(t)
			firstVersion(t, db, 10)
			long, err := db.BeginTx(t.Context(), nil)
			require.NoError(t, err)
			defer long.Rollback()
			testenv.Exec(t, long, statement)

			done := make(chan error, 1)
			go func() { done <- migrations.Up(t.Context(), db, cfg) }()
			testenv.Until(t, db, `SELECT EXISTS (SELECT FROM pg_stat_activity
				WHERE datname = current_database() AND (wait_event = 'PgSleep' OR wait_event = 'relation'))`)

			testenv.Exec(t, db, `SET LOCAL lock_timeout = '1ms'; SELECT tailrace.claim('stock', 'quick'); `+publish+`;
				UPDATE tailrace.lease SET expires_at = now()`)
			require.NoError(t, long.Commit())
			require.NoError(t, <-done)
		})
	}
}
