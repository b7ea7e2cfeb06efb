package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestScheduledEventsAreSeenSentAndCancelledFromTheCommandLine(t *testing.T) {
	s := newShell(t)
	testenv.Exec(t, s.db, `SELECT tailrace.schedule('remind/' || k, now() + interval '3 days', 'coupons', 'coupon', k, 'ReminderDue', '{"N": 7}')
		FROM unnest(ARRAY['a', 'b', 'c']) k`)

	require.Regexp(t, `Scheduled +3 events; the next is due at`, s.expect(0, "status"))
	require.Equal(t, s.expect(0, "scheduled", "list", "--topic", "coupons"), s.expect(0, "list", "--state", "Scheduled"))
	require.Contains(t, s.expect(0, "scheduled", "list", "--limit", "1"), "--after")
	require.Regexp(t, `(?s)Name +remind/a.*"N": 7.*tailrace scheduled cancel`, s.expect(0, "show", "remind/a"))
	require.Contains(t, s.expect(0, "trace", "coupon:b"), " as remind/b")

	require.Contains(t, s.expect(0, "scheduled", "send", "remind/a"), "no forwarder is running")
	require.Contains(t, s.expect(exitUsage, "scheduled", "cancel", "remind/b"), "--reason")
	require.Contains(t, s.expect(0, "scheduled", "cancel", "remind/b", "--reason", "asked"), "Cancelled 1 event")
	s.expect(exitNotFound, "scheduled", "send", "remind/b")
	s.typing("n\n").expect(exitDeclined, "scheduled", "cancel", "--topic", "coupons", "--reason", "asked")
	s.expect(exitUsage, "scheduled", "cancle", "remind/c")

	require.Equal(t, "remind/a t, remind/c f", testenv.Value[string](t, s.db,
		`SELECT string_agg(concat_ws(' ', name, due_at <= now()), ', ' ORDER BY name) FROM tailrace.events`))
}
