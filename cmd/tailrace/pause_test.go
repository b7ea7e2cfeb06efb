package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPauseAndResume(t *testing.T) {
	s := newShell(t)
	s.stick("no stock")
	require.Contains(t, s.expect(exitUsage, "pause", "stock"), "--reason")
	require.Contains(t, s.expect(exitUsage, "pause", "", "--reason", "why"), "no handler is named")
	require.Contains(t, s.expect(exitNotFound, "pause", "stok", "--reason", "why"), "use one of stock")
	for _, length := range []string{"", "0s", "-1h", "5", "1M"} {
		require.Contains(t, s.expect(exitUsage, "pause", "stock", "--reason", "why", "--for", length), "--for")
	}
	require.Contains(t, s.expect(0, "pause", "stock", "--dry-run"), "would pause")
	require.Contains(t, s.expect(0, "resume", "stock"), "is not paused")

	require.Contains(t, s.expect(0, "pause", "stock", "--reason", "stocktaking\x1b[2J", "--for", "2 Hours", "--actor", "ada"), "for 2h")
	s.expect(0, "replay", "m-1")
	const pause = `is paused by ada since \S+ \S+Z, until \S+ \S+Z: stocktaking\\x1b\[2J`
	require.Regexp(t, "Handler stock "+pause+"\n.*\n.*\n  Run: tailrace resume stock", s.expect(0, "status"))
	require.Regexp(t, "the handler "+pause, s.expect(0, "trace", "m-1"))
	require.Contains(t, s.expect(0, "resume", "stock", "--dry-run"), "would resume")
	require.Contains(t, s.expect(0, "resume", "stock"), "Resumed")
	require.Empty(t, s.status().Handlers[0].Blocks)
}
