package upgrade_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/migrations"
)

// migrateFurther applies a migration as the next release would.
func (r *rig) migrateFurther(m store.Migration) {
	r.Helper()
	m.Version = migrations.Version() + 1
	all := append(make([]store.Migration, migrations.Version()), m)
	testenv.Eventually(r, "the migration to get its locks", func() bool {
		_, err := store.New(r.db, "tailrace").Migrations.Apply(r.Context(), all)
		if err != nil {
			r.Log(err)
		}
		return err == nil
	})
}

// additions gives every table a column that needs a value, all of one name.
const additions = `
	CREATE TABLE {schema}.added (id integer PRIMARY KEY);
	CREATE INDEX ON {schema}.outbox_history (event_type);
	DO $$
	DECLARE
		name regclass;
	BEGIN
		FOR name IN SELECT oid FROM pg_class WHERE relnamespace = '{schema}'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition LOOP
			EXECUTE format('ALTER TABLE %s ADD added integer NOT NULL DEFAULT 1', name);
		END LOOP;
	END $$;`

func TestRunningServiceOutlivesACompatibleMigration(t *testing.T) {
	// pgx keeps statements prepared, and the server refuses one whose result has changed.
	for _, driver := range []string{"postgres", "pgx"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			var fixed atomic.Bool
			r := newRig(t, driver, testenv.DatabaseURL(t), func(_ context.Context, _ *app.Tx, s step) error {
				if s.Key == "dead" && !fixed.Load() {
					return middleware.Permanent(errors.New("no stock"))
				}
				return nil
			}, smallRecords)
			testenv.Background(t, r.app.Run)
			round := func(applied int) {
				fixed.Store(false)
				r.publish(step{Key: "failed", Weight: heavy}, step{Key: "failed"}, step{Key: "dead"}, step{Key: "dead"})
				testenv.Exec(t, r.db, `SELECT tailrace.publish($1, 'walk', 'sql', 'Step', '{"N": 0}')`, topic)
				r.await(waiting{unsent: 2, failed: 1, held: 1, dead: 1})
				r.first("dead")
				fixed.Store(true)
				require.Equal(t, 1, r.changed(r.admin.Replay(t.Context(), admin.Filter{Key: "dead"}, onCall)))
				require.Equal(t, 1, r.changed(r.admin.Discard(t.Context(), admin.Filter{Key: "failed"}, onCall)))
				testenv.Until(t, r.db, `SELECT count(*) = $1 FROM tailrace.inbox WHERE state = 'applied'`, applied)
				r.await(waiting{})
			}
			round(4)
			r.migrateFurther(store.Migration{Name: "additions", SQL: additions})
			round(8)
			require.NoError(t, migrations.Up(t.Context(), r.db, r.cfg), "and it can start again")
		})
	}
}

// breakUnder renames a column of a table while a service runs, and waits for the
// service to stop and name that migration.
func breakUnder(t *testing.T, table string) *rig {
	t.Parallel()
	r := newRig(t, "postgres", testenv.DatabaseURL(t), func(context.Context, *app.Tx, step) error { return nil })
	ended := make(chan error, 1)
	testenv.Background(t, func(ctx context.Context) error {
		ended <- r.app.Run(ctx)
		return nil
	})
	r.publish(step{Key: "applied"})
	testenv.Until(t, r.db, `SELECT EXISTS (SELECT FROM tailrace.inbox)`)

	r.migrateFurther(store.Migration{Name: "new_layout", Breaking: true, SQL: `ALTER TABLE {schema}.` + table + ` RENAME topic TO destination;`})

	testenv.Eventually(t, "the service to stop", func() bool { return len(ended) > 0 })
	err := <-ended
	require.ErrorIs(t, err, migrations.ErrIncompatible)
	require.ErrorContains(t, err, "new_layout")
	return r
}

func TestBreakingMigrationStopsRunningHandlersByName(t *testing.T) { breakUnder(t, "inbox") }

func TestBreakingMigrationStopsAForwarderByNameAndFailsAPublishersTransaction(t *testing.T) {
	r := breakUnder(t, "outbox_events")
	err := r.app.InTx(t.Context(), func(tx *app.Tx) error {
		testenv.Exec(t, tx, `CREATE TABLE business ()`)
		require.Error(t, tx.Publish(t.Context(), steps.New(step{Key: "late"})))
		return nil
	})
	require.Error(t, err, "even if the error of Publish is ignored")
	require.True(t, testenv.Value[bool](t, r.db, `SELECT to_regclass('business') IS NULL`))
}
