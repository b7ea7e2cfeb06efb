package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestAnOperatorErasesAnAggregateAndCronArchivesTheRest(t *testing.T) {
	t.Parallel()
	url, dir := testenv.DatabaseURL(t), t.TempDir()
	typed := func(answer string, args ...string) (string, int) {
		var out strings.Builder
		code := run(t.Context(), append(args, "--database-url", url), strings.NewReader(answer), &out, &out)
		return out.String(), code
	}
	prints := func(want, answer string, args ...string) {
		t.Helper()
		out, code := typed(answer, args...)
		require.Zero(t, code, out)
		require.Regexp(t, want, out)
	}
	prints("up to date", "", "migrate")
	_, err := testenv.Open(t, url).Exec(`
		CREATE TABLE tailrace.outbox_history_20020202 PARTITION OF tailrace.outbox_history FOR VALUES FROM ('2002-02-02Z') TO ('2002-02-03Z');
		INSERT INTO tailrace.outbox_history (seq, id, topic, aggregate_id, source, payload, discarded, created_at, finished_at)
		VALUES (1, 'e', 'customers', '42', 'shop', 'secret', false, '2002-02-02Z', '2002-02-02Z')`)
	require.NoError(t, err)

	out, code := typed("", "erase", "42", "--reason", "asked")
	require.NotZero(t, code)
	require.Contains(t, out, "add --yes")
	prints("would erase 1 event", "", "erase", "42", "--dry-run")
	prints(`(?s)Erased 1 event.*the broker keeps its records \(customers\)`, "y\n", "erase", "42", "--reason", "asked")
	prints(`(?s)"changed": 0.*"unsent_events": 0`, "", "erase", "42", "--reason", "asked", "--json")

	prints("Expired days of history +2002-02-02", "", "cleanup", "--dry-run")
	prints(`(?s)history 36500d, inbox 14d.*Inbox rows`, "", "cleanup", "--history-retention", "36500d")
	prints(`(?s)"history_retention_seconds": 3153600000.*"days_dropped": \[\]`, "", "cleanup", "--json")
	out, code = typed("", "cleanup", "--history-retention", "1d")
	require.Equal(t, exitDeclined, code)
	require.Contains(t, out, "TAILRACE_HISTORY_RETENTION is 1d here, but a process asked for 36500d")
	prints("Days dropped +2002-02-02", "y\n", "cleanup", "--archive-dir", dir, "--history-retention", "7d", "--inbox-retention", "14d")
	prints(`"days_dropped": \[\]`, "", "cleanup", "--stop-archiving", "--yes", "--json")
	prints("(?s)stop archiving.*cleanup.*set retention.*erase", "", "audit")
	archives, err := filepath.Glob(filepath.Join(dir, "*-2002-02-02.jsonl.gz"))
	require.NoError(t, err)
	require.Len(t, archives, 1)
}
