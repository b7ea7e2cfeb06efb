package debezium_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// After a vacuum of an idle outbox the planner takes it for empty, however large
// it grows. A plan that then walks the whole table for each batch never finishes.
func TestABatchCostsTheSameInABacklogThatStatisticsMiss(t *testing.T) {
	t.Parallel()
	const backlog = 2000
	const fill = `INSERT INTO tailrace.outbox_events (id, topic, payload) SELECT n, $1, '1' FROM generate_series(1, $2::integer) n`
	for _, source := range []config.Source{config.SourcePolling, config.SourceDebezium} {
		t.Run(string(source), func(t *testing.T) {
			t.Parallel()
			r := onOwnServer(t, map[string]string{"fsync": "off", "autovacuum": "off"})
			r.Config.Source, r.Config.Forwarder.BatchSize = source, 50
			testenv.Exec(t, r.DB, fill, r.Topic, backlog)
			testenv.Exec(t, r.DB, `DELETE FROM tailrace.outbox_events`)
			testenv.Exec(t, r.DB, `VACUUM ANALYZE tailrace.outbox_events`)
			require.NoError(t, r.enable())
			testenv.Exec(t, r.DB, `ALTER SEQUENCE tailrace.outbox_seq INCREMENT 2`) // each event is a run of its own
			testenv.Exec(t, r.DB, fill, r.Topic, backlog)

			db := testenv.Open(t, r.Config.DatabaseURL)
			stop := r.ForwardOn(db)
			testenv.Eventually(t, "the backlog to be in history", func() bool {
				r.confirm(r.heartbeat())
				return testenv.Value[int](t, r.DB, `SELECT count(*) FROM tailrace.outbox_history`) == backlog
			})
			require.NoError(t, stop())
			require.NoError(t, db.Close()) // a session reports its counts as it ends

			const counts = ` FROM pg_stat_user_tables WHERE relname = 'outbox_events'`
			testenv.Until(t, r.DB, `SELECT n_tup_del = $1`+counts, 2*backlog)
			require.Less(t, testenv.Value[int](t, r.DB, `SELECT seq_tup_read + idx_tup_fetch`+counts), 5*backlog)
		})
	}
}
