package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestAdoptShowsARecordAndAsksBeforeItChangesAnything(t *testing.T) {
	s := newShell(t)
	testenv.Exec(t, s.db, `CREATE TABLE "Outbox" (id text PRIMARY KEY, "eventType" text, payload jsonb, "processedAt" timestamp, "createdAt" timestamp);
		INSERT INTO "Outbox" VALUES ('c1', E'sold\x1b[2J', '{"n": 1}', NULL, '2024-05-01')`)
	preview := s.typing("n\n").expect(exitDeclined, "adopt", "Outbox", "--topic", "tickets")
	require.Regexp(t, `(?s)Layout +Prisma\nUnsent +1\n.*topic +tickets\n.*ce_time +2024-05-01T00:00:00Z\n.*value +\{"n": 1, "id": "c1"\}`, preview)
	require.NotContains(t, preview, "\x1b")
	require.Contains(t, s.expect(0, "adopt", "Outbox", "--dry-run"), "this row would be FAILED: the topic is not legal")
	require.Contains(t, s.expect(0, "adopt", "Outbox", "--print"), "CREATE OR REPLACE FUNCTION")
	require.Contains(t, s.expect(exitUsage, "adopt", "Outbox", "--key", "customer"), "--key does not work")
	require.Contains(t, s.expect(exitNotFound, "adopt", "Inbox"), `no table "Inbox"`)
	require.Empty(t, s.status().Adopted)

	var result admin.Adoption
	require.NoError(t, json.Unmarshal([]byte(s.expect(0, "adopt", "Outbox", "--topic", "tickets", "--yes", "--json")), &result))
	require.False(t, result.DryRun)
	require.Regexp(t, `public."Outbox" +Prisma +adopted`, s.expect(0, "status"))
	s.expect(0, "adopt", "Outbox", "--topic", "tickets")

	s.expect(exitDeclined, "adopt", "Outbox", "--undo")
	require.Contains(t, s.expect(0, "adopt", "Outbox", "--undo", "--yes", "--reason", "too soon"), "1 row to send")
	require.Regexp(t, `(?s)unadopt.*too soon.* adopt `, s.expect(0, "audit"))
}
