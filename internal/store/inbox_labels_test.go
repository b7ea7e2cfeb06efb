package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestEveryWayToApplyAMessageKeepsItsOwnLabel(t *testing.T) {
	db, s := migrated(t)
	mixed := []store.Label{{Topic: "t", Type: "A", AggregateType: "user", Key: `$1 'a\"`}, {Topic: "u"}}
	alike := []store.Label{{Topic: "t", Type: "A", AggregateType: "user", Key: "1"}, {Topic: "t", Type: "A", AggregateType: "user", Key: "NULL"}}
	const want = `t A user $1 'a\"|u |t A user 1|t A user NULL`
	labels := func(handler int) string {
		return testenv.Value[string](t, db, `SELECT string_agg(concat_ws(' ', topic, event_type, aggregate_type, applied_key, encode(key, 'escape')), '|' ORDER BY message_id)
			FROM tailrace.inbox WHERE handler_id = $1 AND state = 'applied'`, handler)
	}
	for name, batch := range map[string][]store.Label{"a": mixed, "b": alike} {
		messages := []store.Candidate{{ID: name + "1", Label: batch[0]}, {ID: name + "2", Label: batch[1]}}
		require.NoError(t, s.Inbox.InClaimTx(t.Context(), nil, 1, messages, time.Minute, func(tx store.Tx) error {
			_, err := s.Inbox.Claim(t.Context(), tx, 1, messages, time.Minute)
			return err
		}))
		first, second := &store.Call{ID: name + "1", Label: batch[0]}, &store.Call{ID: name + "2", Label: batch[1]}
		require.NoError(t, s.Inbox.RecordCalls(t.Context(), 2, []*store.Call{first, second}))
		require.NoError(t, s.Inbox.RecordCalls(t.Context(), 3, []*store.Call{first, second, second})) // a repeat takes the slow way
	}
	parked := store.Parked{ID: "p", Topic: "t", Type: "A", Key: []byte("k"), Headers: store.Headers{"ce_aggregatetype": "user"}}
	require.NoError(t, s.Inbox.Park(t.Context(), 4, []*store.Parking{{Parked: parked}}))
	require.NoError(t, s.Inbox.RecordCalls(t.Context(), 4, []*store.Call{{ID: "p", Parked: true}}))

	require.Equal(t, []string{want, want, want, "t A user k"}, []string{labels(1), labels(2), labels(3), labels(4)})
}
