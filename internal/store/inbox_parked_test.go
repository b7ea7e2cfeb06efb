package store_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

const handler = 1

func park(t *testing.T, s *store.Store, next store.Next, lane store.Lane, id string) {
	t.Helper()
	_, err := s.Inbox.Park(t.Context(), handler, next, &store.Parked{ID: id, Lane: lane, Topic: "t"})
	require.NoError(t, err)
}

func take(t *testing.T, s *store.Store) []*store.Parked {
	t.Helper()
	run, _, err := s.Inbox.TakeParked(t.Context(), handler, store.Take{For: time.Hour, Most: 10})
	require.NoError(t, err)
	return run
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
	park(t, s, store.Next{}, 1, "first")
	park(t, s, store.Next{}, 1, "held")
	park(t, s, store.Next{Delay: time.Hour}, 3, "of another lane")
	park(t, s, store.Next{Delay: time.Hour}, 0, "of no lane")
	run := take(t, s)
	require.Len(t, run, 2)
	require.ElementsMatch(t, []string{"of another lane", "of no lane"}, discard(t, s, "first", "held", "of another lane", "of no lane"))

	require.NoError(t, s.InTx(t.Context(), nil, func(tx store.Tx) error {
		_, err := s.Inbox.ClaimParked(t.Context(), tx, handler, []string{"first"}, time.Minute)
		return err
	}))
	require.Empty(t, discard(t, s, "held"), "its outside call may be under way")

	require.NoError(t, s.Inbox.Settle(t.Context(), handler, run[0], 0))
	require.Equal(t, []string{"held"}, discard(t, s, "held"))
}

func TestDelayHoldsBehindAResolvedMessageThatIsNotYetSettled(t *testing.T) {
	db, s := migrated(t)
	park(t, s, store.Next{Dead: true}, 1, "discarded")
	require.Len(t, discard(t, s, "discarded"), 1)
	park(t, s, store.Next{Delay: time.Hour}, 1, "later")
	park(t, s, store.Next{Delay: time.Hour}, 1, "held")

	require.NoError(t, s.Inbox.Settle(t.Context(), handler, take(t, s)[0], 0))
	require.Empty(t, take(t, s))
	require.Equal(t, "later", testenv.Value[string](t, db, `SELECT string_agg(message_id, ' ') FROM tailrace.inbox WHERE due_at IS NOT NULL`))
}

func TestParkDoesNotKeepItsLocksWhileAHandlerAppliesTheMessage(t *testing.T) {
	_, s := migrated(t)
	const lockNotAvailable = "55P03"
	require.NoError(t, s.InTx(t.Context(), nil, func(tx store.Tx) error {
		_, err := s.Inbox.Claim(t.Context(), tx, handler, []string{"m"}, []store.Lane{1}, time.Hour)
		require.NoError(t, err)
		_, err = s.Inbox.Park(t.Context(), handler, store.Next{}, &store.Parked{ID: "m", Lane: 1, Topic: "t"})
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
	_, err := s.Inbox.Park(t.Context(), handler, store.Next{}, &store.Parked{ID: "m", Topic: "t", Headers: headers, Errors: store.Failures{}.With(errors.New(odd + "\xff"))})
	require.NoError(t, err)
	parked := take(t, s)[0]
	require.Equal(t, headers, parked.Headers)
	require.Contains(t, parked.Errors[0].Error, odd)
}
