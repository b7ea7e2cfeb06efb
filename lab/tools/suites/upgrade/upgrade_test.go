package upgrade_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

// lastReleased is the highest schema version that can no longer change.
const lastReleased = 2

func TestWorkThatEachVersionLeftIsFinished(t *testing.T) {
	if *recording {
		record(t)
	}
	dumps, err := filepath.Glob("testdata/*.sql")
	require.NoError(t, err)
	require.LessOrEqual(t, migrations.Version(), lastReleased+1, "a release adds one version: raise lastReleased when it is made")
	for version := 1; version <= lastReleased; version++ {
		require.Contains(t, dumps, dumpPath(version), "each released version needs its dump: make it with -record")
	}
	for _, dump := range dumps {
		t.Run(filepath.Base(dump), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, "postgres", restore(t, dump), func(ctx context.Context, tx *app.Tx, s step) error {
				_, err := tx.ExecContext(ctx, `INSERT INTO effects (key, n) VALUES ($1, $2)`, s.Key, s.N)
				return err
			})
			r.compareWithANewSchema()
			testenv.Exec(t, r.db, `CREATE TABLE effects (seq serial, key text, n integer)`)
			r.readThePast()
			r.finishTheWork()
			if dump != dumpPath(1) {
				r.finishVoyage()
			}
		})
	}
}

func restore(t *testing.T, dump string) (databaseURL string) {
	script, err := os.ReadFile(dump)
	require.NoError(t, err)
	databaseURL = testenv.DatabaseURL(t)
	testenv.Exec(t, testenv.Open(t, databaseURL), string(script)) // a pool of its own, as a dump changes its session
	return databaseURL
}

// definitions lists what the schema is made of, less what differs between any two:
// the days of history, the outbox's name, and the blank lines that a dump loses.
const definitions = `
	WITH relations AS (SELECT oid, relname, relkind, reloptions FROM pg_class WHERE relnamespace = 'tailrace'::regnamespace AND NOT relispartition)
	SELECT replace(string_agg(line, E'\n' ORDER BY line), tailrace.default_service(), '') FROM (
		SELECT concat_ws(' ', relname, reloptions, pg_get_indexdef(oid), pg_get_viewdef(oid)) FROM relations
		UNION ALL
		SELECT concat_ws(' ', relname, attname, format_type(atttypid, atttypmod), attcollation::regcollation, attnotnull, attstorage,
			(SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum))
		FROM relations JOIN pg_attribute ON attrelid = oid WHERE attnum > 0 AND NOT attisdropped
		UNION ALL
		SELECT concat_ws(' ', relname, pg_get_constraintdef(c.oid)) FROM relations r JOIN pg_constraint c ON conrelid = r.oid
		UNION ALL
		SELECT concat_ws(' ', regexp_replace(pg_get_functiondef(oid), '\n+', E'\n', 'g'), coalesce(proacl, acldefault('f', proowner)))
		FROM pg_proc WHERE pronamespace = 'tailrace'::regnamespace) lines (line)`

// compareWithANewSchema fails if a migration was edited after its dump was made.
func (r *rig) compareWithANewSchema() {
	fresh := testenv.Open(r, testenv.DatabaseURL(r))
	require.NoError(r, migrations.Up(r.Context(), fresh, r.cfg))
	require.Equal(r, testenv.Value[string](r, fresh, definitions), testenv.Value[string](r, r.db, definitions),
		"a released migration must not change: add a new one")
}

// first returns the first event of a key.
func (r *rig) first(key string) *admin.TraceEvent {
	r.Helper()
	trace, err := r.admin.Trace(r.Context(), key)
	require.NoError(r, err)
	return trace.Roots[0]
}

func (r *rig) readThePast() {
	r.await(leftWaiting)
	for key, state := range map[string]admin.State{"unsent": admin.StateUnsent, "failed": admin.StateFailed, "discarded-event": admin.StateDiscarded} {
		require.Equal(r, state, r.first(key).State)
	}
	for key, state := range map[string]admin.State{
		"applied": admin.StateApplied, "parked": admin.StateParked, "dead": admin.StateDead, "discarded-message": admin.StateDiscarded,
	} {
		event := r.first(key)
		require.Equal(r, admin.StatePublished, event.State)
		require.Len(r, event.Deliveries, 1)
		require.Equal(r, state, event.Deliveries[0].State)
	}
	require.Contains(r, r.first("dead").Deliveries[0].Errors[0].Error, "no stock")

	log, err := r.admin.SearchAudit(r.Context(), "discard", admin.Page{})
	require.NoError(r, err)
	require.Len(r, log.Entries, 2)
	require.Equal(r, onCall.Reason, log.Entries[0].Reason)
	require.Equal(r, []string{r.first("discarded-message").ID}, log.Entries[0].IDs)
}

func (r *rig) finishTheWork() {
	ctx := r.Context()
	groups := func() (names []string) {
		status, err := r.admin.Status(ctx)
		require.NoError(r, err)
		for _, h := range status.Handlers {
			names = append(names, h.Handler+" "+h.ConsumerGroup)
		}
		return names
	}
	before := groups()
	testenv.Background(r, r.app.Run)

	// A new message must find the old dead letter of its key, and wait behind it.
	r.publish(step{Key: "dead", N: 2})
	r.await(waiting{unsent: 2, failed: 1, held: 2, dead: 1})
	require.Equal(r, 2, r.changed(r.admin.Replay(ctx, admin.Filter{All: true}, onCall)))

	// Repeats change nothing. The step after each shows that it has been read.
	for _, key := range []string{"applied", "discarded-message"} {
		require.Equal(r, 1, r.changed(r.admin.Resend(ctx, admin.HistoryFilter{Key: key}, onCall)))
		r.publish(step{Key: key, N: 1})
	}
	require.False(r, r.claim())

	testenv.Until(r, r.db, `SELECT count(*) = 2 FROM effects WHERE key IN ('applied', 'discarded-message') AND n = 1`)
	testenv.Until(r, r.db, `SELECT count(*) >= 11 FROM effects`)
	r.await(waiting{})
	require.Equal(r, "applied 1; dead 0 1 2; discarded-message 1; failed 0 1; parked 0 1; unsent 0 1", testenv.Value[string](r, r.db, `
		SELECT string_agg(key || ' ' || steps, '; ' ORDER BY key COLLATE "C")
		FROM (SELECT key, string_agg(n::text, ' ' ORDER BY seq) AS steps FROM effects GROUP BY key) keys`))
	require.Equal(r, before, groups(), "the handlers keep their consumer groups")
}
