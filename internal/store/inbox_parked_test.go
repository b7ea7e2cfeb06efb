package store_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

const handler = 1

func park(t *testing.T, s *store.Store, next store.Parking, lane store.Lane, id string) {
	t.Helper()
	next.Parked = store.Parked{ID: id, Lane: lane, Topic: "t"}
	require.NoError(t, s.Inbox.Park(t.Context(), handler, []*store.Parking{&next}))
}

const token = 7

func take(t *testing.T, s *store.Store) []*store.Parked { return takeFor(t, s, token, time.Hour) }

func takeFor(t *testing.T, s *store.Store, token int64, d time.Duration) []*store.Parked {
	t.Helper()
	runs, err := s.Inbox.Take(t.Context(), handler, store.Take{Token: token, For: d, Keys: 1, LastTryAt: 2})
	require.NoError(t, err)
	return slices.Concat(runs...)
}

func release(t *testing.T, s *store.Store, first *store.Parked) {
	t.Helper()
	require.NoError(t, s.Inbox.Release(t.Context(), handler, []store.Hold{{ID: first.ID, Lane: first.Lane, Token: token}}))
}

func TestWorkerThatOutstayedItsHoldCannotTouchItsSuccessors(t *testing.T) {
	db, s := migrated(t)
	park(t, s, store.Parking{}, 1, "m")
	park(t, s, store.Parking{}, 1, "behind")
	late := takeFor(t, s, token, 0) // its hold runs out at once
	require.Len(t, takeFor(t, s, token+1, time.Hour), 1)
	const state = `SELECT string_agg(concat_ws(' ', message_id, state, attempts, running, hold, due_at), ', ' ORDER BY seq) FROM tailrace.inbox`
	before, hold := testenv.Value[string](t, db, state), store.Hold{ID: "m", Lane: 1, Token: token}

	for _, row := range late {
		failure := &store.Parking{Parked: *row, Hold: &hold, Dead: true, Copy: &store.Event{ID: "copy", Topic: "dlt"}}
		require.NoError(t, s.Inbox.Park(t.Context(), handler, []*store.Parking{failure}))
		require.False(t, failure.Stored)
	}
	renewed, err := s.Inbox.Renew(t.Context(), handler, []store.Hold{hold}, 0)
	require.NoError(t, err)
	require.Empty(t, renewed)
	release(t, s, late[0])
	require.Equal(t, before, testenv.Value[string](t, db, state))
	require.Zero(t, testenv.Value[int](t, db, `SELECT count(*) FROM tailrace.events`))
}

func discard(t *testing.T, s *store.Store, ids ...string) (changed []string) {
	t.Helper()
	require.NoError(t, s.InTx(t.Context(), nil, func(tx store.Tx) (err error) {
		changed, err = s.Inbox.Discard(t.Context(), tx, handler, ids)
		return err
	}))
	return changed
}

func TestDiscardLeavesHeldMessagesThatADrainerHasTaken(t *testing.T) {
	_, s := migrated(t)
	park(t, s, store.Parking{}, 1, "first")
	park(t, s, store.Parking{}, 1, "held")
	park(t, s, store.Parking{Delay: time.Hour}, 3, "of another lane")
	park(t, s, store.Parking{Delay: time.Hour}, 0, "of no lane")
	run := take(t, s)
	require.Len(t, run, 2)
	require.ElementsMatch(t, []string{"of another lane", "of no lane"}, discard(t, s, "first", "held", "of another lane", "of no lane"))

	require.NoError(t, s.InTx(t.Context(), nil, func(tx store.Tx) error {
		_, err := s.Inbox.ClaimParked(t.Context(), tx, handler, []string{"first"}, time.Minute)
		return err
	}))
	require.Empty(t, discard(t, s, "held"), "its outside call may be under way")

	release(t, s, run[0])
	require.Equal(t, []string{"held"}, discard(t, s, "held"))
}

