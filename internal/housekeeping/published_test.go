package housekeeping

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
)

// dayWithNoPartition adds events as they are kept under a publication, and returns their date.
func (f *fixture) dayWithNoPartition(ago, events int) string {
	noon := time.Now().UTC().Truncate(oneDay).AddDate(0, 0, -ago).Add(oneDay / 2)
	f.exec(`INSERT INTO tailrace.outbox_history (seq, created_at, finished_at, discarded, id, topic, source)
		SELECT n, $1, $1, false, 'event-' || n, 'orders', 'shop' FROM generate_series(1, $2::integer) AS n`, noon, events)
	return noon.Format(time.DateOnly)
}

const historyTables = `pg_inherits WHERE inhparent = 'tailrace.outbox_history'::regclass`

func TestHistoryExpiresWithNoChangeToTheTablesOfAPublication(t *testing.T) {
	f := newFixture(t)
	f.exec(`DO $$ BEGIN EXECUTE 'DROP TABLE tailrace.outbox_history_' || to_char(now() AT TIME ZONE 'UTC' + interval '5 days', 'YYYYMMDD'); END $$`)
	expired := []string{f.pastDay(30, 5), f.dayWithNoPartition(20, 10_001), f.dayWithNoPartition(19, 1)}
	f.dayWithNoPartition(3, 7)
	f.exec(`CREATE PUBLICATION everything FOR ALL TABLES`)
	tables, k := f.count(historyTables), f.keeper(config.Retention{})

	require.Equal(t, expired, f.pass(k).DaysDropped)
	require.Empty(t, f.pass(k).DaysDropped)
	require.Equal(t, 7, f.count(`tailrace.outbox_history`))
	require.Equal(t, tables, f.count(historyTables))

	f.exec(`DROP PUBLICATION everything`)
	require.Equal(t, expired[:1], f.pass(k).DaysDropped, "the emptied partition")
	f.pass(k)
	require.Equal(t, 1, f.count(historyTables+` AND inhrelid::regclass::text LIKE '%' || to_char(now() AT TIME ZONE 'UTC' + interval '5 days', 'YYYYMMDD')`))
}

func TestDayThatIsPartlyDeletedNeverReplacesItsArchive(t *testing.T) {
	f := newFixture(t)
	day, dir := f.dayWithNoPartition(20, 10_003), t.TempDir()
	k, history := f.keeper(config.Retention{ArchiveDir: dir}), store.New(f.service, "tailrace").History
	f.exec(`UPDATE tailrace.housekeeping SET archiving = true`)
	require.ErrorIs(t, history.DropDay(t.Context(), day), store.ErrNotArchived)
	require.NoError(t, k.archiveDay(t.Context(), day, &Report{}))

	f.exec(`SELECT tailrace.drop_history($1)`, day) // one batch, and then the process dies
	unchanged, err := history.DayUnchanged(t.Context(), day, 0)
	require.NoError(t, err)
	require.False(t, unchanged, "to another process that was still archiving it")
	f.exec(`UPDATE tailrace.history_days SET revision = revision + 1`) // as an erase does

	require.Equal(t, []string{day}, f.pass(k).DaysDropped)
	require.Zero(t, f.count(`tailrace.outbox_history`))
	require.Len(t, f.onlyArchive(dir), 10_003)
}
