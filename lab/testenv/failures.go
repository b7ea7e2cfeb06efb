package testenv

import "testing"

// FailEvents leaves the unsent events that match an SQL condition as a forwarder
// would after one refusal, with the reason "too large".
func FailEvents(t testing.TB, db Execer, where string, args ...any) {
	t.Helper()
	Exec(t, db, `
		WITH refused AS (UPDATE tailrace.outbox_events SET attempts = 1 WHERE `+where+` RETURNING seq, topic, aggregate_id)
		INSERT INTO tailrace.outbox_failures (seq, topic, aggregate_id, error) SELECT seq, topic, aggregate_id, 'too large' FROM refused`, args...)
}
