package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestStatusShowsAGrownTopicsWaitAndRepartitionEndsIt(t *testing.T) {
	s := newShell(t)
	testenv.Exec(t, s.db, `INSERT INTO tailrace.topics (topic, topic_id, partitions, grown_to, grown_at, waiting_for)
		VALUES ('orders', '', 3, 6, now(), 'these consumer groups to catch up: billing')`)
	require.Regexp(t, `(?s)orders uses 3 of its 6 partitions.*catch up: billing.*tailrace repartition orders\n`, s.expect(0, "status"))

	require.Contains(t, s.expect(exitUsage, "repartition", "orders"), "--reason")
	require.Contains(t, s.expect(exitNotFound, "repartition", "payments", "--reason", "gone"), "not waiting")
	require.Contains(t, s.typing("n\n").expect(exitDeclined, "repartition", "orders", "--reason", "gone"), "out of order")
	require.False(t, s.status().GrownTopics[0].Forced)

	s.expect(0, "repartition", "orders", "--reason", "billing is gone", "--yes")
	require.True(t, s.status().GrownTopics[0].Forced)
	require.Contains(t, s.expect(0, "audit"), "billing is gone")
}