func TestDelayHoldsBehindAResolvedMessageThatIsNotYetSettled(t *testing.T) {
	db, s := migrated(t)
	park(t, s, store.Parking{Dead: true}, 1, "discarded")
	require.Len(t, discard(t, s, "discarded"), 1)
	park(t, s, store.Parking{Delay: time.Hour}, 1, "later")
	park(t, s, store.Parking{Delay: time.Hour}, 1, "held")

	release(t, s, take(t, s)[0])
	require.Empty(t, take(t, s))
	require.Equal(t, "later", testenv.Value[string](t, db, `SELECT string_agg(message_id, ' ') FROM tailrace.inbox WHERE due_at IS NOT NULL`))
}

func TestParkDoesNotKeepItsLocksWhileAHandlerAppliesTheMessage(t *testing.T) {
	_, s := migrated(t)
	const lockNotAvailable = "55P03"
	require.NoError(t, s.InTx(t.Context(), nil, func(tx store.Tx) error {
		_, err := s.Inbox.Claim(t.Context(), tx, handler, []store.Candidate{{ID: "m", Lane: 1}}, time.Hour)
		require.NoError(t, err)
		err = s.Inbox.Park(t.Context(), handler, []*store.Parking{{Parked: store.Parked{ID: "m", Lane: 1, Topic: "t"}}})
		require.Equal(t, lockNotAvailable, store.SQLState(err), "%v", err)
		return nil
	}))
}

func TestAnyTextIsParkedInADatabaseWithNoEncoding(t *testing.T) {
	t.Parallel()
	server := testenv.Postgres(t, map[string]string{"fsync": "off"})
	testenv.Exec(t, testenv.Open(t, server.URL("postgres")), `CREATE DATABASE raw ENCODING SQL_ASCII TEMPLATE template0`)
	db := testenv.Open(t, server.URL("raw"))
	require.NoError(t, migrations.Up(t.Context(), db, config.Config{Logger: testenv.Logger(t)}))
	s := store.New(db, "tailrace")

	const odd = "é \u2028 \u2029 \\u2028 \\\u2028 <"
	headers := store.Headers{odd: odd}
	err := s.Inbox.Park(t.Context(), handler, []*store.Parking{{Parked: store.Parked{ID: "m", Topic: "t", Headers: headers, Errors: store.Failures{}.With(errors.New(odd + "\xff"))}}})
	require.NoError(t, err)
	parked := take(t, s)[0]
	require.Equal(t, headers, parked.Headers)
	require.Contains(t, parked.Errors[0].Error, odd)
}

// A subscriber that knows no topic ids can come before or after one that does.
func TestUnknownTopicMatchesAny(t *testing.T) {
	_, s := migrated(t)
	for id, topics := range map[string][2]string{"a": {"", "id"}, "b": {"id", ""}} {
		first := store.Parked{ID: id, Topic: "t", Fingerprint: store.FingerprintOf(topics[0], nil, "", nil)}
		require.NoError(t, s.Inbox.Park(t.Context(), handler, []*store.Parking{{Parked: first}}))
		verdicts, err := s.Inbox.Check(t.Context(), handler, []store.Candidate{{ID: id, Fingerprint: store.FingerprintOf(topics[1], nil, "", nil)}})
		require.NoError(t, err)
		require.Equal(t, []store.Verdict{store.Duplicate}, verdicts)
	}
}

func TestMessageThatSharesAnIDGoesOnProbation(t *testing.T) {
	_, s := migrated(t)
	first, second := store.FingerprintOf("t", nil, "", []byte("1")), store.FingerprintOf("t", nil, "", []byte("2"))
	require.NoError(t, s.Inbox.Park(t.Context(), handler, []*store.Parking{{Parked: store.Parked{ID: "m", Topic: "t", Fingerprint: first}}}))
	note := &store.Probation{Candidates: []store.Candidate{{ID: "m", Fingerprint: first}, {ID: "m", Fingerprint: second}}}
	require.NoError(t, s.Inbox.StartProbation(t.Context(), handler, 1, []*store.Probation{note}))
	require.Equal(t, second.Variant("m"), note.ID)
}
