package main

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestASagaIsListedTracedAndEnded(t *testing.T) {
	s := newShell(t)
	require.Contains(t, s.expect(0, "sagas"), "No saga is open.")
	testenv.Exec(t, s.db, `
		SELECT tailrace.schedule('timer', '2090-01-02 03:04Z', 'deadlines', NULL, 'order-1', 'pay', '{}');
		INSERT INTO tailrace.sagas (handler_id, id, started_at, data, deadlines, steps, step_count)
		VALUES (tailrace.handler_id('checkout'), 'order-1', now() - interval '2 hours', '{"Paid":true}', '{"pay": {"schedule": "timer"}}',
			'[{"id": "e-1", "type": "Placed\u001b[2J", "at": "2026-01-02T03:04:00Z"}]', 1)`)

	require.Regexp(t, `checkout +order-1 +2h.* +1 +Placed.* +pay at 2090-01-02 03:04:00Z`, s.expect(0, "sagas", "--handler", "checkout"))
	trace := s.expect(0, "trace", "order-1")
	require.Regexp(t, `(?s)Saga order-1 of handler checkout has been open for 2h.*\{"Paid":true\}.*Placed.*e-1.*pay at 2090`, trace)
	require.NotContains(t, trace, "\x1b")

	s.expect(exitUsage, "end-saga", "checkout", "order-1")
	require.Contains(t, s.typing("n\n").expect(exitDeclined, "end-saga", "checkout", "order-1", "--reason", "stuck"), "deadline pay never runs")
	require.Contains(t, s.expect(0, "end-saga", "checkout", "order-1", "--reason", "stuck", "--yes"), "Ended the saga.")
	require.Contains(t, s.expect(0, "sagas"), "No saga is open.")
}
