package consume

import (
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

// newPoller returns a stepper whose cursor is at the present, and goes back only when told to.
func newPoller(t *testing.T, db *sql.DB, cfg config.Config) *stepper {
	w := newStepper(t, newHandler(t, db, cfg, Spec{Name: "h"}))
	w.handler.consumer.handlers = []*Handler{w.handler}
	w.postponeLookingBack()
	w.pollAndTake()
	return w
}

func (w *stepper) postponeLookingBack() {
	later := time.Now().Add(time.Hour)
	w.handler.cursor.nextLookBack, w.handler.cursor.nextSweep = later, later
}

// pollAndTake polls twice, since a poll that finds a new era only resets the cursor.
func (w *stepper) pollAndTake() {
	for range 2 {
		_, err := w.handler.consumer.pollOnce(w.Context())
		require.NoError(w, err)
	}
	w.takeParked()
}

// addDueRows adds $3 rows that were due $2 ago. They are discarded, so a take needs no route.
const addDueRows = `INSERT INTO tailrace.inbox (handler_id, message_id, state, resolved_at, due_at, seq, topic, attempts)
	SELECT $1, gen_random_uuid(), 'discarded', now(), now() - $2::interval - random() * interval '1 second', n, 't', 0 FROM generate_series(1, $3) n`

func TestSearchForDueRowsReadsNoMorePagesUnderAnOldSnapshot(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t, map[string]string{"fsync": "off", "autovacuum": "off", "shared_preload_libraries": "pg_stat_statements"})
	db, cfg := testenv.Open(t, server.URL("postgres")), config.Config{Logger: testenv.Logger(t)}
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	testenv.Exec(t, db, `CREATE EXTENSION pg_stat_statements`)
	w := newPoller(t, db, cfg)
	snapshot, err := db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	require.NoError(t, err)
	defer snapshot.Rollback()
	testenv.Exec(t, snapshot, `SELECT 1`)

	pagesAfter := func(messages int) int {
		for _, ago := range []string{"10 seconds", "-1 hour"} { // a retry's entry, and a hold's
			testenv.Exec(t, db, addDueRows, w.handler.id.Load(), ago, messages)
		}
		testenv.Exec(t, db, `UPDATE tailrace.inbox SET due_at = NULL WHERE due_at IS NOT NULL`)
		w.pollAndTake()
		testenv.Exec(t, db, `SELECT pg_stat_statements_reset()`)
		w.pollAndTake()
		return testenv.Value[int](t, db, `SELECT sum(shared_blks_hit + shared_blks_read) FROM pg_stat_statements WHERE query LIKE '%due_at%'`)
	}
	few, many := pagesAfter(500), pagesAfter(5000)
	require.Less(t, many, few+500, "a dead entry costs about a page, and a new connection's caches some dozens")
}

func TestRowThatCommitsBehindTheCursorIsFound(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		behind int // seconds
		then   func(*dueCursor)
	}{
		"by looking back": {30, func(c *dueCursor) { c.nextLookBack = time.Now() }},
		"by the sweep":    {86400, func(c *dueCursor) { c.nextSweep = time.Now() }},
		"in a new era":    {86400, func(c *dueCursor) { c.era.Server++ }},
	} {
		t.Run(name, func(t *testing.T) {
			db, cfg := migrated(t)
			w := newPoller(t, db, cfg)
			testenv.Exec(t, db, addDueRows, w.handler.id.Load(), "0", 1)
			testenv.Exec(t, db, `UPDATE tailrace.inbox SET due_at = to_timestamp($1)`, int(w.handler.cursor.from())-c.behind)
			c.then(&w.handler.cursor)
			w.pollAndTake()
			require.Zero(t, testenv.Value[int](t, db, `SELECT count(due_at) FROM tailrace.inbox`))
		})
	}
}
