package upgrade_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/middleware"
	"github.com/tailrace-go/tailrace/migrations"
)

var recording = flag.Bool("record", false, "write the dump of the current schema version")

func dumpPath(version int) string { return fmt.Sprintf("testdata/version_%03d.sql", version) }

// age moves every time back to one long-gone noon, and keeps only that day of
// history. So a new dump is already as an old one will be: today has no partition.
const age = `
	CREATE TABLE tailrace.outbox_history_20250101 PARTITION OF tailrace.outbox_history FOR VALUES FROM ('2025-01-01Z') TO ('2025-01-02Z');
	ALTER TABLE tailrace.outbox_history_20250101 REPLICA IDENTITY FULL;
	DO $$
	DECLARE
		r record;
	BEGIN
		FOR r IN SELECT c.oid::regclass AS name, attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
			WHERE relnamespace = 'tailrace'::regnamespace AND relkind IN ('r', 'p') AND NOT relispartition AND atttypid = 'timestamptz'::regtype
		LOOP
			EXECUTE format('UPDATE %s SET %2$I = %2$I - (now() - ''2025-01-01 12:00Z'')', r.name, r.attname);
		END LOOP;
		FOR r IN SELECT inhrelid::regclass AS name FROM pg_inherits
			WHERE inhparent = 'tailrace.outbox_history'::regclass
				AND inhrelid NOT IN ('tailrace.outbox_history_20250101'::regclass, 'tailrace.outbox_history_rest'::regclass)
		LOOP
			EXECUTE format('DROP TABLE %s', r.name);
		END LOOP;
	END $$`

// unportable is pg_dump's comments and blank lines, its commands for psql, and a
// setting that servers before 17 lack.
var unportable = regexp.MustCompile(`(?m)^(--.*|\\(un)?restrict .*|SET transaction_timeout .*|)\n`)

// record brings a real service into every state, and dumps its schema.
func record(t *testing.T) {
	ctx, server := t.Context(), testenv.Postgres(t, map[string]string{"timezone": "UTC"})
	databaseURL := server.URL("postgres")
	r := newRig(t, "postgres", databaseURL, func(_ context.Context, _ *app.Tx, s step) error {
		switch s.Key {
		case "dead", "discarded-message":
			return middleware.Permanent(errors.New("no stock"))
		case "parked":
			return middleware.RetryAfter(errors.New("the provider is down"), time.Hour)
		}
		return nil
	}, smallRecords)
	r.beginVoyage()
	stop := testenv.Background(t, r.app.Run)
	r.publish(step{Key: "applied"}, step{Key: "discarded-message"}, step{Key: "discarded-event", Weight: heavy},
		step{Key: "failed", Weight: heavy}, step{Key: "failed", N: 1},
		step{Key: "dead"}, step{Key: "dead", N: 1}, step{Key: "parked"}, step{Key: "parked", N: 1})
	r.await(waiting{unsent: 3, failed: 2, parked: 1, held: 2, dead: 2})
	require.NoError(t, stop())

	for _, key := range []string{"discarded-event", "discarded-message"} {
		require.Equal(t, 1, r.changed(r.admin.Discard(ctx, admin.Filter{Key: key}, onCall)))
	}
	r.publish(step{Key: "unsent"})
	testenv.Exec(t, r.db, `SELECT tailrace.publish($1, 'walk', 'unsent', 'Step', '{"Key": "unsent", "N": 1}', '{"tenant": "t-1"}')`, topic)
	require.True(t, r.claim())
	r.await(leftWaiting)
	testenv.Exec(t, r.db, age)

	dump := exec.CommandContext(ctx, server.Bin("pg_dump"), "--schema=tailrace", "--no-owner", "--inserts", databaseURL)
	dump.Stderr = t.Output()
	script, err := dump.Output()
	require.NoError(t, err)
	const heading = "-- Made by: go -C lab/tools test ./suites/upgrade -record\n"
	require.NoError(t, os.MkdirAll("testdata", 0o750))
	require.NoError(t, os.WriteFile(dumpPath(migrations.Version()), append([]byte(heading), unportable.ReplaceAll(script, nil)...), 0o600))
}
