package upgrade_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

// upgraded changes a database of the first release, migrates it, and returns its cleanup.
func upgraded(t *testing.T, change string) func(config.Retention) admin.Cleanup {
	t.Parallel()
	db, cfg := testenv.Open(t, restore(t, dumpPath(1))), config.Config{Logger: testenv.Logger(t)}
	testenv.Exec(t, db, change)
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	return func(retention config.Retention) admin.Cleanup {
		cfg.Retention = retention
		operator, err := admin.New(db, cfg)
		require.NoError(t, err)
		done, err := operator.Cleanup(t.Context(), admin.Change{Actor: "cron", Confirm: func(admin.Result) bool { return false }})
		require.NoError(t, err)
		return done
	}
}

func TestAProcessWithNoRetentionThatStartsFirstKeepsWhatTheFirstReleaseKept(t *testing.T) {
	cleanup := upgraded(t, `SELECT`)

	unset := cleanup(config.Retention{})
	require.Empty(t, unset.DaysDropped)
	require.Zero(t, unset.InboxRows)

	set := cleanup(config.Retention{History: time.Hour, Inbox: time.Hour})
	require.Equal(t, []string{"2025-01-01"}, set.DaysDropped)
	require.Positive(t, set.InboxRows)
}

func TestADatabaseThatWentByTheDefaultsKeepsThem(t *testing.T) {
	done := upgraded(t, `TRUNCATE tailrace.outbox_history;
		UPDATE tailrace.inbox SET resolved_at = now() - interval '14 days' WHERE resolved_at IS NOT NULL`)(config.Retention{})

	require.Equal(t, config.DefaultHistoryRetention, done.HistoryRetention.Duration())
	require.Equal(t, config.DefaultInboxRetention, done.InboxRetention.Duration())
}
