package housekeeping

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
)

func TestOnlySagasThatEndedLongAgoExpire(t *testing.T) {
	f := newFixture(t)
	f.exec(`INSERT INTO tailrace.sagas (handler_id, id, started_at, closed_at, lane) VALUES
		(1, 'goes: ended', '2001-01-01', now() - interval '15 days', NULL),
		(1, 'goes: its early step was discarded', NULL, '2001-01-01', 1),
		(1, 'stays: ended lately', '2001-01-01', now() - interval '13 days', NULL),
		(1, 'stays: open', '2001-01-01', NULL, NULL),
		(1, 'stays: a step waits for its start', NULL, '2001-01-01', 3);
		INSERT INTO tailrace.inbox (handler_id, message_id, state, lane, resolved_at) VALUES (1, 'a', 'discarded', 1, now()), (1, 'b', 'parked', 3, NULL)`)

	require.Equal(t, 2, f.pass(f.keeper(config.Retention{})).Sagas)
	require.Equal(t, 3, f.count(`tailrace.sagas WHERE id LIKE 'stays%'`))
}
