package housekeeping

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
)

// applied adds inbox rows that were all applied at one moment, age ago.
func (f *fixture) applied(rows int, age time.Duration) {
	f.exec(`INSERT INTO tailrace.inbox (handler_id, resolved_at, message_id, state)
		SELECT 1, now() - make_interval(secs => $2), gen_random_uuid(), 'applied' FROM generate_series(1, $1::integer)`, rows, age.Seconds())
}

func TestOnlyResolvedInboxRowsExpire(t *testing.T) {
	f := newFixture(t)
	f.exec(`INSERT INTO tailrace.inbox (handler_id, message_id, state, parked_at, resolved_at, due_at) VALUES
		(1, 'goes: applied', 'applied', NULL, '2001-01-01', NULL),
		(1, 'goes: discarded', 'discarded', '2001-01-01', '2001-01-01', NULL),
		(1, 'stays: applied lately', 'applied', '2001-01-01', now(), NULL),
		(1, 'stays: its lane must move on', 'discarded', '2001-01-01', '2001-01-01', '2001-01-01'),
		(1, 'stays: parked', 'parked', '2001-01-01', NULL, '2001-01-01'),
		(1, 'stays: held', 'parked', '2001-01-01', NULL, NULL),
		(1, 'stays: dead', 'dead', '2001-01-01', NULL, NULL);
		UPDATE tailrace.inbox SET lane = 1 WHERE message_id IN ('stays: its lane must move on', 'stays: held');
		INSERT INTO tailrace.inbox (handler_id, message_id, state, lane, resolved_at, due_at) VALUES
		(2, 'goes: discarded for a handler that no longer runs', 'discarded', 3, '2001-01-01', '2001-01-01');
		INSERT INTO tailrace.inbox_probation (handler_id, message_id, starts, process, started_at) VALUES
		(1, 'goes', 1, 1, now() - interval '25 hours'), (1, 'stays', 1, 1, now() - interval '23 hours')`)

	report := f.pass(f.keeper(config.Retention{}))

	require.Equal(t, 3, report.InboxRows)
	require.Equal(t, 5, f.count(`tailrace.inbox WHERE message_id LIKE 'stays%'`))
	require.Equal(t, 1, f.count(`tailrace.inbox_probation`))
	require.Equal(t, 1, f.count(`tailrace.inbox_probation WHERE message_id = 'stays'`))
}

func TestInboxExpiryIsBoundedAndPassesOverLockedRows(t *testing.T) {
	f := newFixture(t)
	f.applied(26, 15*oneDay)
	locker := f.open(`SELECT FROM tailrace.inbox LIMIT 1 FOR UPDATE`)
	defer locker.Rollback()
	k := f.keeper(config.Retention{})
	k.batchRows, k.batches = 10, 2

	first, second := f.pass(k), f.pass(k)

	require.Equal(t, 20, first.InboxRows)
	require.True(t, first.More)
	require.Equal(t, 5, second.InboxRows)
	require.False(t, second.More)
}

func TestByDefaultARepeatIsKnownForLongerThanKafkaKeepsIt(t *testing.T) {
	f := newFixture(t)
	const kafkaDefault, segmentRoll = 7 * oneDay, 7 * oneDay
	s := store.New(f.owner, "tailrace")
	deliverAfter := func(age time.Duration) (verdicts []store.Verdict) {
		f.exec(`UPDATE tailrace.inbox SET resolved_at = now() - make_interval(secs => $1)`, age.Seconds())
		f.pass(f.keeper(config.Retention{}))
		require.NoError(t, s.InTx(t.Context(), nil, func(tx store.Tx) (err error) {
			verdicts, err = s.Inbox.Claim(t.Context(), tx, 1, []store.Candidate{{ID: "m"}}, time.Minute)
			return err
		}))
		return verdicts
	}

	require.Equal(t, []store.Verdict{store.Fresh}, deliverAfter(0))
	require.Equal(t, []store.Verdict{store.Duplicate}, deliverAfter(kafkaDefault+segmentRoll-time.Hour))
	require.Equal(t, []store.Verdict{store.Fresh}, deliverAfter(15*oneDay))
}

func TestOneProcessAtATimeDoesHousekeeping(t *testing.T) {
	f := newFixture(t)
	f.pastDay(30, 1)
	other := f.keeper(config.Retention{})
	var meanwhile error
	f.pass(f.keeper(config.Retention{Archive: func(ctx context.Context, _ string, content io.Reader) error {
		_, meanwhile = other.Pass(ctx)
		_, err := io.Copy(io.Discard, content)
		return err
	}}))
	require.ErrorIs(t, meanwhile, ErrBusy)
	f.pass(other)

	f.exec(`UPDATE tailrace.housekeeping SET holder = 'a process that died', expires_at = now()`)
	f.pass(other)
}

func TestMessageThatSharesAnIDIsKnownAfterTheFirstOneIsDueToExpire(t *testing.T) {
	f := newFixture(t)
	s := store.New(f.owner, "tailrace")
	deliver := func(payload string) store.Verdict {
		var verdicts []store.Verdict
		require.NoError(t, s.InTx(t.Context(), nil, func(tx store.Tx) (err error) {
			m := store.Candidate{ID: "m", Fingerprint: store.FingerprintOf("t", nil, "", []byte(payload))}
			verdicts, err = s.Inbox.Claim(t.Context(), tx, 1, []store.Candidate{m}, time.Minute)
			return err
		}))
		return verdicts[0]
	}
	pass := func(days int) {
		f.exec(`UPDATE tailrace.inbox SET resolved_at = resolved_at - make_interval(days => $1)`, days)
		f.pass(f.keeper(config.Retention{}))
	}

	require.Equal(t, store.Fresh, deliver("first"))
	pass(10)
	require.Equal(t, store.Fresh, deliver("second"))
	pass(10)
	require.Equal(t, store.Duplicate, deliver("second"))
	pass(10)
	pass(10)
	require.Equal(t, store.Fresh, deliver("first"), "both expire in the end")
}
