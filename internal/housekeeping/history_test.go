package housekeeping

import (
	"context"
	"database/sql"
	"flag"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

var expiredRows = flag.Int("expired-rows", 5000, "events in the day that expires under load")

func TestOnlyExpiredDaysAreDropped(t *testing.T) {
	f := newFixture(t)
	expired := []string{f.pastDay(30, 5), f.pastDay(20, 5), f.pastDay(9, 5)}
	f.pastDay(6, 7)
	f.exec(`INSERT INTO tailrace.outbox_events (id, topic, created_at) VALUES ('unsent', 'orders', '2001-01-01'), ('failed', 'orders', '2001-01-01')`)
	testenv.FailEvents(t, f.owner, `id = 'failed'`)
	k := f.keeper(config.Retention{})
	k.days = 2

	first, second := f.pass(k), f.pass(k)

	require.Equal(t, expired[:2], first.DaysDropped)
	require.True(t, first.More)
	require.Equal(t, expired[2:], second.DaysDropped)
	require.False(t, second.More)
	require.Equal(t, 7, f.count(`tailrace.outbox_history`))
	require.Equal(t, 2, f.count(`tailrace.outbox_events`))
}

func TestRetentionCountsFromTheEndOfTheDay(t *testing.T) {
	f := newFixture(t)
	day := f.pastDay(3, 1)
	start, err := time.Parse(time.DateOnly, day)
	require.NoError(t, err)
	age := time.Since(start.Add(oneDay))

	require.Empty(t, f.pass(f.keeper(config.Retention{History: age + time.Hour})).DaysDropped)
	f.exec(`DELETE FROM tailrace.retention`)
	require.Equal(t, []string{day}, f.pass(f.keeper(config.Retention{History: age - time.Hour})).DaysDropped)
}

func TestTheDropFunctionTakesOnlyPastDaysOfHistory(t *testing.T) {
	f := newFixture(t)
	for _, day := range []string{`(now() AT TIME ZONE 'UTC')::date`, `current_date + 2`, `NULL`} {
		_, err := f.service.Exec(`SELECT tailrace.drop_history(` + day + `)`)
		require.ErrorContains(t, err, "is not a past day", day)
	}

	f.exec(`CREATE TABLE tailrace.outbox_history_20010101 AS SELECT 'detached, to be kept' AS note`)
	require.NoError(t, store.New(f.service, "tailrace").History.DropDay(t.Context(), "2001-01-01"))
	require.Equal(t, 1, f.count(`tailrace.outbox_history_20010101`))

	require.Zero(t, f.count(`pg_proc WHERE proname = 'drop_history' AND has_function_privilege('public', oid, 'EXECUTE')`))
}

func TestExpiryStopsNeitherWritersNorTheForwarder(t *testing.T) {
	f := newFixture(t)
	day := f.pastDay(30, *expiredRows)
	topic := f.forward()
	f.publish(topic)
	k := f.keeper(config.Retention{ArchiveDir: t.TempDir()})
	snapshot := f.open(`SELECT FROM tailrace.lease`)
	defer snapshot.Rollback()
	reader := f.open(`SELECT FROM tailrace.outbox_history WHERE finished_at > now() - interval '1 hour'`)

	// passUnderLoad also counts the times that it saw anyone wait for history.
	passUnderLoad := func() (report Report, waits int) {
		done := make(chan error, 1)
		go func() {
			var err error
			report, err = k.Pass(t.Context())
			done <- err
		}()
		for len(done) == 0 {
			f.exec(`SELECT tailrace.publish($1, 'order', '1', 'Made', '{}')`, topic)
			waits += f.count(`pg_locks WHERE NOT granted AND relation = 'tailrace.outbox_history'::regclass
				AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`)
		}
		require.NoError(t, <-done)
		f.publish(topic)
		return report, waits
	}

	report, waits := passUnderLoad()
	require.Equal(t, []string{day}, report.DaysArchived)
	require.Equal(t, []string{day}, report.DaysInUse)
	require.Zero(t, waits, "nobody may queue behind the reader")

	require.NoError(t, reader.Rollback())
	testenv.Eventually(t, "the day to go, under the old snapshot", func() bool {
		report, _ := passUnderLoad()
		require.Empty(t, report.DaysArchived, "the archive is written once")
		return len(report.DaysDropped) == 1
	})
	require.Zero(t, f.count(`tailrace.outbox_history WHERE source = 'shop'`))
}

func TestTheDropGivesUpBehindAStuckWriterOfHistory(t *testing.T) {
	f := newFixture(t)
	day := f.pastDay(30, 1)
	stuck := f.open(`LOCK TABLE ONLY tailrace.outbox_history IN ROW EXCLUSIVE MODE`)
	defer stuck.Rollback()

	require.Equal(t, []string{day}, f.pass(f.keeper(config.Retention{})).DaysInUse)
}

// loseComingDays leaves history as weeks of downtime would.
func (f *fixture) loseComingDays() {
	f.exec(`DO $$ DECLARE part regclass; BEGIN
		FOR part IN SELECT inhrelid FROM pg_inherits WHERE inhparent = 'tailrace.outbox_history'::regclass LOOP
			EXECUTE format('DROP TABLE %s', part);
		END LOOP; END $$`)
}

func TestForwardingResumesAfterWeeksOfDowntime(t *testing.T) {
	f := newFixture(t)
	f.loseComingDays()
	f.pastDay(30, 1)

	f.publish(f.forward())

	require.Equal(t, 1, f.count(`tailrace.events WHERE status = 'PUBLISHED' AND event_type = 'Made'`))
}

func TestRunMakesTheComingDaysAndEndsWithItsContext(t *testing.T) {
	f := newFixture(t)
	f.loseComingDays()
	ctx, stop := context.WithCancel(t.Context())
	k, done := f.keeper(config.Retention{}), make(chan struct{})
	go func() { k.Run(ctx, func() {}); close(done) }()

	testenv.Eventually(t, "a week of partitions", func() bool {
		return f.count(`pg_inherits WHERE inhparent = 'tailrace.outbox_history'::regclass`) >= 8
	})
	stop()
	<-done
}

func TestAPassWorksOnPgxAndBehindPgBouncer(t *testing.T) {
	for name, connect := range map[string]func(*fixture) (*sql.DB, error){
		"pgx":       func(f *fixture) (*sql.DB, error) { return sql.Open("pgx", f.serviceURL) },
		"PgBouncer": func(f *fixture) (*sql.DB, error) { return sql.Open("postgres", testenv.PgBouncer(f, f.serviceURL)) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			var err error
			f.service, err = connect(f)
			require.NoError(t, err)
			defer f.service.Close()
			day, dir := f.pastDay(30, 3), t.TempDir()
			f.applied(2, 15*oneDay)

			report := f.pass(f.keeper(config.Retention{ArchiveDir: dir}))

			require.Equal(t, []string{day}, report.DaysDropped)
			require.Equal(t, 2, report.InboxRows)
			require.Len(t, f.onlyArchive(dir), 3)
			require.Zero(t, f.count(`tailrace.outbox_history`))
		})
	}
}
